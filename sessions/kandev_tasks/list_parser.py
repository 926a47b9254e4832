"""Reads tasks from pasted lines, or from a Markdown checklist."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from django.utils.text import Truncator
from django.utils.translation import gettext as _

from kandev.core.errors import Invalid

# That of an issue or a pull request.
ADDRESS = re.compile(r"https?://\S+/(?:issues|work_items|pulls?|merge_requests)/\d+(?:[/?#]\S*)?", re.IGNORECASE)
MOST_TASKS = 100
LONGEST_TITLE = 200
# A bullet or a number, a box, or both. Word processors paste their own bullets, and Chinese puts no space after one.
MARK = re.compile(
    r"(?:(?:[-*+\u2013]|\d{1,3}[.)])(?:\s+|$)|(?:[•◦▪●·]|\d{1,3}、)\s*)?(?P<box>\[[ xX]?\](?!\()|[☐☑✅])?\s*"
)
TICKED = ("[x]", "[X]", "☑", "✅")
HEADING_OR_RULE = re.compile(r"#{1,6}\s.*|[-*_=\s]+")
LINK = re.compile(r"\[.*\]\((\S+)\)|<(\S+)>|(\S+)")
FENCES = ("```", "~~~")


@dataclass(frozen=True)
class Item:
    title: str
    description: str = ""
    # The issue or pull request that the line names, if it is nothing but its address or a link to it.
    address: str = ""


def read_list(text: str) -> list[Item]:
    """Parse a task from each line, described by what is indented under it. Skip headings and ticked lines."""
    blocks = list(_blocks(text))
    has_marks = any(MARK.sub("", line, count=1) != line for line, _under in blocks)
    items = []
    for line, under in blocks:
        mark = MARK.match(line)
        title = line[mark.end() :] if mark else line
        introduces = has_marks and title == line and line.endswith((":", "\uff1a")) and not under
        if not title or introduces or HEADING_OR_RULE.fullmatch(line) or (mark and mark["box"] in TICKED):
            continue
        if (link := LINK.fullmatch(title)) and ADDRESS.fullmatch(address := link[link.lastindex or 0]):
            items.append(Item(address[:LONGEST_TITLE], under, address))
            continue
        whole = title if len(title) > LONGEST_TITLE else ""
        items.append(Item(Truncator(title).chars(LONGEST_TITLE)[:LONGEST_TITLE], f"{whole}\n\n{under}".strip()))
    if not items:
        raise Invalid(_("The list has no task. Headings and ticked lines are left out."))
    if len(items) > MOST_TASKS:
        raise Invalid(_("A list may have at most %d tasks.") % MOST_TASKS)
    return items


def _blocks(text: str) -> Iterator[tuple[str, str]]:
    """Yield each line at the margin, with what is indented or fenced under it."""
    line, under, margin, fenced = "", list[str](), None, False
    for raw in text.removeprefix("\ufeff").splitlines():
        bare = raw.strip()
        indent = len(raw[: len(raw) - len(raw.lstrip())].expandtabs(4))
        is_fence = bare.startswith(FENCES)
        # A fence around the whole list, as from a chat's answer, is not part of it.
        if is_fence and (not line or (not fenced and text.lstrip().startswith(FENCES) and indent == 0)):
            continue
        fenced ^= is_fence
        # One space is no indent: numbers are often lined up on their dots.
        if not bare or fenced or is_fence or (margin is not None and indent > margin + 1):
            under.append(raw)
            continue
        if line:
            yield line, textwrap.dedent("\n".join(under)).strip()
        line, under = bare, []
        # A list may be indented under its heading.
        margin = None if HEADING_OR_RULE.fullmatch(bare) else indent
    if line:
        yield line, textwrap.dedent("\n".join(under)).strip()
