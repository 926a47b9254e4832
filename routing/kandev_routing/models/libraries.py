"""Servers, their libraries, and the rules that choose among them."""

from typing import ClassVar

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from kandev_routing.models.fields import MediaType, id_field, key_field, runtime_field, year_field


class ServerKind(models.TextChoices):
    RADARR = "radarr", "Radarr"
    SONARR = "sonarr", "Sonarr"


KIND_FOR: dict[str, ServerKind] = {MediaType.MOVIE: ServerKind.RADARR, MediaType.TV: ServerKind.SONARR}


class Server(models.Model):
    """One Radarr or Sonarr."""

    name = models.CharField(_("name"), max_length=100)
    kind = models.CharField(_("kind"), max_length=10, choices=ServerKind)
    url = models.CharField(_("address"), max_length=500)
    api_key = key_field()
    is_active = models.BooleanField(_("in use"), default=True)
    # When its libraries' holdings are next read. A claim moves it ahead and is its token.
    holdings_due_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        ordering: ClassVar = ["name", "id"]
        verbose_name = _("server")
        verbose_name_plural = _("servers")

    def __str__(self) -> str:
        return self.name

    @property
    def media_type(self) -> MediaType:
        return MediaType.MOVIE if self.kind == ServerKind.RADARR else MediaType.TV


class MovieMonitor(models.TextChoices):
    MOVIE = "movieOnly", _("The movie")
    COLLECTION = "movieAndCollection", _("The movie and its collection")
    NONE = "none", _("Nothing")


class SeriesMonitor(models.TextChoices):
    ALL = "all", _("All episodes")
    FUTURE = "future", _("Future episodes")
    MISSING = "missing", _("Missing episodes")
    PILOT = "pilot", _("The pilot")
    FIRST_SEASON = "firstSeason", _("The first season")
    LATEST_SEASON = "latestSeason", _("The latest season")
    NONE = "none", _("Nothing")


# The first of each is the default.
MONITORS_FOR: dict[str, type[models.TextChoices]] = {MediaType.MOVIE: MovieMonitor, MediaType.TV: SeriesMonitor}


class Library(models.Model):
    """Where a title goes, and the options that it is added with. The values of the choices are the servers' own."""

    class Availability(models.TextChoices):
        ANNOUNCED = "announced", _("Announced")
        IN_CINEMAS = "inCinemas", _("In cinemas")
        RELEASED = "released", _("Released")

    class SeriesType(models.TextChoices):
        STANDARD = "standard", _("Standard")
        DAILY = "daily", _("Daily")
        ANIME = "anime", _("Anime")

    name = models.CharField(_("name"), max_length=100)
    media_type = models.CharField(_("media type"), max_length=10, choices=MediaType)
    server = models.ForeignKey(
        Server, models.PROTECT, null=True, blank=True, related_name="libraries", verbose_name=_("server")
    )
    root_folder_path = models.CharField(_("root folder"), max_length=1000, blank=True)
    quality_profile_id = id_field(_("quality profile"))
    # Sonarr 3 alone has these.
    language_profile_id = id_field(_("language profile"))
    tags = models.JSONField(_("tags"), default=list, blank=True)
    monitor = models.CharField(
        _("monitor"), max_length=20, blank=True, choices=dict(MovieMonitor.choices + SeriesMonitor.choices)
    )
    search_on_add = models.BooleanField(_("search as soon as it is added"), default=True)
    monitor_existing = models.BooleanField(_("monitor titles that are already there"), default=True)
    minimum_availability = models.CharField(
        _("minimum availability"), max_length=20, choices=Availability, default=Availability.RELEASED
    )
    series_type = models.CharField(_("series type"), max_length=20, choices=SeriesType, default=SeriesType.STANDARD)
    season_folder = models.BooleanField(_("one folder for each season"), default=True)
    is_active = models.BooleanField(_("in use"), default=True)
    # Its keyboard shortcut in the queue, up to 9. It never changes, since people learn it by heart.
    number = models.PositiveIntegerField(null=True, editable=False)

    class Meta:
        ordering: ClassVar = ["id"]
        verbose_name = _("library")
        verbose_name_plural = _("libraries")

    def __str__(self) -> str:
        return self.name


class Holdings(models.Model):
    """What a library's folder held when its server was last read. Suggestions learn from it."""

    library = models.OneToOneField(Library, models.CASCADE, primary_key=True, related_name="+")
    # Each title's details, by its TMDB or TVDB id. One value, so that replacing thousands is one short write.
    titles = models.JSONField(default=dict)
    read_at = models.DateTimeField(auto_now=True)
    # When the reading began. It may lack a title that was added later.
    asked_at = models.DateTimeField(null=True, blank=True)


class Rule(models.Model):
    """Suggests its library for a request that meets every condition that is set."""

    name = models.CharField(_("name"), max_length=100)
    library = models.ForeignKey(Library, models.PROTECT, related_name="rules", verbose_name=_("library"))
    position = models.PositiveIntegerField(_("position"), default=0)
    genres = models.JSONField(_("genres"), default=list, blank=True)
    certifications = models.JSONField(_("certifications"), default=list, blank=True)
    languages = models.JSONField(_("original languages"), default=list, blank=True)
    year_from = year_field(_("first year"))
    year_to = year_field(_("last year"))
    requesters = models.JSONField(_("requesters"), default=list, blank=True)
    studios = models.JSONField(_("studios"), default=list, blank=True)
    networks = models.JSONField(_("networks"), default=list, blank=True)
    runtime_from = runtime_field(_("shortest runtime, in minutes"))
    runtime_to = runtime_field(_("longest runtime, in minutes"))
    not_genres = models.JSONField(default=list, blank=True)
    not_certifications = models.JSONField(default=list, blank=True)
    not_languages = models.JSONField(default=list, blank=True)
    not_requesters = models.JSONField(default=list, blank=True)
    not_studios = models.JSONField(default=list, blank=True)
    not_networks = models.JSONField(default=list, blank=True)
    is_4k = models.BooleanField("4K", null=True, blank=True)
    is_automatic = models.BooleanField(_("route without asking"), default=False)
    is_active = models.BooleanField(_("in use"), default=True)
    # It routes only what arrives after this. Turning its library or server back on counts as a save.
    saved_at = models.DateTimeField(auto_now=True)

    class Meta:
        ordering: ClassVar = ["position", "id"]
        verbose_name = _("rule")
        verbose_name_plural = _("rules")

    def __str__(self) -> str:
        return self.name
