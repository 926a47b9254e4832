"""The markup of WebVTT and SRT, and what SRT borrows from HTML and from SubStation Alpha.

Subtitle libraries drop whatever stands between < and >, and so lose words such as List<String>.
"""

import html
import re

from kandev_sessions.titles import HIDDEN, one_line

VOICE = re.compile(r"<v(?:\.[^ <>]*)?( [^<>]*)>")
STYLES = "[biusc]|em|strong|strike|del|ins|mark|sub|sup|small|big|tt"
HIGHLIGHT = re.compile(rf"(.*)</(?:{STYLES}|font|span)>", re.IGNORECASE)
HIDDEN_PARTS = (
    # How a word is read, shown above it. The last end tag of a ruby may be left out.
    r"<(?:rt|rp)(?:\.[^ <>]*)?>[^<>]*",
    # A drawing's outline.
    r"\{[^{}]{0,200}\\p[1-9][^{}]{0,200}\}[^{}]*",
)
TAGS = (
    rf"</?(?:{STYLES}|v|ruby|rt|rp)(?:\.[^ <>]*)?>",
    r"</?(?:font|lang|span)\b[^<>]*>",
    r"<\d[\d:.]*>",
    r"\{\\[^{}]*\}|\{/?[bius]\}|\{[ycfs]:[^ {}]*\}",
)
MARKUP = re.compile("|".join((*HIDDEN_PARTS, *TAGS)), re.IGNORECASE)
# With their semicolon only. Browsers would also read "&copy" in an address.
ENTITY = re.compile(r"&#?\w{1,32};")
# Marks of direction, and a hint where to break a line.
INVISIBLE = re.compile("[\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069]")
# A Windows path keeps its backslashes, and so does a \n that stands alone.
ESCAPE = re.compile(r"(?P<path>(?:\b[A-Za-z]:|\\)\\[^\s\\]+\\\S*)|(?P<space>\\h)|\\N|(?<=\S)\\n(?=\S)|<(?i:br) ?/?>")


def shown_lines(payload: list[str]) -> list[str]:
    """Split a cue's lines where their markup breaks them."""
    text = ESCAPE.sub(lambda found: found["path"] or (" " if found["space"] else "\n"), "\n".join(payload))
    return [line.strip(" ") for line in text.split("\n")]


def without_markup(text: str) -> str:
    words = ENTITY.sub(lambda entity: html.unescape(entity[0]), MARKUP.sub("", text))
    return one_line(HIDDEN.sub(" ", INVISIBLE.sub("", words)))
