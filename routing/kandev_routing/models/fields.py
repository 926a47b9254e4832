"""The limits and fields that routing's models share."""

from typing import Any

from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.utils.translation import gettext_lazy as _

from kandev.core.encrypted import EncryptedText

# Radarr and Sonarr keep ids in 32 bits.
MAX_ID = 2**31 - 1
MIN_YEAR, MAX_YEAR = 1800, 2999
MAX_SEASON = 9999
MAX_SEASONS = 500
IMDB_ID = r"\Att[0-9]{1,12}\Z"
MAX_RUNTIME = 9999


def id_field(name: Any) -> "models.IntegerField[int | None, int | None]":
    return models.IntegerField(
        name, null=True, blank=True, validators=[MinValueValidator(1), MaxValueValidator(MAX_ID)]
    )


def year_field(name: Any) -> "models.IntegerField[int | None, int | None]":
    return models.IntegerField(
        name, null=True, blank=True, validators=[MinValueValidator(MIN_YEAR), MaxValueValidator(MAX_YEAR)]
    )


def runtime_field(name: Any) -> "models.IntegerField[int | None, int | None]":
    return models.IntegerField(
        name, null=True, blank=True, validators=[MinValueValidator(1), MaxValueValidator(MAX_RUNTIME)]
    )


def key_field() -> EncryptedText:
    plain = RegexValidator(r"\A[!-~]+\Z", _("An API key has no spaces or accents. Copy it again."))
    return EncryptedText(_("API key"), max_length=200, validators=[plain])


class MediaType(models.TextChoices):
    MOVIE = "movie", _("Movie")
    TV = "tv", _("Series")
