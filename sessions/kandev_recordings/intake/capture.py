"""A recording that is made live, by a bot or a browser: open it, send each speaker's audio, close it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from kandev.core.accounts import User
from kandev.core.errors import Conflict, Invalid, NotFound
from kandev_recordings.errors import NoAudio, Unusable
from kandev_recordings.extra import require_audio
from kandev_recordings.intake.meetings import examine
from kandev_recordings.languages import clean_language
from kandev_recordings.limits import MAX_FILE_BYTES, MAX_SECONDS
from kandev_recordings.models import ANY_NUMBER, Audio, ImportedFile, Job, Recording
from kandev_recordings.speakers import accounts_named, check_speaker_count, clean_speaker_name
from kandev_recordings.storage import blobs
from kandev_recordings.storage.encryption import Damaged
from kandev_recordings.storage.erasure import delete_audio
from kandev_recordings.transcription import jobs
from kandev_recordings.transcription.terms import set_terms
from kandev_sessions.access import locked_session
from kandev_sessions.models import MAX_TITLE_CHARS, Session, Track
from kandev_sessions.titles import checked, one_line


class AlreadyClosed(Conflict):
    code = "RECORDING_CLOSED"
    message = gettext_lazy("This recording has ended and takes no more audio.")


@dataclass(frozen=True)
class Speaker:
    speaker_id: str
    display_name: str = ""
    username: str | None = None


@dataclass(frozen=True)
class Arrival:
    """Whose audio this is and when it begins. With a name, a speaker who was not listed joins."""

    speaker: Speaker
    started_at: datetime | None = None
    language: str = ""
    voices: int | None = None


@transaction.atomic
def open_recording(
    user: User, participants: Sequence[Speaker], channel_name: str | None = None, started_at: datetime | None = None
) -> Session:
    check_speaker_count(len(participants))
    if len({one.speaker_id for one in participants}) < len(participants):
        raise Invalid("participants: " + _("A speaker is listed twice."))
    accounts = accounts_named(one.username for one in participants if one.username)
    session = Session.objects.create(
        kind=Session.Kind.RECORDING,
        maker=user,
        channel_name=checked("channel_name", one_line(channel_name or ""), MAX_TITLE_CHARS),
        started_at=started_at or timezone.now(),
    )
    Recording.objects.create(session=session)
    Track.objects.bulk_create(_new_track(session, one, accounts.get(one.username or "")) for one in participants)
    return session


def _new_track(session: Session, speaker: Speaker, account: User | None = None) -> Track:
    return Track(
        session=session,
        speaker_id=speaker.speaker_id,
        display_name=clean_speaker_name(speaker.display_name),
        account=account,
        started_at=session.started_at,
    )


def put_audio(session: Session, arrival: Arrival, read: blobs.Read) -> None:
    """Store a speaker's whole audio, in place of any earlier."""
    _track_for(session, arrival)
    with blobs.temporary_store() as store:
        audio = Audio(blob=store(read))
        if not audio.blob.size:
            raise Unusable(ImportedFile.Note.EMPTY)
        audio.describe(examine(blobs.open_blob(audio.blob)))
        with locked_session(session) as held:
            _save_audio(_track_for(held, arrival), audio, arrival)


def append_audio(session: Session, arrival: Arrival, offset: int, read: blobs.Read) -> int:
    """Add the bytes that follow `offset` in a speaker's audio, and return how many there now are."""
    track = _track_for(session, arrival)
    audio = Audio.objects.filter(track=track.pk).select_related("blob").first()
    # WRONG_OFFSET would make the sender start again, which would undo the erasure.
    if offset and not audio and Job.objects.filter(track=track.pk, cause=Job.Cause.ERASED).exists():
        raise NoAudio(Job.Cause.ERASED.label)
    if offset != (received := audio.blob.size if audio else 0):
        raise blobs.WrongOffset(received)
    if audio is None:
        return _store_first_piece(session, arrival, read)
    with blobs.writing(audio.blob, read, MAX_FILE_BYTES) as pieces, locked_session(session) as held:
        _track_for(held, arrival)
        # It may have been erased or replaced while this piece was being stored.
        if not Audio.objects.filter(blob=audio.blob).update(seconds=None, uploaded_at=timezone.now()):
            raise NoAudio(Job.Cause.ERASED.label)
        blobs.attach(audio.blob, pieces)
        _update_options(Audio.objects.filter(blob=audio.blob), arrival.language or None, arrival.voices)
    return audio.blob.size


def _store_first_piece(session: Session, arrival: Arrival, read: blobs.Read) -> int:
    with blobs.temporary_store() as store:
        blob = store(read)
        with locked_session(session) as held:
            track = _track_for(held, arrival)
            if track.has_audio:
                raise blobs.WrongOffset(track.audio.blob.size)
            _save_audio(track, Audio(blob=blob), arrival)
    return blob.size


def _track_for(session: Session, arrival: Arrival) -> Track:
    """Validate the upload and return its track, perhaps unsaved.

    Runs before bytes are stored, and again under the lock.
    """
    require_audio()
    clean_language(arrival.language)
    if session.ended_at:
        raise AlreadyClosed
    if arrival.started_at and abs(arrival.started_at - session.started_at) > timedelta(seconds=MAX_SECONDS):
        raise Invalid("started_at: " + _("It must be within 48 hours of the recording's start."))
    if track := session.tracks.filter(speaker_id=arrival.speaker.speaker_id).first():
        return track
    if not arrival.speaker.display_name:
        raise NotFound(_("This recording has no such speaker. Give display_name to add one."))
    check_speaker_count(session.tracks.count() + 1)
    return _new_track(session, arrival.speaker)


def _save_audio(track: Track, audio: Audio, arrival: Arrival) -> None:
    if track.pk:
        delete_audio(Audio.objects.filter(track=track))
        Job.objects.filter(track=track).delete()
    blobs.keep(audio.blob)
    track.has_audio, track.state = True, Track.State.PENDING
    track.started_at = arrival.started_at or track.started_at
    track.save()
    audio.track, audio.language, audio.voices = track, clean_language(arrival.language), arrival.voices
    audio.save()


def _update_options(audio: QuerySet[Audio], language: str | None, voices: int | None) -> None:
    if language is not None:
        audio.update(language=clean_language(language))
    if voices is not None:
        audio.update(voices=voices)


def close_recording(
    session: Session,
    ended_at: datetime | None = None,
    language: str | None = None,
    voices: int | None = None,
    terms: str | None = None,
) -> Session:
    """End the recording and queue a job for each track that has audio. Closing twice changes nothing."""
    if ended_at and not timedelta(0) <= ended_at - session.started_at <= timedelta(seconds=MAX_SECONDS):
        raise Invalid("ended_at: " + _("It must be within 48 hours after the recording's start."))
    all_audio = Audio.objects.filter(track__session=session)
    while True:
        for audio in all_audio.filter(seconds=None).select_related("blob"):
            _probe_and_save(audio)
        with locked_session(session) as held:
            if held.ended_at:
                return held
            # A last piece may have arrived since.
            if not all_audio.filter(seconds=None).exists():
                # With several tracks, each is one speaker already.
                if held.tracks.count() == 1:
                    all_audio.filter(voices=None).update(voices=ANY_NUMBER)
                _update_options(all_audio, language, voices)
                if terms is not None:
                    set_terms(held, terms)
                return _close_and_enqueue(held, list(all_audio.select_related("track")), ended_at)


def _probe_and_save(audio: Audio) -> None:
    try:
        audio.describe(examine(blobs.open_blob(audio.blob)))
    except (Unusable, Damaged):
        # Its job fails with the cause, and the other speakers keep their words.
        audio.content_type, audio.seconds = "application/octet-stream", 0
    Audio.objects.filter(blob=audio.blob, uploaded_at=audio.uploaded_at).update(
        content_type=audio.content_type, seconds=audio.seconds, damaged=audio.damaged, joins=audio.joins
    )


def _close_and_enqueue(session: Session, all_audio: list[Audio], ended_at: datetime | None) -> Session:
    ends = [audio.track.started_at + timedelta(seconds=audio.seconds or 0) for audio in all_audio]
    session.started_at = min([session.started_at, *(audio.track.started_at for audio in all_audio)])
    session.ended_at = max(session.started_at, *ends, ended_at or (session.started_at if ends else timezone.now()))
    session.save(update_fields=["started_at", "ended_at"])
    session.tracks.filter(has_audio=False, state=Track.State.PENDING).update(state=Track.State.DONE)
    for audio in sorted(all_audio, key=lambda audio: audio.pk):
        jobs.enqueue(audio)
    return session
