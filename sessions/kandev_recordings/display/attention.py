"""The recordings that need a person, for Home."""

from datetime import timedelta

from django.db.models import Max, Q
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext as _

from kandev.core.accounts import User
from kandev.core.attention import Need
from kandev_recordings.models import Job
from kandev_sessions.exports import heading
from kandev_sessions.models import Session

# A failure that nobody has acted on stops asking after this long.
PATIENCE = timedelta(days=7)
# A browser saves every few seconds.
INTERRUPTED = timedelta(minutes=10)


def needing_attention(user: User) -> list[Need]:
    """List the recordings that have failed, wait for an unavailable model, or were left open."""
    now, found = timezone.now(), {}
    stuck = Job.objects.filter(Q(failed_at__gt=now - PATIENCE) | ~Q(model_problem=""), track__has_audio=True)
    stuck = stuck.filter(stage=Job.Stage.WORDS)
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
        found[left_open] = _("The recording was interrupted. Finish it to have it transcribed."), left_open.last
    newest = sorted(found, key=lambda session: found[session][1], reverse=True)
    return [_need(session, found[session][0]) for session in newest]


def _need(session: Session, reason: str) -> Need:
    url = reverse("session", args=[session.pk])
    return Need(url, "microphone", session.get_kind_display(), heading(session), reason, url)
