import uuid
from datetime import datetime, timedelta
from typing import Any, ClassVar, Self

from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.db.models import Case, F, OuterRef, Q, Subquery, Value, When
from django.db.models.functions import Coalesce
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from kandev.core.encrypted import EncryptedText
from kandev_routing.reasons import ARRIVED, CONCLUSIVE, UNCONFIRMED, UNMONITORED, Reason, State, message_for, state_of

CLASSIFY = "kandev_routing.classify"
# Radarr and Sonarr keep ids in 32 bits.
MAX_ID = 2**31 - 1
MIN_YEAR, MAX_YEAR = 1800, 2999
MAX_SEASON = 9999
MAX_SEASONS = 500
IMDB_ID = r"\Att[0-9]{1,12}\Z"
MAX_RUNTIME = 9999
# How long after a write whose answer is missing the server may still carry it out.
GRACE = timedelta(minutes=5)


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
    monitor_existing = models.BooleanField(_("monitor titles that are already there"), default=False)
    minimum_availability = models.CharField(
        _("minimum availability"), max_length=20, choices=Availability, default=Availability.RELEASED
    )
    series_type = models.CharField(_("series type"), max_length=20, choices=SeriesType, default=SeriesType.STANDARD)
    season_folder = models.BooleanField(_("one folder for each season"), default=True)
    is_active = models.BooleanField(_("in use"), default=True)
    # Its key in the queue, up to 9. It never changes, since people learn it by heart.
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
    # When the rules may next take this request; null once they are done. A claim moves it ahead and is its token.
    rules_due_at = models.DateTimeField(null=True, blank=True, default=timezone.now)
    # No rule may route it, because it was restored or is old news.
    left_to_a_person = models.BooleanField(default=False)
    created_at = models.DateTimeField(auto_now_add=True)
    cancelled_at = models.DateTimeField(null=True, blank=True)
    cancelled_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="+")
    # In Seerr. It stays set through a restore, so that the same decline cannot cancel it again.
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
        """The id by which Radarr or Sonarr keeps it."""
        return self.tmdb_id if self.media_type == MediaType.MOVIE else self.tvdb_id


class ClassificationQuerySet(models.QuerySet["Classification"]):
    def with_latest_reason(self) -> Self:
        """Adds `latest_reason`: what was recorded, unless a check or Monitor has newer news."""
        # A check that began while the add was under way is older news than the add's own outcome.
        since = Coalesce(OuterRef("settled_at"), OuterRef("recorded_at"))
        telling = Q(reason__in=CONCLUSIVE) | Q(action=Observation.Action.MONITOR, reason__in=UNCONFIRMED)
        later = Observation.objects.filter(telling, classification=OuterRef("pk"), observed_at__gte=since)
        unexplained = Q(in_doubt=True) & ~Q(routing=Reason.STILL_WORKING)
        recorded = Case(When(unexplained, then=Value(Reason.UNEXPECTED_ERROR)), default=F("routing"))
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
        under_way = Q(latest_reason=Reason.PENDING) & (~Q(waiting="") | Q(busy_until__gt=timezone.now()))
        return troubled.filter(still_news, ~Q(latest_reason__in=ARRIVED), ~under_way, reprocessed_as=None)

    def for_display(self) -> Self:
        related = self.with_latest_reason().select_related("request", "operator")
        return related.prefetch_related("observations", "reprocessed_as__classification")


class Classification(models.Model):
    """One line of history: who chose which library, and what came of it."""

    class Method(models.TextChoices):
        MANUAL = "manual_classification", _("By hand")
        RULE = "rule", _("By rule")

    class Work(models.TextChoices):
        ADD = "add"
        MONITOR = "monitor"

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
    monitor = models.CharField(max_length=20, blank=True)

    token = models.UUIDField(default=uuid.uuid4, editable=False)
    routing = models.CharField(max_length=30, choices=[(code, code) for code in Reason.values], default=Reason.PENDING)
    # The TMDB or TVDB id that the server was asked about, which a lookup may have supplied.
    external_id = models.IntegerField(null=True, blank=True)
    # The add was sent, and what followed shows neither that it worked nor that it did not.
    in_doubt = models.BooleanField(default=False)
    settled_at = models.DateTimeField(null=True, blank=True)
    # Work that was asked for and not begun. Whoever clears this makes the one attempt.
    waiting = models.CharField(max_length=10, choices=Work, blank=True)
    # Until then a write may still take effect, so a check that misses it proves nothing.
    busy_until = models.DateTimeField(null=True, blank=True)

    objects = ClassificationQuerySet.as_manager()
    latest_reason: str

    class Meta:
        ordering: ClassVar = ["-id"]
        verbose_name = _("classification")
        verbose_name_plural = _("history")
        indexes: ClassVar = [models.Index(fields=["id"], condition=~Q(waiting=""), name="waiting_routings")]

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
    def message(self) -> str:
        """Needs `with_latest_reason`."""
        return message_for(self.latest_reason, self.request, self.library_name)

    @property
    def is_busy(self) -> bool:
        return bool(self.waiting or (self.busy_until and self.busy_until > timezone.now()))

    @property
    def under_way(self) -> bool:
        """Needs `with_latest_reason`."""
        return self.latest_reason == Reason.PENDING and self.is_busy

    @property
    def may_monitor(self) -> bool:
        """Needs `with_latest_reason`."""
        return self.latest_reason in UNMONITORED and not self.is_busy

    @property
    def successor(self) -> MediaRequest | None:
        """What it was last reprocessed as, unless that was dismissed."""
        later = [each for each in self.reprocessed_as.all() if each.status != RequestStatus.CANCELLED]
        return later[-1] if later else None

    @property
    def last_check(self) -> "Observation | None":
        return next(iter(self.observations.all()), None)

    @property
    def current_check(self) -> "Observation | None":
        """The last one, unless the add's own outcome came after it."""
        seen = self.last_check
        return seen if seen and seen.observed_at >= (self.settled_at or self.recorded_at) else None


class Observation(models.Model):
    """What a check saw, or what came of Monitor. It stands beside the recorded outcome and never replaces it."""

    class Action(models.TextChoices):
        CHECK = "check", _("Checked")
        MONITOR = "monitor", _("Asked to monitor")

    classification = models.ForeignKey(Classification, models.CASCADE, related_name="observations")
    action = models.CharField(max_length=10, choices=Action, default=Action.CHECK)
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
