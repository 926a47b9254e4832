"""One file's unified diff, as numbered and highlighted lines."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from django.utils.safestring import mark_safe

if TYPE_CHECKING:
    from pygments.lexer import Lexer

HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")
KINDS = {"+": "added", "-": "removed", " ": "same"}
MAX_LINE_CHARACTERS = 2000
# Some lexers take quadratic time on odd input, so they get a bounded piece at a time.
MAX_HIGHLIGHTED_CHARACTERS = 100_000
PIECE_CHARACTERS = 10_000


@dataclass
class Line:
    kind: str
    # In the old file for a removed line, and in the new file for any other.
    number: int
    text: str
    html: str = ""
    ends_without_break: bool = False


@dataclass
class Hunk:
    heading: str
    lines: list[Line] = field(default_factory=list)


def read_patch(patch: str) -> list[Hunk]:
    hunks: list[Hunk] = []
    in_hunk, old, new = False, 0, 0
    # Not splitlines, which also breaks at characters that git does not count.
    for text in patch.split("\n"):
        if start := HUNK.match(text):
            in_hunk, old, new = True, int(start[1]), int(start[2])
            hunks.append(Hunk(text))
        elif in_hunk and (kind := KINDS.get(text[:1])):
            hunks[-1].lines.append(Line(kind, old if kind == "removed" else new, _shown(text[1:])))
            old, new = old + (kind != "added"), new + (kind != "removed")
        elif in_hunk and text.startswith("\\"):
            hunks[-1].lines[-1].ends_without_break = True
        else:
            # A file that became a link has two headers.
            in_hunk = False
    return hunks


def _shown(text: str) -> str:
    text = text.removesuffix("\r").replace("\r", "␍")
    return text if len(text) <= MAX_LINE_CHARACTERS else text[:MAX_LINE_CHARACTERS] + "…"


def highlighted(patch: str, path: str) -> list[Hunk]:
    hunks, lexer = read_patch(patch), _lexer(PurePosixPath(path).name)
    if lexer and len(patch) <= MAX_HIGHLIGHTED_CHARACTERS:
        for hunk in hunks:
            # Each side apart, since a removed quote would otherwise open a string in the added lines.
            for other_side in {line.kind for line in hunk.lines} - {"same"}:
                side = [line for line in hunk.lines if line.kind in ("same", other_side)]
                for piece in _pieces(side):
                    _highlight(piece, lexer)
    return hunks


def _pieces(lines: list[Line]) -> list[list[Line]]:
    pieces: dict[int, list[Line]] = {}
    size = 0
    for line in lines:
        pieces.setdefault(size // PIECE_CHARACTERS, []).append(line)
        size += len(line.text) + 1
    return list(pieces.values())


def _highlight(lines: list[Line], lexer: "Lexer") -> None:
    from pygments import highlight
    from pygments.formatters import HtmlFormatter

    code = "".join(f"{line.text}\n" for line in lines)
    marked = highlight(code, lexer, HtmlFormatter(nowrap=True)).split("\n")[:-1]
    if len(marked) == len(lines):
        for line, html in zip(lines, marked, strict=True):
            line.html = mark_safe(html)


@lru_cache(maxsize=256)
def _lexer(name: str) -> "Lexer | None":
    from pygments.lexers import find_lexer_class_for_filename

    lexer = find_lexer_class_for_filename(name)
    return lexer(stripnl=False) if lexer else None
