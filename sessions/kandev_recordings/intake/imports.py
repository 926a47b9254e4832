"""Turning one file into a finished recording. Its content says what it is, never its name."""

import io
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import PurePosixPath
from typing import IO

from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from kandev.core.accounts import User
from kandev.core.errors import NotFound
from kandev.core.text import new_id
from kandev_recordings.errors import FileTooLarge, Unusable
from kandev_recordings.intake.archives import Store, is_document, read_archive
from kandev_recordings.intake.dates import moment_in
from kandev_recordings.intake.documents import looks_like_archive
from kandev_recordings.intake.layouts import speaker_in
from kandev_recordings.intake.meetings import HEAD_BYTES, Meeting, Voice, examine
from kandev_recordings.intake.subtitles import looks_like_subtitles
from kandev_recordings.languages import clean_language
from kandev_recordings.limits import MAX_FILE_BYTES
from kandev_recordings.models import ANY_NUMBER, Audio, ImportedFile, Recording, Upload
from kandev_recordings.speakers import check_speaker_count
from kandev_recordings.storage import blobs
from kandev_recordings.transcription import jobs
from kandev_recordings.transcription.terms import clean_terms
from kandev_sessions.models import MAX_SPEAKER_CHARS, MAX_TITLE_CHARS, Segment, Session, Track
from kandev_sessions.titles import clean_title, label


@dataclass(frozen=True)
class Details:
    """What the person who imports a file may say about it."""

    title: str = ""
    started_at: datetime | None = None
    language: str = ""
    # For an import that gives one track. Several are one speaker each already.
    voices: int = ANY_NUMBER
    terms: str = ""
    # The zone in which a time in the file's name is read.
    time_zone: tzinfo = UTC

    def cleaned(self) -> "Details":
        return replace(
            self, title=clean_title(self.title), language=clean_language(self.language), terms=clean_terms(self.terms)
        )


def import_file(user: User, file: IO[bytes], name: str, details: Details) -> Session:
    """Import a seekable file. A refusal leaves nothing behind."""
    details = details.cleaned()
    if file.seek(0, io.SEEK_END) > MAX_FILE_BYTES:
        raise FileTooLarge
    file.seek(0)
    with blobs.temporary_store() as store:
        meeting = _parse_and_store(file, name, store, store)
        with transaction.atomic():
            return _save_recording(new_id(), user, meeting, details)


def import_upload(user: User, upload: Upload, details: Details) -> Session:
    """Import a finished upload, with details already cleaned. It becomes the recording with the same id."""
    with blobs.temporary_store() as store:
        meeting = _parse_and_store(blobs.open_blob(upload.blob), upload.name, store, lambda read: upload.blob)
        with transaction.atomic():
            # A client that timed out may have asked again meanwhile.
            if not Upload.objects.filter(pk=upload.pk).delete()[0]:
                return _imported_meanwhile(upload)
            session = _save_recording(upload.pk, user, meeting, details)
    blobs.drop_unless_kept([upload.pk])
    return session


def _imported_meanwhile(upload: Upload) -> Session:
    session = Session.objects.filter(pk=upload.pk).first()
    if session is None:
        raise NotFound
    return session


def _parse_and_store(file: IO[bytes], name: str, store_member: Store, store_whole: Store) -> Meeting:
    head = file.read(HEAD_BYTES)
    file.seek(0)
    if not head:
        raise Unusable(ImportedFile.Note.EMPTY)
    meeting = Meeting()
    if looks_like_archive(head) and not is_document(file):
        meeting = read_archive(file, store_member)
    elif looks_like_archive(head) or looks_like_subtitles(head):
        meeting.add_subtitles(name, file)
    else:
        found = examine(file)
        file.seek(0)
        meeting.add_sound(name, speaker_in(PurePosixPath(name)), "", store_whole(file.read), found)
    check_speaker_count(len(meeting.voices))
    meeting.channel_name = meeting.channel_name or PurePosixPath(name).stem
    return meeting


def _save_recording(session_id: str, user: User, meeting: Meeting, details: Details) -> Session:
    names = [*(file.name for file in meeting.files if file.used), meeting.channel_name]
    known = details.started_at or meeting.started_at or moment_in(names, details.time_zone)
    started_at = known or timezone.now()
    session = Session.objects.create(
        id=session_id,
        kind=Session.Kind.RECORDING,
        maker=user,
        title=details.title,
        channel_name=label(meeting.channel_name, MAX_TITLE_CHARS),
        started_at=started_at,
        ended_at=started_at + timedelta(seconds=max(voice.seconds for voice in meeting.voices)),
    )
    Recording.objects.create(session=session, dated=bool(known), terms=details.terms)
    taken, voices = {""}, details.voices if len(meeting.voices) == 1 else None
    for number, voice in enumerate(meeting.voices, 1):
        # A generated speaker id is never a number, which an admin could one day tie to an account as a Discord id.
        speaker_id = f"speaker-{number}" if voice.speaker_id in taken else voice.speaker_id
        taken.add(speaker_id)
        _save_voice(session, speaker_id, voice, details.language, voices)
    for file in meeting.files:
        file.session = session
    ImportedFile.objects.bulk_create(meeting.files)
    return session


def _save_voice(session: Session, speaker_id: str, voice: Voice, language: str, voices: int | None) -> None:
    name = label(voice.name, MAX_SPEAKER_CHARS) or _("Speaker")
    track = Track(session=session, speaker_id=speaker_id, display_name=name, started_at=session.started_at)
    if voice.sound:
        blob, found = voice.sound
        blobs.keep(blob)
        track.has_audio = True
        track.save()
        audio = Audio(track=track, blob=blob, language=language, voices=voices)
        audio.describe(found)
        audio.save()
        jobs.enqueue(audio)
    else:
        track.state, track.segment_count = Track.State.DONE, len(voice.cues)
        track.save()
        Segment.objects.bulk_create(
            (Segment(track=track, start=cue.start, end=cue.end, text=cue.text) for cue in voice.cues), batch_size=1000
        )
