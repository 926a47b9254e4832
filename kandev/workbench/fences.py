"""A prompt's fenced code. The rest of a prompt is shown as it was typed, and not as Markdown."""

import re
from dataclasses import dataclass

OPENING = re.compile(r"(`{3,}) ?[\w+#.-]{0,30}")


@dataclass(frozen=True)
class Part:
    text: str
    is_code: bool


def split_at_fences(text: str) -> list[Part]:
    """Split a text into its words and its code blocks. A fence that is never closed stays words."""
    lines, parts = text.split("\n"), []
    start, opened, fence = 0, 0, ""
    for number, line in enumerate(map(str.rstrip, lines)):
        if not fence and (opening := OPENING.fullmatch(line)):
            opened, fence = number, opening[1]
        elif fence and line.startswith(fence) and not line.strip("`"):
            parts += [_words(lines[start:opened]), Part("\n".join(lines[opened + 1 : number]), is_code=True)]
            start, fence = number + 1, ""
    return [part for part in (*parts, _words(lines[start:])) if part.text or part.is_code]


def _words(lines: list[str]) -> Part:
    return Part("\n".join(lines).strip("\n"), is_code=False)
