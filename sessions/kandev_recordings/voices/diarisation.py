"""Who speaks when. Sound is heard ten seconds at a time, and voiceprints never leave this process's memory.

sherpa-onnx does the same job, but takes a whole track as one array, which for four hours is 900 MB.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from kandev_recordings.storage.media import RATE, Samples
from kandev_recordings.voices.attribution import Turn
from kandev_recordings.voices.clusters import find_voices
from kandev_recordings.voices.networks import Networks

WINDOW = 10 * RATE
# The samples between the segmentation model's frames, the samples before the first, and the frames in a window.
FRAME, MARGIN, FRAMES = 270, 360, 589
# Windows overlap by half, so that every moment is near the middle of one.
HOP = 296
SILENCE = 1e-4
# In frames: a print is taken of about 1.5 s of speech, never of less than 0.2 s, and not across a pause of 0.3 s.
PIECE, SHORTEST, PAUSE = 90, 12, 18
# A print of less speech is given to a voice, but does not help to define one.
RELIABLE_SECONDS = 0.8


@dataclass(frozen=True, slots=True)
class Heard:
    """A piece of one person's speech, as frames of a window."""

    window: int
    frames: NDArray[np.int16]
    voiceprint: Samples
    seconds: float


def listen(networks: Networks, blocks: Iterable[tuple[int, Samples]], reached: Callable[[float], None]) -> list[Heard]:
    """Take a print of each piece of speech, and report the seconds done on the way."""
    heard: list[Heard] = []
    for number, samples in enumerate(_windows(blocks)):
        if np.abs(samples).max() > SILENCE:
            heard += _listen(networks, number, samples)
        reached(number * HOP * FRAME / RATE)
    return heard


def find_turns(heard: list[Heard], wanted: int | None) -> tuple[list[Turn[int]], int | None]:
    """Return turns in order, which do not overlap, and another number of voices if that is nearly as likely.

    `wanted` is the number of voices, if it is known.
    """
    if not heard:
        return [], None
    reliable = [one for one in heard if one.seconds >= RELIABLE_SECONDS] or heard
    # Windows overlap by half, so each moment is in two prints.
    seconds = np.array([max(one.seconds, 0.1) / 2 for one in reliable], np.float32)
    spans = np.array([one.frames[[0, -1]].astype(np.intp) + one.window * HOP for one in reliable])
    voices = find_voices(np.stack([one.voiceprint for one in reliable]), seconds, spans, wanted)
    return list(_turns(heard, voices.means)), voices.alternative


def _windows(blocks: Iterable[tuple[int, Samples]]) -> Iterator[Samples]:
    held, end = np.zeros(0, np.float32), 0
    for at, samples in blocks:
        pause = [np.broadcast_to(np.float32(0), min(WINDOW, at - first)) for first in range(end, at, WINDOW)]
        for piece in (*pause, samples):
            held = np.concatenate([held, piece])
            while len(held) >= WINDOW:
                yield held[:WINDOW]
                held = held[HOP * FRAME :]
        end = at + len(samples)
    yield np.pad(held, (0, WINDOW - len(held)))


def _listen(networks: Networks, window: int, samples: Samples) -> Iterator[Heard]:
    """Take a print of each short piece of a window, since segmentation often takes two similar voices for one."""
    activity = networks.activity(samples)
    frames = samples[MARGIN:][: len(activity) * FRAME].reshape(-1, FRAME)
    alone = activity.sum(axis=1) == 1
    for speaking in activity.T:
        for piece in _pieces(np.flatnonzero(speaking)):
            clear = piece[alone[piece]]
            sound = frames[clear if len(clear) >= SHORTEST else piece].ravel()
            yield Heard(window, piece.astype(np.int16), networks.voiceprint(sound), len(clear) * FRAME / RATE)


def _pieces(frames: NDArray[np.intp]) -> Iterator[NDArray[np.intp]]:
    for run in np.split(frames, np.flatnonzero(np.diff(frames) > PAUSE) + 1):
        if len(run) >= SHORTEST:
            yield from np.array_split(run, max(1, round(len(run) / PIECE)))


def _turns(heard: list[Heard], voices: Samples) -> Iterator[Turn[int]]:
    frame = 0
    for voice, run in groupby(_speaker_of_each_frame(heard, voices)):
        first, frame = frame, frame + sum(1 for _ in run)
        if voice >= 0:
            yield Turn((first * FRAME + MARGIN) / RATE, (frame * FRAME + MARGIN) / RATE, voice)


def _speaker_of_each_frame(heard: list[Heard], voices: Samples) -> Iterator[int]:
    """Yield each frame's voice, or -1 for nobody. Two windows vote, and the one whose middle is nearer counts more."""
    by_window = {window: list(people) for window, people in groupby(heard, lambda one: one.window)}
    say = np.hamming(FRAMES)
    # A column for each voice, and a last one for all the votes that could be cast.
    votes = np.zeros((2 * HOP, len(voices) + 1))
    for window in range(heard[-1].window + 2):
        votes[:FRAMES, -1] += say
        for one in by_window.get(window, []):
            votes[one.frames, (voices @ one.voiceprint).argmax()] += say[one.frames]
        cast, possible = votes[:HOP, :-1], votes[:HOP, -1]
        yield from np.where(cast.sum(axis=1) > possible / 2, cast.argmax(axis=1), -1).tolist()
        votes = np.concatenate([votes[HOP:], np.zeros_like(votes[:HOP])])
