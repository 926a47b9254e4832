"""What a task's latest review says of its files now. Every page, route and rule reads a verdict here."""

from collections.abc import Collection
from dataclasses import dataclass

from django.db.models import Case, Exists, F, OuterRef, Q, QuerySet, Value, When

from kandev_queue.models import Entry
from kandev_reviews.models import Review, ReviewStatus
from kandev_sessions.models import Session

TONES = {ReviewStatus.APPROVED: "ok", ReviewStatus.CHANGES_REQUESTED: "danger", ReviewStatus.PENDING: "info"}

_UNDER_WAY = (
    ~Q(session__state=Session.State.IDLE)
    | Q(Exists(Entry.objects.filter(session=OuterRef("session"), state=Entry.State.WAITING)))
    | Q(session__queue_state__goes_on=True)
)
_IS_OF_THESE_FILES = Q(state=F("task__diff_status__state"))
_STANDING = Case(
    When(_UNDER_WAY, verdict="", then=Value(ReviewStatus.PENDING)),
    When(verdict="", then=Value(ReviewStatus.NO_VERDICT)),
    When(_IS_OF_THESE_FILES, verdict=Review.Verdict.APPROVE, then=Value(ReviewStatus.APPROVED)),
    When(_IS_OF_THESE_FILES, then=Value(ReviewStatus.CHANGES_REQUESTED)),
    default=Value(ReviewStatus.OUTDATED),
)
LATEST = Review.objects.filter(~Exists(Review.objects.filter(task=OuterRef("task"), pk__gt=OuterRef("pk"))))
APPROVALS = LATEST.filter(_IS_OF_THESE_FILES, verdict=Review.Verdict.APPROVE)


@dataclass(frozen=True)
class Opinion:
    review: Review
    standing: ReviewStatus

    @property
    def verdict_or_none(self) -> str | None:
        return self.review.verdict or None

    @property
    def tone(self) -> str:
        return TONES.get(self.standing, "warn")


def opinions_in(reviews: QuerySet[Review]) -> list[Opinion]:
    found = reviews.select_related("session__agent").annotate(standing=_STANDING)
    return [Opinion(review, ReviewStatus(review.standing)) for review in found]


def opinions_of(task_ids: Collection[str]) -> dict[str, Opinion]:
    """Return the latest review of each of these tasks that has one, by the task's id, in one query."""
    return {each.review.task_id: each for each in opinions_in(LATEST.filter(task__in=task_ids))}


def opinion_of(task_id: str) -> Opinion | None:
    return opinions_of([task_id]).get(task_id)
