"""One file's unified diff, as numbered and highlighted lines."""

import re
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import accumulate, groupby, zip_longest
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from django.utils.html import escape
from django.utils.safestring import mark_safe

if TYPE_CHECKING:
    from pygments.lexer import Lexer

HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")
KINDS = {"+": "added", "-": "removed", " ": "same"}
MAX_LINE_CHARACTERS = 2000
# Some lexers take quadratic time on odd input, so they get a bounded piece at a time.
MAX_HIGHLIGHTED_CHARACTERS = 100_000
PIECE_CHARACTERS = 10_000
WORD = re.compile(r"\w+|\s+|.")
# Comparing words takes quadratic time too.
MAX_COMPARED_WORDS = 200
MARKUP = re.compile(r"<[^>]*>|&[^;]*;|.", re.DOTALL)


@dataclass
class Line:
    kind: str
    # In the old file for a removed line, and in the new file for any other.
    number: int
    text: str
    html: str = ""
    ends_without_break: bool = False
    # For an unchanged line, its number in the old file.
    old_number: int = 0


@dataclass
class Hunk:
    heading: str
    lines: list[Line] = field(default_factory=list)

    @property
    def runs(self) -> list[list[Line]]:
        """Group the lines into alternating runs of unchanged and changed ones."""
        return [list(run) for _same, run in groupby(self.lines, lambda line: line.kind == "same")]


def read_patch(patch: str) -> list[Hunk]:
    hunks: list[Hunk] = []
    in_hunk, old, new = False, 0, 0
    # Not splitlines, which also breaks at characters that git does not count.
    for text in patch.split("\n"):
        if start := HUNK.match(text):
            in_hunk, old, new = True, int(start[1]), int(start[2])
            hunks.append(Hunk(text))
        elif in_hunk and (kind := KINDS.get(text[:1])):
            hunks[-1].lines.append(Line(kind, old if kind == "removed" else new, _shown(text[1:]), old_number=old))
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


def highlighted_file(texts: list[str], path: str) -> list[Line]:
    """Number and highlight a file's lines. A long file is highlighted only at its start."""
    lines = [Line("same", number, _shown(text)) for number, text in enumerate(texts, 1)]
    lexer, start, size, room = _lexer(PurePosixPath(path).name), 0, 0, MAX_HIGHLIGHTED_CHARACTERS
    for line, following in zip_longest(lines, lines[1:]):
        size += len(line.text) + 1
        # Where a definition begins, a cut is least likely to fall inside a string or a comment.
        at_rest = size > PIECE_CHARACTERS / 2 and not line.text and following and following.text[:1].strip()
        if lexer and room > 0 and (at_rest or following is None or size > 2 * PIECE_CHARACTERS):
            _highlight(lines[start : line.number], lexer)
            start, size, room = line.number, 0, room - size
    return lines


def with_changed_words(hunks: list[Hunk]) -> list[Hunk]:
    """Mark the words that differ between each removed line and the added line that takes its place."""
    room = MAX_HIGHLIGHTED_CHARACTERS
    for run in (run for hunk in hunks for run in hunk.runs):
        sides = ([line for line in run if line.kind == kind] for kind in ("removed", "added"))
        for old, new in zip(*sides, strict=False):
            room -= len(old.text) + len(new.text)
            if room < 0:
                return hunks
            _compare(old, new)
    return hunks


def _compare(old: Line, new: Line) -> None:
    words = [WORD.findall(line.text) for line in (old, new)]
    if max(map(len, words)) > MAX_COMPARED_WORDS:
        return
    matcher = SequenceMatcher(None, words[0], words[1], autojunk=False)
    # In lines that have little in common, the marks would say nothing.
    if matcher.ratio() < 0.5:
        return
    edits = [edit for edit in matcher.get_opcodes() if edit[0] != "equal"]
    for line, own, spans in [(old, words[0], [e[1:3] for e in edits]), (new, words[1], [e[3:] for e in edits])]:
        starts = [0, *accumulate(map(len, own))]
        _mark(line, {place for first, last in spans for place in range(starts[first], starts[last])})


def _mark(line: Line, places: set[int]) -> None:
    pieces, place = [], 0
    for piece in MARKUP.findall(line.html or escape(line.text)):
        is_text = not piece.startswith("<")
        pieces.append(f"<mark>{piece}</mark>" if is_text and place in places else piece)
        place += is_text
    line.html = mark_safe("".join(pieces).replace("</mark><mark>", ""))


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
