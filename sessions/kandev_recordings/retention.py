"""The hourly sweep, which closes abandoned recordings and erases old audio. Transcripts stay."""

import asyncio
import contextlib
from datetime import datetime, timedelta
from functools import partial

from django.conf import settings
from django.db.models import Max, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from kandev.core.database import in_thread
from kandev.core.rounds import run_each
from kandev_recordings.extra import AudioNotInstalled
from kandev_recordings.intake.capture import close_recording
from kandev_recordings.models import Audio
from kandev_recordings.storage import blobs
from kandev_recordings.storage.erasure import delete_audio
from kandev_sessions.access import locked_session
from kandev_sessions.identity import SessionNotFound
from kandev_sessions.models import Session, Track

# An open recording that got no audio for this long has lost its recorder.
ABANDONED = timedelta(days=2)
# A longer retention, such as 999999, means for ever, and would leave the calendar.
LONGEST_DAYS = 36_500


async def sweep_hourly() -> None:
    while True:
        await in_thread(sweep)
        await asyncio.sleep(3600)


def sweep() -> None:
    run_each(_close_abandoned, _erase_old_audio, blobs.purge)


def _close_abandoned() -> None:
    still_open = Session.objects.filter(kind=Session.Kind.RECORDING, ended_at=None)
    heard = Max("tracks__audio__uploaded_at")
    quiet = still_open.annotate(last=Coalesce(heard, "recording__added_at"))
    run_each(*(partial(_close, session) for session in quiet.filter(last__lt=timezone.now() - ABANDONED)))


def _close(session: Session) -> None:
    with contextlib.suppress(SessionNotFound, AudioNotInstalled):
        # It ends with its audio, and not now.
        close_recording(session, session.started_at)


def erasure_date(audio: Audio) -> datetime | None:
    """Say when the sweep will erase this audio, or None if it is kept."""
    days = settings.AUDIO_RETENTION_DAYS
    if days is None:
        return audio.erase_at
    return audio.uploaded_at + timedelta(days=days) if 0 < days < LONGEST_DAYS else None


def _past_erasure_date() -> QuerySet[Audio]:
    days, now = settings.AUDIO_RETENTION_DAYS, timezone.now()
    if days is None:
        return Audio.objects.filter(erase_at__lt=now)
    if 0 < days < LONGEST_DAYS:
        return Audio.objects.filter(uploaded_at__lt=now - timedelta(days=days))
    return Audio.objects.none()


def _erase_old_audio() -> None:
    old = _past_erasure_date().exclude(track__state=Track.State.PENDING)
    old = old.exclude(track__job__due_at__isnull=False)

    def erase(session: Session) -> None:
        # Check again under the lock, since somebody may have queued it to be transcribed again.
        with contextlib.suppress(SessionNotFound), locked_session(session):
            delete_audio(old.filter(track__session=session))

    run_each(*(partial(erase, session) for session in Session.objects.filter(pk__in=old.values("track__session"))))
