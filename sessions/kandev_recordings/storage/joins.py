"""Where one file ends and the next begins, in files that were joined end to end.

Each part counts its time from zero, so FFmpeg cannot seek across them, and in some formats it stops at the first.
"""

import io
import re
from collections.abc import Callable, Iterator
from typing import IO, Literal

HEAD_BYTES = 64
SCAN_BYTES = 2**20
# A WAV file that was written to a pipe claims this much or more.
UNKNOWN_SIZE = 0x7FFF0000


class Window(io.RawIOBase):
    """Some bytes of a file, as a file. It has no name, so that only its content says what it is."""

    def __init__(self, file: IO[bytes], start: int, end: int) -> None:
        self.file, self.start, self.size, self.position = file, start, end - start, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + [0, self.position, self.size][whence]
        if position < 0:
            # A damaged index may point before the start. FFmpeg copes with a refusal, but not with an exception.
            return -1
        self.position = position
        return position

    def read(self, size: int = -1) -> bytes:
        if (left := self.size - self.position) <= 0:
            return b""
        data = _read(self.file, self.start + self.position, left if size < 0 else min(size, left))
        self.position += len(data)
        return data


def find_starts(file: IO[bytes]) -> Iterator[int]:
    """Yield the offset of each further file of the first one's format."""
    head, size, start = _read(file, 0, HEAD_BYTES), file.seek(0, io.SEEK_END), 0
    for signature, stated_end in FORMATS:
        if signature.match(head):
            # Skip the length that the first file declares, so that most long videos need not be read.
            while start := _search(file, signature, max(start + 1, stated_end(file, start, size)), size):
                yield start


def _read(file: IO[bytes], at: int, size: int) -> bytes:
    file.seek(at)
    return file.read(size)


def _search(file: IO[bytes], signature: re.Pattern[bytes], start: int, size: int) -> int:
    for at in range(start, size, SCAN_BYTES):
        if found := signature.search(_read(file, at, SCAN_BYTES + HEAD_BYTES)):
            return at + found.start()
    return 0


def _end_of_chunk(file: IO[bytes], start: int, size: int) -> int:
    head = _read(file, start, 8)
    order: Literal["little", "big"] = "little" if head.startswith(b"RIFF") else "big"
    stated = int.from_bytes(head[4:], order)
    return start + stated if stated < UNKNOWN_SIZE and start + stated <= size else start


def _end_of_boxes(file: IO[bytes], start: int, size: int) -> int:
    at = start
    while at < size and (head := _read(file, at, 16))[4:8].isalnum() and (at == start or head[4:8] != b"ftyp"):
        stated = int.from_bytes(head[:4])
        stated = int.from_bytes(head[8:]) if stated == 1 else stated
        if stated < 8:
            return size
        at += stated
    return at


def _end_of_segment(file: IO[bytes], start: int, size: int) -> int:
    head, _id, rest = _read(file, start, 128).partition(b"\x18\x53\x80\x67")
    # Its size is as many bytes long as the first has leading zeros, plus one. A live recording's is all ones.
    width = 9 - int.from_bytes(rest[:1]).bit_length()
    stated = int.from_bytes(rest[:width]) & (2 ** (7 * width) - 1)
    end = start + len(head) + stated
    return end if stated != 2 ** (7 * width) - 1 and end <= size else start


def _end_of_first_pages(file: IO[bytes], start: int, size: int) -> int:
    """Skip the opening pages, of which an Ogg file has one for each of its streams."""
    while OGG.match(page := _read(file, start, 27 + 255)) and len(page) > 26:
        start += 27 + page[26] + sum(page[27:][: page[26]])
    return start


OGG = re.compile(rb"OggS\0\x02\0{8}")
FORMATS: list[tuple[re.Pattern[bytes], Callable[[IO[bytes], int, int], int]]] = [
    (OGG, _end_of_first_pages),
    (re.compile(rb"fLaC[\0\x80]\0\0\x22"), lambda file, start, size: start),
    (re.compile(rb"\x1a\x45\xdf\xa3.{0,40}?(?:webm|matroska)", re.DOTALL), _end_of_segment),
    (re.compile(rb"\0\0\0.ftyp", re.DOTALL), _end_of_boxes),
    (re.compile(rb"RIFF.{4}WAVE", re.DOTALL), _end_of_chunk),
    (re.compile(rb"FORM.{4}AIF[FC]", re.DOTALL), _end_of_chunk),
]
