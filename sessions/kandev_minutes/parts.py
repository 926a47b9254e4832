"""A transcript as numbered lines that fit a model's context, and the model's answer as points."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from kandev_minutes.models import MAX_ITEM_CHARS, Item
from kandev_sessions.naming import label
from kandev_sessions.passages import passages
from kandev_sessions.transcripts import Transcript

# Of UTF-8, on the safe side: English takes about four, and a Chinese character is three.
BYTES_A_TOKEN = 3
# The rest is for the instruction and the answer.
SHARE_OF_CONTEXT = 0.5
LONGEST_LINE_CHARS = 600
KEYS = {"summary": Item.Kind.SUMMARY, "decisions": Item.Kind.DECISION, "action_items": Item.Kind.ACTION}


@dataclass(frozen=True)
class Line:
    moment: float | None
    text: str


@dataclass(frozen=True)
class Point(Line):
    kind: str


def lines_of(transcript: Transcript) -> Iterator[Line]:
    for block in transcript.blocks:
        for passage in passages(transcript.session, block):
            text = " ".join(passage.text.split())
            for first in range(0, len(text), LONGEST_LINE_CHARS):
                yield Line(passage.start, f"{block.speaker.display_name}: {text[first : first + LONGEST_LINE_CHARS]}")


def in_parts(lines: Iterable[Line], context_tokens: int) -> list[list[Line]]:
    parts: list[list[Line]] = []
    room = 0.0
    for line in lines:
        size = len(f"[1000] {line.text}\n".encode())
        if size > room:
            parts.append([])
            room = context_tokens * SHARE_OF_CONTEXT * BYTES_A_TOKEN
        parts[-1].append(line)
        room -= size
    return parts


def numbered(lines: Sequence[Line]) -> str:
    return "\n".join(f"[{number}] {line.text}" for number, line in enumerate(lines, 1))


def points_in(answer: str, lines: Sequence[Line]) -> list[Point] | None:
    """None if it is not the object that was asked for. A point that names no line of these keeps no moment."""
    # Models put their thoughts before the object, and a code fence around it.
    text = answer.rpartition("</think>")[2]
    try:
        found, _end = json.JSONDecoder(strict=False).raw_decode(text, text.index("{"))
    except (ValueError, RecursionError):
        return None
    if not KEYS.keys() & found.keys():
        return None
    listed = ((kind, found.get(key)) for key, kind in KEYS.items())
    entries = ((kind, entry) for kind, some in listed for entry in (some if isinstance(some, list) else [some]))
    return [point for kind, entry in entries if (point := _point(kind, entry, lines))]


def _point(kind: str, entry: Any, lines: Sequence[Line]) -> Point | None:
    text, line = (entry.get("text"), entry.get("line")) if isinstance(entry, dict) else (entry, None)
    if not isinstance(text, str) or not (text := label(text, MAX_ITEM_CHARS)):
        return None
    number = int(match[1]) if (match := re.fullmatch(r"\[?([0-9]{1,9})]?", str(line))) else 0
    return Point(lines[number - 1].moment if 1 <= number <= len(lines) else None, text, kind)
