"""The job that writes minutes. It is claimed with a lease, and every later write needs that lease's token."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from django.db.models import F, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from kandev.core.errors import Conflict
from kandev.core.stale_edits import check_version
from kandev.core.text import new_id
from kandev.core.wakeups import announce
from kandev_minutes.display import reading_of
from kandev_minutes.models import Item, Minutes, Writer
from kandev_minutes.parts import Point
from kandev_minutes.succession import merged_items
from kandev_sessions.access import locked_session
from kandev_sessions.identity import SessionNotFound
from kandev_sessions.models import Segment, Session, Track

TOPIC = "minutes"
LEASE = timedelta(seconds=30)
MAX_ATTEMPTS = 3


class NoWriter(Conflict):
    code = "NO_WRITER"
    message = gettext_lazy("Minutes are written by a language model. An admin must first choose one in Settings.")


class LeaseLost(Exception):
    """The job was stopped, its recording was deleted, or another process has it now."""


def enqueue_minutes(session: Session, destination: str | None = None, if_version: str | None = None) -> None:
    """Queue the job, once. `destination` and `if_version` are the host and the minutes that the person was shown."""
    with locked_session(session) as held:
        if (writer := Writer.objects.first()) is None:
            raise NoWriter
        if destination not in (None, writer.destination):
            raise Conflict(_("The endpoint has been changed. See where the words will go now, and ask again."))
        check_version(reading_of(held).version, if_version)
        unfinished = not held.ended_at or held.tracks.filter(state=Track.State.PENDING).exists()
        if unfinished or not Segment.objects.filter(track__session=held).exists():
            raise Conflict(_("Minutes need a finished transcript with words in it."))
        Minutes.objects.get_or_create(session=held)
        idle = Minutes.objects.filter(session=held, due_at=None)
        idle.update(due_at=timezone.now(), destination=writer.destination, attempts=0, progress=0, cause="")
        announce(TOPIC)


def stop(session: Session) -> None:
    Minutes.objects.filter(session=session).update(due_at=None, lease_token="", answers={}, cause="")


def claim() -> Minutes | None:
    """Lease the next job that is due. Count the attempt now, so that a crash costs one."""
    now = timezone.now()
    while job := Minutes.objects.filter(due_at__lte=now).select_related("session").order_by("due_at").first():
        unchanged = Minutes.objects.filter(pk=job.pk, due_at=job.due_at)
        job.lease_token, job.attempts = new_id(), job.attempts + 1
        # Another process may have taken it since the read.
        if unchanged.update(lease_token=job.lease_token, attempts=job.attempts, due_at=timezone.now() + LEASE):
            if job.attempts <= MAX_ATTEMPTS:
                return job
            fail(job, Minutes.Cause.CRASH)
    return None


def _leased(job: Minutes) -> QuerySet[Minutes]:
    return Minutes.objects.filter(pk=job.pk, lease_token=job.lease_token)


def renew(job: Minutes, **progress: Any) -> None:
    if not _leased(job).update(due_at=timezone.now() + LEASE, **progress):
        raise LeaseLost


def release(job: Minutes) -> None:
    """Free the job without counting the attempt, because the server is stopping."""
    _leased(job).update(lease_token="", due_at=timezone.now(), attempts=F("attempts") - 1)


def fail(job: Minutes, cause: Minutes.Cause) -> None:
    _leased(job).update(lease_token="", due_at=None, cause=cause)


def complete(job: Minutes, model: str, points: Sequence[Point]) -> None:
    """Replace the old minutes, which stayed until now, and keep people's work in them."""
    try:
        with locked_session(job.session):
            if not _leased(job).update(lease_token="", due_at=None, answers={}, model=model, written_at=timezone.now()):
                raise LeaseLost
            items = merged_items(list(job.items.all()), points)
            job.items.all().delete()
            for item in items:
                item.minutes = job
            Item.objects.bulk_create(items)
    except SessionNotFound:
        raise LeaseLost from None
