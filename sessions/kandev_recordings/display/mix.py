"""A recording's tracks as one WAV file that is never stored: any range of it is decoded when it is asked for.

So one player serves every format that can be imported, and any number of speakers stay in step.
"""

import io
import struct
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from kandev_recordings.errors import Unusable
from kandev_recordings.storage.media import RATE, Decoder, Samples

SAMPLE_BYTES = 2
HEADER = struct.Struct("<4sI8sIHHIIHH4sI")


@dataclass(frozen=True)
class Part:
    """One track, and the seconds of the recording that it covers."""

    file: IO[bytes]
    start: float
    end: float
    joins: list[Any]


class Mix(io.RawIOBase):
    def __init__(self, parts: list[Part], seconds: float) -> None:
        self.parts, self.position = parts, 0
        sound_bytes = round(seconds * RATE) * SAMPLE_BYTES
        self.size = HEADER.size + sound_bytes
        # The format cannot state more than 4 GiB, which is 37 hours. Players then read to the end.
        whole, data = (min(size, 2**32 - 1) for size in (self.size - 8, sound_bytes))
        fmt = (16, 1, 1, RATE, RATE * SAMPLE_BYTES, SAMPLE_BYTES, 8 * SAMPLE_BYTES)
        self.header = HEADER.pack(b"RIFF", whole, b"WAVEfmt ", *fmt, b"data", data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = offset + [0, self.position, self.size][whence]
        return self.position

    def readinto(self, buffer: Any) -> int:
        wanted = max(0, min(len(buffer), self.size - self.position))
        head = self.header[self.position :][:wanted]
        first, skip = divmod(max(0, self.position - HEADER.size), SAMPLE_BYTES)
        mixed = np.zeros((wanted - len(head) + skip + 1) // SAMPLE_BYTES, np.float32)
        for part in self.parts:
            if len(mixed) and part.start * RATE < first + len(mixed) and first < part.end * RATE:
                _add(mixed, part, first - round(part.start * RATE))
        sound = (np.clip(mixed, -1, 1) * 32767).round().astype("<i2").tobytes()
        buffer[:wanted] = (head + sound[skip:])[:wanted]
        self.position += wanted
        return wanted


def _add(mixed: Samples, part: Part, first: int) -> None:
    """Add a track's samples from number `first` on."""
    try:
        for at, samples in Decoder(part.file, max(0, first / RATE), part.joins):
            into, skip = max(0, at - first), max(0, first - at)
            wanted = samples[skip:][: max(0, len(mixed) - into)]
            mixed[into : into + len(wanted)] += wanted
            if at + len(samples) >= first + len(mixed):
                return
    except Unusable:
        # One speaker's broken file should not silence the others. Its job reports it.
        return
