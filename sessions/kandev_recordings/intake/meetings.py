"""What an import finds in a file, before anything is saved in the database."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import IO

from kandev_recordings.extra import require_audio
from kandev_recordings.intake.subtitles import Cue, read_subtitles
from kandev_recordings.intake.text_size import check_bytes
from kandev_recordings.limits import MAX_SUBTITLE_BYTES
from kandev_recordings.models import Blob, ImportedFile, Probe
from kandev_sessions.titles import label

# Enough of a file's start to tell what it is.
HEAD_BYTES = 2**16


@dataclass(frozen=True)
class Voice:
    """One speaker: stored sound, or the words of subtitles."""

    name: str
    speaker_id: str = ""
    sound: tuple[Blob, Probe] | None = None
    cues: list[Cue] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return self.sound[1].seconds if self.sound else max(cue.end for cue in self.cues)


@dataclass
class Meeting:
    channel_name: str = ""
    started_at: datetime | None = None
    voices: list[Voice] = field(default_factory=list)
    files: list[ImportedFile] = field(default_factory=list)

    def add_file_note(self, name: str, note: str = "", *, used: bool) -> None:
        self.files.append(ImportedFile(name=label(name, 255), used=used, note=note))

    def add_sound(self, name: str, speaker: str, speaker_id: str, blob: Blob, found: Probe) -> None:
        self.voices.append(Voice(speaker, speaker_id, (blob, found)))
        note = ImportedFile.Note.SEVERAL_STREAMS if found.audio_streams > 1 else ""
        self.add_file_note(name, ImportedFile.Note.CUT_SHORT if found.cut_short else note, used=True)

    def add_subtitles(self, name: str, file: IO[bytes], speaker: str = "") -> None:
        """Add a file's cues. Those that name nobody go to `speaker`."""
        data = file.read(MAX_SUBTITLE_BYTES + 1)
        check_bytes(len(data))
        subtitles = read_subtitles(data)
        self.started_at = self.started_at or subtitles.started_at
        voices: dict[str, Voice] = {}
        for cue in subtitles.cues:
            voices.setdefault(cue.speaker, Voice(cue.speaker or speaker)).cues.append(cue)
        self.voices += voices.values()
        self.add_file_note(name, subtitles.note, used=True)


def examine(file: IO[bytes]) -> Probe:
    """Check that a file holds sound. Raise Unusable, or an error that says what to install."""
    require_audio()
    from kandev_recordings.storage.media import probe

    return probe(file)
