"""The recordings that need a person, for Home."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Max, Q
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext as _

from kandev.core.accounts import User
from kandev_recordings.jobs import TOPIC
from kandev_recordings.models import Job
from kandev_sessions.exports import heading
from kandev_sessions.models import Session

__all__ = ["TOPIC", "Item", "needing_attention"]

# A failure that nobody has acted on stops asking after this long.
PATIENCE = timedelta(days=7)
# A browser saves every few seconds.
INTERRUPTED = timedelta(minutes=10)


@dataclass(frozen=True)
class Item:
    title: str
    reason: str
    url: str
    at: datetime


def needing_attention(user: User, limit: int = 10) -> list[Item]:
    """One item for each recording that has failed, waits for a model that cannot be had, or was left open."""
    now, found = timezone.now(), {}
    stuck = Job.objects.filter(Q(failed_at__gt=now - PATIENCE) | ~Q(model_problem=""), track__has_audio=True)
    for job in stuck.filter(track__session__in=Session.objects.visible_to(user)).select_related("track__session"):
        session = job.track.session
        if job.failed_at:
            found[session] = _("Transcription failed. %s") % job.get_cause_display(), job.failed_at
        else:
            found[session] = _("The speech model cannot be loaded."), job.due_at or now
    # Only audio that was being appended has no length yet. A bot may be quiet for hours between whole tracks.
    appending = Session.objects.filter(
        maker=user, ended_at=None, tracks__audio__isnull=False, tracks__audio__seconds=None
    ).annotate(last=Max("tracks__audio__uploaded_at"))
    for left_open in appending.filter(last__lt=now - INTERRUPTED):
        last: datetime = left_open.last  # type: ignore[attr-defined]
        found[left_open] = _("The recording was interrupted. Finish it to have it transcribed."), last
    items = (
        Item(heading(session), reason, reverse("session", args=[session.pk]), at)
        for session, (reason, at) in found.items()
    )
    return sorted(items, key=lambda item: item.at, reverse=True)[:limit]
