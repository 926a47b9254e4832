"""The outbox of notices. Each is written in its event's transaction, so a crash may repeat it but never lose it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, F, Min, OuterRef, Q, Value
from django.db.models.functions import Coalesce, Greatest
from django.urls import reverse
from django.utils import timezone, translation

from kandev.core.events import Event, Occurrence
from kandev.core.text import new_id
from kandev.core.wakeups import announce
from kandev_notifications import subjects
from kandev_notifications.failures import Undelivered
from kandev_notifications.message_text import Message, News, compose
from kandev_notifications.models import Notice, Problem, Target
from kandev_notifications.presence import tasks_in_view
from kandev_tasks.models import Task
from kandev_workflow.attempts.leads import Group, groups_of
from kandev_workflow.models import State
from kandev_workflow.status import GOES_ON, Status, statuses_of

TOPIC = "notices"
SETBACKS = (Event.PAUSED, Event.STUCK, Event.LOOP_STOPPED)

# Events within GATHER of the first, or in the REST after a message, are sent as one message.
GATHER = timedelta(seconds=2)
REST = timedelta(seconds=10)
# Time for an automatic rule to take a request.
RULES_FIRST = timedelta(seconds=10)
LOOK_AGAIN = timedelta(seconds=15)
LEASE = timedelta(seconds=30)
LONGEST_RETRY = timedelta(minutes=15)
KEPT_FOR = timedelta(hours=24)


@dataclass(frozen=True)
class Batch:
    """A claimed target, and its message. The notices stay until that has been sent."""

    target: Target
    message: Message
    notice_ids: list[int]


@contextmanager
def locale_of(target: Target) -> Iterator[None]:
    language = target.user.language or target.language or settings.LANGUAGE_CODE
    with translation.override(language), timezone.override(target.timezone):
        yield


def origin_for(target: Target) -> str | None:
    """Return the origin for links in the target's messages. A browser needs none, since it opens the path itself."""
    return None if target.kind == Target.Kind.PUSH else settings.PUBLIC_URL or target.origin


def record(occurrence: Occurrence) -> None:
    """Add a notice for each target that wants the event. It only inserts, so it adds nothing to the lock order."""
    event, subject_id = occurrence.event, str(occurrence.subject.pk)
    targets = Target.objects.filter(user__is_active=True).exclude(problem=Problem.GONE)
    if isinstance(occurrence.subject, Task):
        targets = targets.filter(user__workspaces=occurrence.subject.workspace_id)
    due_at = timezone.now() + (RULES_FIRST if event == Event.CLASSIFY else GATHER)
    notices = []
    for target in targets.select_related("user").defer("url", "keys"):
        if event in target.wanted and (
            isinstance(occurrence.subject, Task) or subjects.find(target.user, event, [subject_id])
        ):
            with locale_of(target):
                reason = str(occurrence.reason)
            notices.append(
                Notice(
                    target=target,
                    event=event,
                    subject_id=subject_id,
                    reason=reason,
                    until=occurrence.until,
                    due_at=due_at,
                )
            )
    if notices:
        Notice.objects.bulk_create(notices)
        announce(TOPIC)


def next_due() -> datetime | None:
    due = Greatest("due_at", Coalesce("target__quiet_until", "due_at"))
    # The join leaves out a notice that was written while its target was being deleted.
    earliest: datetime | None = Notice.objects.aggregate(at=Min(due))["at"]
    return earliest


def claim() -> Batch | None:
    """Lease a target with notices that are due. Working targets go before failing ones."""
    now = timezone.now()
    Notice.objects.filter(created_at__lt=now - KEPT_FOR).delete()
    free = Target.objects.filter(Q(quiet_until=None) | Q(quiet_until__lte=now))
    due = free.filter(Exists(Notice.objects.filter(target=OuterRef("pk"), due_at__lte=now)))
    while target := due.select_related("user").order_by("failures").first():
        target.token = new_id()
        with transaction.atomic():
            # Another runner may have taken it since the read.
            if free.filter(pk=target.pk).update(token=target.token, quiet_until=now + LEASE):
                if batch := _collect_batch(target, now):
                    return batch
                Target.objects.filter(pk=target.pk).update(token="", quiet_until=None)
    return None


def _collect_batch(target: Target, now: datetime) -> Batch | None:
    """Build the target's batch. Delete obsolete notices, and postpone those about a task that is in view."""
    notices = list(target.notices.filter(due_at__lte=now + GATHER).order_by("pk"))
    found = {
        event: subjects.find(target.user, Event(event), {each.subject_id for each in notices if each.event == event})
        for event in {each.event for each in notices}
        if event in target.wanted and target.user.is_active
    }
    in_view = tasks_in_view(target.user)
    task_ids = {each.subject_id for each in notices if each.event not in subjects.FINDERS}
    with locale_of(target):
        groups = groups_of(Task.objects.filter(pk__in=task_ids))
        statuses = statuses_of(task_ids) | {task_id: group.lead.status for task_id, group in groups.items()}
    news: dict[int, News] = {}
    dropped, put_off = [], []
    for notice in notices:
        subject = found.get(notice.event, {}).get(notice.subject_id)
        told = subject and _as_it_stands(notice, subject, statuses.get(notice.subject_id))
        if told and (group := groups.get(notice.subject_id)):
            told = _for_all_attempts(told, group)
            # Attempts that end together make one piece of news.
            told = None if told in news.values() else told
        if told and notice.subject_id not in in_view:
            news[notice.pk] = told
        elif told:
            # They may have walked away from the open page. If they touch it, `presence.mark_seen` drops the notice.
            put_off.append(notice.pk)
        else:
            dropped.append(notice.pk)
    Notice.objects.filter(pk__in=dropped).delete()
    Notice.objects.filter(pk__in=put_off).update(due_at=now + LOOK_AGAIN)
    if not news:
        return None
    with locale_of(target):
        return Batch(target, compose(list(news.values()), origin_for(target)), list(news))


def _for_all_attempts(news: News, group: Group) -> News | None:
    """Restate one attempt's event for its group. A failure is no news while another attempt goes on, or is ready."""
    lead = group.lead
    if news.event not in (*SETBACKS, Event.REVIEW, Event.FINISHED) or lead.status.cause == "plan":
        return news
    subject = subjects.Subject(lead.task.pk, lead.task.title, reverse("task-attempts", args=[lead.task.pk]))
    if lead.status.state == State.READY:
        return News(Event.REVIEW, subject)
    return None if lead.status.state in GOES_ON else replace(news, subject=subject)


def _as_it_stands(notice: Notice, subject: subjects.Subject, status: Status | None) -> News | None:
    """Update a notice from its task's present status. Return None if it no longer applies."""
    news = News(Event(notice.event), subject, notice.reason, notice.until)
    if status is None:
        return news
    if news.event == Event.PERMISSION:
        return news if status.cause == "asks" else None
    is_good, is_bad = news.event in (Event.REVIEW, Event.FINISHED), news.event in SETBACKS
    if (is_good and status.state in GOES_ON) or (is_bad and status.state in (State.WORKING, State.DONE)):
        return None
    if (is_good or is_bad) and status.state == State.NEEDS_YOU and status.cause != "asks":
        event = Event.STUCK if is_good and status.cause != "plan" else news.event
        return News(event, subject, f"{status.headline} {status.blocking}".strip())
    if news.event == Event.FINISHED and status.state == State.READY:
        return News(Event.REVIEW, subject, notice.reason, notice.until)
    return news


@transaction.atomic
def finish_batch(batch: Batch, failure: Undelivered | None) -> None:
    target = batch.target
    rest = retry_after(target.failures) if failure else REST
    # The lease may have run out, or the URL have been replaced, while the service was answering.
    if Target.objects.filter(pk=target.pk, token=target.token).update(token="", quiet_until=timezone.now() + rest):
        record_outcome(target, failure)
    if not failure:
        Notice.objects.filter(pk__in=batch.notice_ids).delete()
    announce(TOPIC)


def retry_after(failures: int) -> timedelta:
    return min(REST * 2 ** min(failures, 10), LONGEST_RETRY)


def record_outcome(target: Target, failure: Undelivered | None) -> None:
    row, now = Target.objects.filter(pk=target.pk), timezone.now()
    if failure is None:
        row.update(last_sent_at=now, failures=0, failing_since=None, problem="", http_status=None)
        return
    since = Coalesce("failing_since", Value(now))
    row.update(failures=F("failures") + 1, failing_since=since, problem=failure.problem, http_status=failure.status)
    if failure.problem == Problem.GONE:
        target.notices.all().delete()
