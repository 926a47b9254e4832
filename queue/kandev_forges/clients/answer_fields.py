"""What the clients share in reading an answer."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from kandev_forges.clients.interface import Check, Comment

PASSED = {"success", "neutral", "skipped", "warning", "manual"}
FAILED = {"failure", "failed", "error", "timed_out", "cancelled", "canceled", "action_required", "startup_failure"}
WORST_FIRST = ("failed", "pending", "passed")
LONGEST_SUMMARY = 4000
LONGEST_LOG = 12_000
CUT = "\n[cut short]"
# Colours and other escapes, GitLab's section marks, and the time that starts each line of an Actions log.
LOG_NOISE = re.compile(
    r"\x1b\[[0-9;?]*[ -/]*[@-~]|section_(?:start|end):\d+:\S{1,200}\r"
    r"|^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z (?:\d\d[OE][ +])?|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]",
    re.MULTILINE,
)


def seconds(moment: str | None) -> float:
    return datetime.fromisoformat(moment).timestamp() if moment else 0


def web_address(url: str | None) -> str:
    """Return an address that a page may link to, or nothing."""
    return url if url and url.startswith(("https://", "http://")) else ""


def cut_short(text: str, longest: int) -> str:
    """Return at most so many characters, which end in a mark if there were more."""
    return text if len(text) <= longest else text[: longest - len(CUT)] + CUT


def place(path: str | None, line: Any) -> str:
    return f"{path}:{line}" if path and line else path or ""


def check(key: str, name: str, word: str | None, text: str | None, url: str | None, job: str = "") -> Check:
    result = "passed" if word in PASSED else "failed" if word in FAILED else "pending"
    return Check(key, name, result, cut_short(text or "", LONGEST_SUMMARY), web_address(url), job)


def with_whole(whole: Check, parts: list[Check]) -> list[Check]:
    """Add a run to its jobs if they do not show its result, as when it is queued or could not start."""
    is_shown = whole.result == "passed" or any(part.result == whole.result for part in parts)
    return parts if is_shown else [*parts, whole]


def worst_first(checks: Iterable[Check]) -> list[Check]:
    return sorted(checks, key=lambda each: WORST_FIRST.index(each.result))


def oldest_first(comments: Iterable[Comment]) -> list[Comment]:
    return sorted(comments, key=lambda each: each.at)


def plain_end(log: str) -> str:
    """Return the end of a log as a terminal would leave it, without what Actions prints after the last error."""
    lines = [line.rstrip("\r").rpartition("\r")[2] for line in LOG_NOISE.sub("", log).split("\n")]
    last_error = max((number for number, line in enumerate(lines, 1) if line.startswith("##[error]")), default=None)
    return "\n".join(lines[:last_error]).strip()[-LONGEST_LOG:]
