"""Each choice of a library, and what came of it."""

import uuid
from datetime import datetime, timedelta
from typing import ClassVar, Self

from django.conf import settings
from django.db import models
from django.db.models import Case, F, OuterRef, Q, Subquery, Value, When
from django.db.models.functions import Coalesce
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from kandev_routing.models.libraries import Library, Server
from kandev_routing.models.requests import MediaRequest, RequestStatus
from kandev_routing.reasons import (
    ARRIVED,
    AS_SET_UP,
    CONCLUSIVE,
    IN_THE_LIBRARY,
    UNCONFIRMED,
    UNMONITORED,
    Reason,
    State,
    explain,
    message_for,
    state_of,
)

# How long after a write whose answer is missing the server may still carry it out.
GRACE = timedelta(minutes=5)


class ClassificationQuerySet(models.QuerySet["Classification"]):
    def with_latest_reason(self) -> Self:
        """Annotate `latest_reason`: the recorded outcome, or a later one from Check or Monitor."""
        # A check that began during the add is older than the add's outcome.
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

    def filed(self) -> Self:
        """Keep the choices that took effect, and that no later one replaced."""
        took_effect = self.with_latest_reason().filter(latest_reason__in=[*IN_THE_LIBRARY, Reason.NO_MAPPING])
        return took_effect.exclude(reprocessed_as__status=RequestStatus.COMPLETED)

    def busy(self) -> Self:
        return self.filter(~Q(waiting="") | Q(busy_until__gt=timezone.now()))

    def needing_a_person(self, failed_since: datetime) -> Self:
        troubled = self.exclude(routing__in=[*ARRIVED, Reason.NO_MAPPING]).with_latest_reason()
        still_news = Q(recorded_at__gte=failed_since) | Q(latest_reason__in=UNCONFIRMED)
        under_way = Q(latest_reason=Reason.PENDING) & (~Q(waiting="") | Q(busy_until__gt=timezone.now()))
        return troubled.filter(still_news, ~Q(latest_reason__in=ARRIVED + AS_SET_UP), ~under_way, reprocessed_as=None)

    def for_display(self) -> Self:
        related = self.with_latest_reason().select_related("request", "operator", "found_in")
        return related.prefetch_related("observations__found_in", "reprocessed_as__classification")


class Classification(models.Model):
    """Who chose which library, and the outcome. Properties that read `latest_reason` need `with_latest_reason`."""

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
    # With `wrong_folder`: the library that has the title, if any does.
    found_in = models.ForeignKey(Library, models.SET_NULL, null=True, blank=True, related_name="+")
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
        return state_of(self.latest_reason)

    @property
    def explanation(self) -> str:
        return explain(self.routing, self.found_in)

    @property
    def latest_explanation(self) -> str:
        return explain(self.latest_reason, self.other_library)

    @property
    def other_library(self) -> Library | None:
        """Return the library that turned out to have the title, if it is in use."""
        if self.latest_reason != Reason.WRONG_FOLDER:
            return None
        sightings = (seen.found_in for seen in self.observations.all() if seen.reason == Reason.WRONG_FOLDER)
        library = next(sightings, self.found_in)
        return library if library and library.is_active else None

    @property
    def is_as_set_up(self) -> bool:
        """Check whether the library's own settings are why nothing is fetched."""
        return self.latest_reason in AS_SET_UP

    @property
    def message(self) -> str:
        return message_for(self.latest_reason, self.request, self.library_name)

    @property
    def is_busy(self) -> bool:
        return bool(self.waiting or (self.busy_until and self.busy_until > timezone.now()))

    @property
    def under_way(self) -> bool:
        return self.latest_reason == Reason.PENDING and self.is_busy

    @property
    def may_monitor(self) -> bool:
        return self.latest_reason in (*UNMONITORED, Reason.LEFT_UNMONITORED) and not self.is_busy

    @property
    def may_refile(self) -> bool:
        return bool(self.other_library and not self.is_busy and not self.successor)

    @property
    def successor(self) -> MediaRequest | None:
        """Return the latest request that reprocessed this one and was not dismissed."""
        later = [each for each in self.reprocessed_as.all() if each.status != RequestStatus.CANCELLED]
        return later[-1] if later else None

    @property
    def last_check(self) -> "Observation | None":
        return next(iter(self.observations.all()), None)

    @property
    def current_check(self) -> "Observation | None":
        """Return the last check, unless the add's outcome is newer."""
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
    found_in = models.ForeignKey(Library, models.SET_NULL, null=True, blank=True, related_name="+")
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
        return explain(self.reason, self.found_in)
