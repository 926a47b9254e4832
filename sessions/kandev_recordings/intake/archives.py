"""Reading a zip. Nothing is unpacked to a path, and every file is accounted for."""

import contextlib
import io
import re
import unicodedata
import zipfile
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import IO, Any

from django.utils.translation import gettext as _

from kandev.core.errors import Invalid, TooLarge
from kandev_recordings.errors import Unusable
from kandev_recordings.extra import require_audio
from kandev_recordings.intake.documents import BODY, DAMAGE, METHODS, PASSWORD_FLAG, looks_like_archive
from kandev_recordings.intake.layouts import (
    CraigInfo,
    Source,
    check_one_recording,
    choices,
    read_craig_info,
    transcript_key,
)
from kandev_recordings.intake.meetings import HEAD_BYTES, Meeting, examine
from kandev_recordings.intake.subtitles import looks_like_subtitles
from kandev_recordings.limits import MAX_FILE_BYTES, MAX_MEMBERS, MAX_UNPACKED_BYTES
from kandev_recordings.models import Blob, ImportedFile
from kandev_recordings.storage import blobs

Note = ImportedFile.Note
Store = Callable[[blobs.Read], Blob]

BOOKKEEPING = {"raw.dat", "recording.conf", "playback.m3u", "thumbs.db", "desktop.ini", ".ds_store", ".aup"}
UTF8_FLAG = 0x800
# Meet saves its chat in a format for subtitles.
CHAT = re.compile(r".* - Chat(\.sbv|\.txt)?")


def is_document(file: IO[bytes]) -> bool:
    """Check whether a zip is a Word document."""
    with _opened(file) as archive:
        found = BODY in archive.namelist()
    file.seek(0)
    return found


def read_archive(file: IO[bytes], store: Store) -> Meeting:
    with _opened(file) as archive:
        reader = _Reader(archive, store)
        reader.read()
    meeting = reader.meeting
    if not meeting.voices:
        notes = dict.fromkeys(one.note for one in meeting.files if one.note) or [Note.EMPTY]
        raise Invalid(_("No file of this archive can be used. %s") % " ".join(str(Note(one).label) for one in notes))
    meeting.files.sort(key=lambda one: one.name)
    return meeting


class _TooManyMembers(TooLarge):
    def __init__(self) -> None:
        super().__init__(_("An archive may hold at most %d files.") % MAX_MEMBERS)


class _Guarded:
    """A file that refuses a huge read. zipfile loads a whole directory before its entries can be counted."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.tell, self.seekable, self.listed = file, file.tell, file.seekable, False

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_SET and offset < 0:
            raise zipfile.BadZipFile
        return self.file.seek(offset, whence)

    def read(self, size: int = -1) -> bytes:
        if not self.listed and size > MAX_MEMBERS * 2**11:
            raise _TooManyMembers
        return self.file.read(size)


def _opened(file: IO[bytes]) -> zipfile.ZipFile:
    guarded: Any = _Guarded(file)
    try:
        archive = zipfile.ZipFile(guarded)
    except DAMAGE:
        raise Invalid(_("This archive is cut short or damaged. Download or pack it again.")) from None
    guarded.listed = True
    sizes = [member.file_size for member in archive.infolist() if not member.is_dir()]
    if len(sizes) > MAX_MEMBERS:
        raise _TooManyMembers
    # zipfile gives no more of a member than its stated size.
    if sum(sizes) > MAX_UNPACKED_BYTES or max(sizes, default=0) > MAX_FILE_BYTES:
        limits = {"total": MAX_UNPACKED_BYTES // 2**30, "each": MAX_FILE_BYTES // 2**30}
        raise TooLarge(_("An archive may unpack to at most %(total)d GiB, and each file to %(each)d GiB.") % limits)
    return archive


def _path(member: zipfile.ZipInfo) -> PurePosixPath:
    name = member.filename
    # macOS writes UTF-8 without saying so.
    if not member.flag_bits & UTF8_FLAG:
        with contextlib.suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/"))


def _reason_to_skip(path: PurePosixPath, member: zipfile.ZipInfo) -> str:
    if path.is_absolute() or ".." in path.parts:
        return Note.UNSAFE_NAME
    if "__MACOSX" in path.parts or path.name.startswith("._") or BOOKKEEPING & {path.name.lower(), path.suffix}:
        return Note.HOUSEKEEPING
    if member.flag_bits & PASSWORD_FLAG or member.compress_type not in METHODS:
        return Note.UNPACKABLE
    return "" if member.file_size else Note.EMPTY


def _preference(path: PurePosixPath) -> tuple[bool, bool]:
    """Rank transcripts of one meeting.

    Zoom's transcript and saved captions have names, and subtitles have end times.
    """
    return not re.search(r"\.transcript\.|_saved_", path.name), path.suffix not in (".vtt", ".srt")


class _Reader:
    def __init__(self, archive: zipfile.ZipFile, store: Store) -> None:
        self.archive, self.store, self.meeting = archive, store, Meeting()
        self.members: dict[PurePosixPath, zipfile.ZipInfo] = {}
        self.media: list[PurePosixPath] = []
        self.subtitles: list[PurePosixPath] = []
        self.worded: set[tuple[PurePosixPath, str]] = set()
        self.craig: CraigInfo | None = None

    def read(self) -> None:
        for member in self.archive.infolist():
            if not member.filename.endswith(("/", "\\")):
                self._sort(member)
        if self.craig:
            self.meeting.channel_name, self.meeting.started_at = self.craig.channel_name, self.craig.started_at
        if self.media:
            require_audio()
        for sources in choices(self.media, self.craig):
            wanted = not self.meeting.voices
            for source in sources:
                self._store_audio(source) if wanted else self._skip(source.path, Note.DUPLICATE)
        has_sound = bool(self.meeting.voices)
        if not has_sound:
            check_one_recording(self.subtitles)
        for path in sorted(self.subtitles, key=_preference):
            repeats = has_sound or transcript_key(path) in self.worded
            self._skip(path, Note.DUPLICATE) if repeats else self._add_transcript(path)

    def _sort(self, member: zipfile.ZipInfo) -> None:
        path = _path(member)
        if note := _reason_to_skip(path, member) or (Note.DUPLICATE if path in self.members else ""):
            self._skip(path, note)
            return
        self.members[path] = member
        with self._skipping_unusable(path), self.archive.open(member) as file:
            head = file.read(HEAD_BYTES)
            if path.name == "info.txt" and (craig := read_craig_info(head.decode("utf-8-sig", "replace"))):
                self.craig = craig
                self.meeting.add_file_note(str(path), used=True)
            elif CHAT.fullmatch(path.name) and looks_like_subtitles(head):
                self._skip(path, Note.HOUSEKEEPING)
            elif looks_like_subtitles(head) or (path.suffix == ".docx" and looks_like_archive(head)):
                self.subtitles.append(path)
            else:
                self.media.append(path)

    def _store_audio(self, source: Source) -> None:
        with self._skipping_unusable(source.path), self.archive.open(self.members[source.path]) as file:
            # Stored before it is examined, since each seek in a packed member unpacks it again.
            blob = self.store(file.read)
            found = examine(blobs.open_blob(blob))
            self.meeting.add_sound(str(source.path), source.speaker, source.speaker_id, blob, found)

    def _add_transcript(self, path: PurePosixPath) -> None:
        several = any(transcript_key(other) != transcript_key(path) for other in self.subtitles)
        with self._skipping_unusable(path), self.archive.open(self.members[path]) as file:
            self.meeting.add_subtitles(str(path), file, path.stem if several else "")
            self.worded.add(transcript_key(path))

    @contextlib.contextmanager
    def _skipping_unusable(self, path: PurePosixPath) -> Iterator[None]:
        try:
            yield
        except Unusable as unusable:
            self._skip(path, unusable.note)
        except DAMAGE:
            self._skip(path, Note.UNPACKABLE)

    def _skip(self, path: PurePosixPath, note: str) -> None:
        self.meeting.add_file_note(str(path), note, used=False)
