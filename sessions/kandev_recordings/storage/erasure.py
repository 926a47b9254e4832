"""Erasing audio, which keeps the transcript, and deleting a recording, which does not."""

from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from kandev.core.accounts import User
from kandev.core.errors import Forbidden
from kandev.core.wakeups import announce
from kandev_recordings.access import may_erase, track_of
from kandev_recordings.models import TOPIC, Audio, Job
from kandev_recordings.storage import blobs
from kandev_sessions.access import locked_session
from kandev_sessions.models import Session, Track


def delete_audio(audio: QuerySet[Audio]) -> int:
    """Delete the audio of tracks whose recording is locked. The files are deleted after the commit."""
    held = dict(audio.values_list("track", "blob"))
    Audio.objects.filter(pk__in=held).delete()
    Job.objects.filter(track__in=held, stage=Job.Stage.VOICES).delete()
    Track.objects.filter(pk__in=held).update(has_audio=False)
    blobs.discard(list(held.values()))
    announce(TOPIC)
    return len(held)


def erase_audio(user: User, session: Session, speaker_id: str) -> None:
    with locked_session(session):
        track = track_of(session, speaker_id)
        if not may_erase(user, session, track):
            raise Forbidden(_("Only this speaker, or the person who made the recording, can erase this audio."))
        if delete_audio(Audio.objects.filter(track=track)):
            # Deleting the job ends its lease, so a running transcriber writes nothing.
            Job.objects.filter(track=track).delete()
            never_heard = track.segment_count is None
            if never_heard:
                Job.objects.create(track=track, due_at=None, cause=Job.Cause.ERASED, failed_at=timezone.now())
            Track.objects.filter(pk=track.pk).update(state=Track.State.FAILED if never_heard else Track.State.DONE)


def delete_recording(session: Session) -> None:
    with locked_session(session, deleting=True) as held:
        delete_audio(Audio.objects.filter(track__session=held))
        held.delete()
