"""Finding the speech in a stream of samples. Whisper invents words for silence, so it is given none."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from faster_whisper.vad import VadOptions, get_speech_timestamps

from kandev_recordings.storage.media import RATE, Samples

# Whisper hears 30 seconds at a time.
WINDOW = 30 * RATE
STRETCH = 120 * RATE
PADDING = int(0.4 * RATE)
STEP = RATE // 50
# About three steps of 16-bit audio: what a codec makes of digital silence.
SILENCE = 1e-4
QUIET, MAX_GAIN = 0.2, 30
DETECTOR = VadOptions(max_speech_duration_s=29, min_silence_duration_ms=200, speech_pad_ms=1000 * PADDING // RATE)


@dataclass(frozen=True)
class Clip:
    """Unbroken speech with a little padding, and the number of its first sample in the track."""

    start: int
    samples: Samples

    @property
    def end(self) -> int:
        return self.start + len(self.samples)


def find_speech(blocks: Iterable[tuple[int, Samples]]) -> Iterator[Clip]:
    """Yield clips in order, none longer than a window. At most a few minutes of sound are held at once."""
    held: list[Samples] = []
    start = end = 0
    for at, samples in blocks:
        if at != end:
            yield from _clips(start, held)
            held, start = [], at
        held.append(samples)
        end = at + len(samples)
        if end - start >= STRETCH:
            clips = list(_clips(start, held))
            # What touches the end may go on, so it is looked at again with what follows.
            cut = clips.pop().start if clips and clips[-1].end > end - RATE else end - RATE
            yield from clips
            held, start = [np.concatenate(held)[cut - start :]], cut
    yield from _clips(start, held)


def _clips(start: int, held: list[Samples]) -> Iterator[Clip]:
    # Each run gets a fresh detector: minutes of zeros cost time and leave Silero deaf to quiet speech after them.
    samples = np.concatenate(held) if held else np.zeros(0, np.float32)
    for first, last in _audible_runs(samples):
        run = samples[first:last]
        run = run * np.float32(np.clip(QUIET / np.abs(run).max(), 1, MAX_GAIN))
        for speech in get_speech_timestamps(run, DETECTOR):
            yield Clip(start + first + speech["start"], run[speech["start"] : speech["end"]].copy())


def _audible_runs(samples: Samples) -> Iterator[tuple[int, int]]:
    steps = samples[: len(samples) // STEP * STEP].reshape(-1, STEP)
    audible = np.flatnonzero(np.abs(steps).max(axis=1) > SILENCE) * STEP
    for run in np.split(audible, np.flatnonzero(np.diff(audible) > 2 * PADDING + STEP) + 1):
        if len(run):
            yield max(0, int(run[0]) - PADDING), int(run[-1]) + STEP + PADDING


def windows(clips: Iterable[Clip]) -> Iterator[list[Clip]]:
    """Pack clips into windows, since a window costs the same however little it holds."""
    window: list[Clip] = []
    for clip in clips:
        if window and sum(len(one.samples) for one in [*window, clip]) > WINDOW:
            yield window
            window = []
        window.append(clip)
    if window:
        yield window
