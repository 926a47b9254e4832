"""A transcript as numbered lines that fit a model's context, and the model's answer as points."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from kandev_minutes.models import MAX_ITEM_CHARS
from kandev_minutes.questions import KEYS, POINTS, Malformed, lists_in
from kandev_sessions.passages import passages
from kandev_sessions.titles import label
from kandev_sessions.transcripts import Transcript

# Bytes of UTF-8 for each token, on the safe side: English takes about four, and a Chinese character is three.
BYTES_A_TOKEN = 3
# The rest of the context is for the instruction and the answer.
SHARE_OF_CONTEXT = 0.5
LONGEST_LINE_CHARS = 600


@dataclass(frozen=True)
class Line:
    moment: float | None
    text: str


@dataclass(frozen=True)
class Point(Line):
    kind: str
    # Earlier points that it reverses, changes or says again.
    replaces: tuple[Line, ...] = ()


AnyLine = TypeVar("AnyLine", bound=Line)


def lines_of(transcript: Transcript) -> Iterator[Line]:
    for block in transcript.blocks:
        for passage in passages(transcript.session, block):
            text = " ".join(passage.text.split())
            for first in range(0, len(text), LONGEST_LINE_CHARS):
                yield Line(passage.start, f"{block.speaker.display_name}: {text[first : first + LONGEST_LINE_CHARS]}")


def room_in(context_tokens: int) -> int:
    """Say how many bytes of lines one question may have."""
    return round(context_tokens * SHARE_OF_CONTEXT * BYTES_A_TOKEN)


def size_of(lines: Iterable[Line]) -> int:
    return sum(len(f"[1000] {line.text}\n".encode()) for line in lines)


def in_parts(lines: Iterable[AnyLine], room: int) -> list[list[AnyLine]]:
    parts: list[list[AnyLine]] = []
    left = 0
    for line in lines:
        size = size_of([line])
        if size > left:
            parts.append([])
            left = room
        parts[-1].append(line)
        left -= size
    return parts


def numbered(lines: Sequence[Line]) -> str:
    return "\n".join(f"[{number}] {line.text}" for number, line in enumerate(lines, 1))


def number_in(value: Any) -> int:
    """Read a line's number, or 0 if it is none."""
    return int(match[1]) if (match := re.fullmatch(r"\[?([0-9]{1,9})]?", str(value))) else 0


def points_in(answer: str, lines: Sequence[Line]) -> list[Point]:
    """Read every entry, or raise Malformed. A point that names no line of these keeps no moment."""
    lists = lists_in(answer, POINTS)
    return [point for key, kind in KEYS.items() for entry in lists[key] for point in _points(kind, entry, lines)]


def _points(kind: str, entry: Any, lines: Sequence[Line]) -> list[Point]:
    text, line = (entry.get("text"), entry.get("line")) if isinstance(entry, dict) else (entry, None)
    if not isinstance(text, str):
        raise Malformed
    moment = lines[number - 1].moment if 1 <= (number := number_in(line)) <= len(lines) else None
    return [Point(moment, piece, kind) for piece in textwrap.wrap(label(text, len(text)), MAX_ITEM_CHARS)]
