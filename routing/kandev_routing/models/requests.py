"""Media requests, and the Seerr webhook and connection that they arrive by."""

from typing import ClassVar

from django.conf import settings
from django.core.validators import RegexValidator
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from kandev.core.encrypted import EncryptedText
from kandev_routing.models.fields import IMDB_ID, MediaType, id_field, key_field, year_field
from kandev_routing.reasons import LookupProblem

CLASSIFY = "kandev_routing.classify"


class RequestStatus(models.TextChoices):
    PENDING = "pending", _("Pending")
    COMPLETED = "completed", _("Completed")
    CANCELLED = "cancelled", _("Cancelled")


class MediaRequest(models.Model):
    """A title that waits for a library. The API calls it a task. Completed means chosen, not routed."""

    media_type = models.CharField(_("media type"), max_length=10, choices=MediaType)
    title = models.CharField(_("title"), max_length=300)
    # For searching, since SQLite folds ASCII alone.
    folded_title = models.TextField(blank=True, editable=False)
    year = year_field(_("year"))
    tmdb_id = id_field(_("TMDB id"))
    tvdb_id = id_field(_("TVDB id"))
    imdb_id = models.CharField(
        _("IMDb id"),
        max_length=14,
        blank=True,
        validators=[RegexValidator(IMDB_ID, _("An IMDb id looks like tt0133093."))],
    )
    # Empty leaves the seasons to the library's `monitor`.
    seasons = models.JSONField(_("seasons"), default=list, blank=True)
    requester = models.CharField(_("requester"), max_length=200, blank=True)
    is_4k = models.BooleanField("4K", default=False)
    status = models.CharField(max_length=10, choices=RequestStatus, default=RequestStatus.PENDING)
    # What the sender sent. Nothing changes it later.
    payload = models.JSONField(default=dict, blank=True)
    seerr_key = models.CharField(max_length=100, blank=True)
    reprocess_of = models.ForeignKey(
        "Classification", models.SET_NULL, null=True, blank=True, related_name="reprocessed_as"
    )
    # Genres, certification and the like, from a server's lookup. Null until a server has answered.
    details = models.JSONField(null=True, blank=True)
    lookup_problem = models.CharField(max_length=30, choices=LookupProblem, blank=True)
    # The ids of the libraries that had the title when it was looked up, or when their server was last read.
    held_by = models.JSONField(default=list, blank=True)
    # When the lookup asked for those, and by which id. The request itself may have only another kind of id.
    looked_up_at = models.DateTimeField(null=True, blank=True, editable=False)
    looked_up_id = models.PositiveBigIntegerField(null=True, blank=True, editable=False)
    # When the rules may next take this request; null once they are done. A claim moves it ahead and is its token.
    rules_due_at = models.DateTimeField(null=True, blank=True, default=timezone.now)
    # No rule may route it, because it was restored or is older than the connection to Seerr.
    left_to_a_person = models.BooleanField(default=False)
    created_at = models.DateTimeField(auto_now_add=True)
    cancelled_at = models.DateTimeField(null=True, blank=True)
    cancelled_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="+")
    # In Seerr. Only an approval clears it, so that the same decline cannot cancel a restored request again.
    is_declined = models.BooleanField(default=False)

    class Meta:
        ordering: ClassVar = ["id"]
        verbose_name = _("request")
        verbose_name_plural = _("requests")
        permissions: ClassVar = [("classify", "Can classify requests")]
        indexes: ClassVar = [models.Index(fields=["status", "id"], name="requests_by_status")]
        constraints: ClassVar = [
            models.UniqueConstraint(fields=["seerr_key"], condition=~Q(seerr_key=""), name="one_per_seerr_request")
        ]

    def __str__(self) -> str:
        return f"{self.title} ({self.year})" if self.year else self.title

    @property
    def has_id(self) -> bool:
        return bool(self.tmdb_id or self.imdb_id or (self.tvdb_id and self.media_type == MediaType.TV))

    @property
    def own_id(self) -> int | None:
        """Return the id that Radarr or Sonarr uses for the title."""
        return self.tmdb_id if self.media_type == MediaType.MOVIE else self.tvdb_id

    @property
    def id_in_holdings(self) -> int | None:
        return self.looked_up_id or self.own_id


class Webhook(models.Model):
    """The one row that holds the secret which Seerr sends."""

    secret = EncryptedText(max_length=100)


class SeerrConnection(models.Model):
    """The one row, if any, that lets Kandev read from Seerr."""

    url = models.CharField(_("address"), max_length=500)
    api_key = key_field()
    # By Seerr's clock: every request that changed before this has been seen. Null until the first reading.
    caught_up_to = models.DateTimeField(null=True, editable=False)
    # When it is next read. A claim moves it ahead and is its token.
    due_at = models.DateTimeField(default=timezone.now, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)


class DeletedSeerrRequest(models.Model):
    """Keeps a deleted request from being picked up as one that was missed."""

    seerr_key = models.CharField(max_length=100, primary_key=True)
