"""Who is on a recording's page: each track with its waveform, and each speaker with the times at which they spoke."""

from dataclasses import dataclass

from kandev.core.accounts import User
from kandev_recordings.access import may_erase
from kandev_recordings.display.status import TrackStatus, audio_is_gone
from kandev_sessions.assembly import Block
from kandev_sessions.exports import offset
from kandev_sessions.models import Session, Speaker, Track

COLOURS = 6
TIMELINE_WIDTH = 1000


@dataclass(frozen=True)
class Voice:
    speaker: Speaker
    colour: int
    bars: str


@dataclass(frozen=True)
class Lane:
    """One track on the page."""

    status: TrackStatus
    colour: int
    # An SVG path with a bar for each time that they spoke.
    bars: str
    erasable: bool
    voices: list[Voice]
    # An SVG path too, if the track has audio and its peaks are known.
    waveform: str
    # The names of all whose voices are in its audio.
    heard: list[str]

    @property
    def erased(self) -> bool:
        return audio_is_gone([self.status.track])

    @property
    def name(self) -> str:
        return ", ".join(str(voice.speaker) for voice in self.voices) or self.status.track.display_name


def lanes_of(user: User, session: Session, each: list[TrackStatus], blocks: list[Block]) -> list[Lane]:
    bars, speakers = _bars(session, blocks), list(session.speakers.select_related("account"))
    everybody: list[Track | Speaker] = [*(one.track for one in each), *speakers]
    names = {one.speaker_id: str(one) for one in everybody}
    moved = set(session.tracks.values_list("pk", "segments__speaker_id").distinct())
    lanes, number = [], 0
    for one in each:
        own = [speaker for speaker in speakers if speaker.track_id == one.track.pk]
        voices = [Voice(voice, n % COLOURS, bars.get(voice.speaker_id, "")) for n, voice in enumerate(own, number)]
        ids = {voice.speaker_id for voice in own} or {one.track.speaker_id}
        heard = [name for key, name in names.items() if key in ids or (one.track.pk, key) in moved]
        erasable, spoke = may_erase(user, session, one.track), bars.get(one.track.speaker_id, "")
        lanes.append(Lane(one, number % COLOURS, spoke, erasable, voices, _waveform(session, one), heard))
        number += len(own) or 1
    return lanes


def colours_of(lanes: list[Lane]) -> dict[str, int]:
    of_voices = {voice.speaker.speaker_id: voice.colour for lane in lanes for voice in lane.voices}
    return {lane.status.track.speaker_id: lane.colour for lane in lanes} | of_voices


def _bars(session: Session, blocks: list[Block]) -> dict[str, str]:
    scale = TIMELINE_WIDTH / (session.duration_seconds or 1)
    bars: dict[str, dict[str, None]] = {}
    for said in (said for block in blocks for said in block.utterances):
        left, right = (round(offset(session, moment) * scale) for moment in (said.start, said.end))
        bars.setdefault(said.speaker.speaker_id, {})[f"M{left} 0H{max(right, left + 2)}V1H{left}Z"] = None
    return {speaker_id: "".join(own) for speaker_id, own in bars.items()}


def _waveform(session: Session, one: TrackStatus) -> str:
    if not one.audio or not one.audio.peaks:
        return ""
    scale, peaks = TIMELINE_WIDTH / (session.duration_seconds or 1), one.audio.peaks
    left, width = offset(session, one.track.started_at) * scale, one.seconds * scale / len(peaks)
    # Silence is a thin line, which shows where the track begins and ends.
    columns = [(left + n * width, max(2, peak) / 200) for n, peak in enumerate(peaks)]
    outline = [*((x, 0.5 - half) for x, half in columns), *((x, 0.5 + half) for x, half in reversed(columns))]
    return "M" + " ".join(f"{x:.4g} {y:.2f}" for x, y in outline) + "Z"
