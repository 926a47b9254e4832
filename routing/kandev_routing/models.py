import uuid
from datetime import datetime
from typing import Any, ClassVar, Self

from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.db.models import Case, F, OuterRef, Q, Subquery, Value, When
from django.db.models.functions import Coalesce
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from kandev_routing.reasons import ARRIVED, CONCLUSIVE, UNCONFIRMED, Reason, State, state_of

CLASSIFY = "kandev_routing.classify"
# Radarr and Sonarr keep ids in 32 bits.
MAX_ID = 2**31 - 1
MIN_YEAR, MAX_YEAR = 1800, 2999
MAX_SEASON = 9999
IMDB_ID = r"\Att[0-9]{1,12}\Z"


def id_field(name: Any) -> "models.IntegerField[int | None, int | None]":
    return models.IntegerField(
        name, null=True, blank=True, validators=[MinValueValidator(1), MaxValueValidator(MAX_ID)]
    )


def year_field(name: Any) -> "models.IntegerField[int | None, int | None]":
    return models.IntegerField(
        name, null=True, blank=True, validators=[MinValueValidator(MIN_YEAR), MaxValueValidator(MAX_YEAR)]
    )


class MediaType(models.TextChoices):
    MOVIE = "movie", _("Movie")
    TV = "tv", _("Series")


class ServerKind(models.TextChoices):
    RADARR = "radarr", "Radarr"
    SONARR = "sonarr", "Sonarr"


KIND_FOR: dict[str, ServerKind] = {MediaType.MOVIE: ServerKind.RADARR, MediaType.TV: ServerKind.SONARR}


class Server(models.Model):
    """One Radarr or Sonarr."""

    name = models.CharField(_("name"), max_length=100)
    kind = models.CharField(_("kind"), max_length=10, choices=ServerKind)
    url = models.CharField(_("address"), max_length=500)
    api_key = models.CharField(
        _("API key"),
        max_length=200,
        validators=[RegexValidator(r"\A[!-~]+\Z", _("An API key has no spaces or accents. Copy it again."))],
    )
    is_active = models.BooleanField(_("in use"), default=True)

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
    minimum_availability = models.CharField(
        _("minimum availability"), max_length=20, choices=Availability, default=Availability.RELEASED
    )
    series_type = models.CharField(_("series type"), max_length=20, choices=SeriesType, default=SeriesType.STANDARD)
    season_folder = models.BooleanField(_("one folder for each season"), default=True)
    is_active = models.BooleanField(_("in use"), default=True)

    class Meta:
        # The queue numbers libraries in this order, so a new one never changes a key that people know.
        ordering: ClassVar = ["id"]
        verbose_name = _("library")
        verbose_name_plural = _("libraries")

    def __str__(self) -> str:
        return self.name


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
    is_4k = models.BooleanField("4K", null=True, blank=True)
    is_automatic = models.BooleanField(_("route without asking"), default=False)
    is_active = models.BooleanField(_("in use"), default=True)
    saved_at = models.DateTimeField(auto_now=True)

    class Meta:
        ordering: ClassVar = ["position", "id"]
        verbose_name = _("rule")
        verbose_name_plural = _("rules")

    def __str__(self) -> str:
        return self.name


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
    # Genres, certification and language from a server's lookup. Null until a server has answered.
    details = models.JSONField(null=True, blank=True)
    # When the rules may next take this request; null once they are done. A claim moves it ahead and is its token.
    rules_due_at = models.DateTimeField(null=True, blank=True, default=timezone.now)
    created_at = models.DateTimeField(auto_now_add=True)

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


class ClassificationQuerySet(models.QuerySet["Classification"]):
    def with_latest_reason(self) -> Self:
        """Adds `latest_reason`: what was recorded, unless a check has since seen the server's list."""
        # A check that began while the add was under way is older news than the add's own outcome.
        since = Coalesce(OuterRef("settled_at"), OuterRef("recorded_at"))
        later = Observation.objects.filter(classification=OuterRef("pk"), reason__in=CONCLUSIVE, observed_at__gte=since)
        recorded = Case(When(in_doubt=True, then=Value(Reason.UNEXPECTED_ERROR)), default=F("routing"))
        return self.annotate(latest_reason=Coalesce(Subquery(later.values("reason")[:1]), recorded))

    def in_state(self, state: str) -> Self:
        reasons = self.with_latest_reason()
        if state == State.FAILED:
            return reasons.exclude(latest_reason__in=ARRIVED + UNCONFIRMED)
        return reasons.filter(latest_reason__in=ARRIVED if state == State.ROUTED else UNCONFIRMED)

    def needing_a_person(self, failed_since: datetime) -> Self:
        # A library without a server is meant to send nothing.
        troubled = self.exclude(routing__in=[*ARRIVED, Reason.NO_MAPPING]).with_latest_reason()
        still_news = Q(recorded_at__gte=failed_since) | Q(latest_reason__in=UNCONFIRMED)
        return troubled.filter(still_news, ~Q(latest_reason__in=ARRIVED), reprocessed_as=None)

    def for_display(self) -> Self:
        return self.with_latest_reason().select_related("request", "operator").prefetch_related("observations")


class Classification(models.Model):
    """One line of history: who chose which library, and what came of it."""

    class Method(models.TextChoices):
        MANUAL = "manual_classification", _("By hand")
        RULE = "rule", _("By rule")

    request = models.OneToOneField(MediaRequest, models.PROTECT, related_name="classification")
    library = models.ForeignKey(Library, models.SET_NULL, null=True, related_name="+")
    method = models.CharField(max_length=30, choices=Method)
    operator = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="+")
    metadata = models.JSONField(default=dict)
    recorded_at = models.DateTimeField(default=timezone.now, editable=False)
    # As they were at the time, since libraries and rules change.
    library_name = models.CharField(max_length=100)
    rule_name = models.CharField(max_length=100, blank=True)
    server = models.ForeignKey(Server, models.SET_NULL, null=True, blank=True, related_name="+")
    root_folder_path = models.CharField(max_length=1000, blank=True)

    token = models.UUIDField(default=uuid.uuid4, editable=False)
    routing = models.CharField(max_length=30, choices=[(code, code) for code in Reason.values], default=Reason.PENDING)
    # The TMDB or TVDB id that the server was asked about, which a lookup may have supplied.
    external_id = models.IntegerField(null=True, blank=True)
    # The add was sent, and what followed shows neither that it worked nor that it did not.
    in_doubt = models.BooleanField(default=False)
    settled_at = models.DateTimeField(null=True, blank=True)

    objects = ClassificationQuerySet.as_manager()
    latest_reason: str

    class Meta:
        ordering: ClassVar = ["-id"]
        verbose_name = _("classification")
        verbose_name_plural = _("history")

    def __str__(self) -> str:
        return f"{self.request} → {self.library_name}"

    @property
    def state(self) -> State:
        """Needs `with_latest_reason`."""
        return state_of(self.latest_reason)

    @property
    def explanation(self) -> str:
        return str(Reason(self.routing).label)

    @property
    def latest_explanation(self) -> str:
        """Needs `with_latest_reason`."""
        return str(Reason(self.latest_reason).label)

    @property
    def last_check(self) -> "Observation | None":
        return next(iter(self.observations.all()), None)


class Observation(models.Model):
    """What a check saw. It stands beside the recorded outcome and never replaces it."""

    classification = models.ForeignKey(Classification, models.CASCADE, related_name="observations")
    reason = models.CharField(max_length=30, choices=[(code, code) for code in Reason.values])
    operator = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    observed_at = models.DateTimeField()

    class Meta:
        ordering: ClassVar = ["-observed_at", "-id"]
        verbose_name = _("check")
        verbose_name_plural = _("checks")

    @property
    def routed(self) -> bool:
        return self.reason in ARRIVED

    @property
    def explanation(self) -> str:
        return str(Reason(self.reason).label)


class Webhook(models.Model):
    """The one row that holds the secret which Seerr sends."""

    secret = models.CharField(max_length=100)
