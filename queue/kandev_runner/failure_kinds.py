"""Whether an agent's failure is a usage limit, a passing fault, or anything else."""

import re
from datetime import UTC, datetime, timedelta, tzinfo

from kandev_runner.failures import Failure
from kandev_runner.reset_times import Reset, read_reset
from kandev_workflow.retries import PASSING_FAULT, RetryableFailure

LIMIT, FAULT, OTHER = "limit", "fault", "other"
# The agents' own words, in lower case and without underscores.
KINDS = {
    **dict.fromkeys(["ratelimit", "ratelimitexceeded", "usagelimitexceeded", "quota"], LIMIT),
    **dict.fromkeys(["overloaded", "servererror", "serveroverloaded", "internalservererror"], FAULT),
    **dict.fromkeys(["billingerror", "invalidrequest", "contextwindowexceeded", "modelnotfound", "noanswer"], OTHER),
}
# These outrank the kind. Codex calls an unpaid bill a usage limit, though no wait mends it. A spend limit caps
# only what is used past the plan's allowance, which comes back.
DECISIVE_WORDS = {
    OTHER: r"quota exceeded\. check your plan|billing details\b.{0,100}platform\.openai\.com|to use codex with your"
    r"|insufficient balance|credit balance",
    LIMIT: r"spend(?:ing)? (?:limit|cap)",
}
# The first that matches decides.
WORDS = {
    OTHER: r"context (?:window|length|limit)|prompt is too long",
    LIMIT: r"(?:usage|rate|session|weekly|daily|monthly|hour|plan)[ _-]?limit|(?:hit|reached) your [^.]{0,40}limit"
    r"|too many requests|quota|resource[ _]exhausted|out of extra usage|\b429\b",
    FAULT: r"overloaded|at capacity|capacity is unavailable|high demand"
    r"|internal server error|bad gateway|service unavailable|gateway time|timed out"
    r"|connection (?:error|reset|refused|closed|lost)|stream disconnected|fetch failed|socket hang up|cannot connect"
    r"|\bECONN|\bETIMEDOUT|(?:^|error\W{1,3}|status\W{1,3}|code\W{1,3}|http )5(?:0[0-4]|29)\b",
}
MOST_CHARACTERS = 4000
# No plan's limit lasts longer, so a later time was misread.
LONGEST_LIMIT = timedelta(days=35)


def classify(failure: Failure, now: datetime, zone: tzinfo = UTC) -> RetryableFailure | None:
    """Return how to retry an agent's failure, or None if a retry will not help.

    The protocol's fields decide first, then the error's text. Never pass it Shell's failure or a tool's output.
    """
    words = failure.words[:MOST_CHARACTERS]
    if failure.needs_key:
        return None
    verdict = _by_words(words, DECISIVE_WORDS) or _by_structure(failure) or _by_words(words, WORDS)
    if verdict != LIMIT:
        return PASSING_FAULT if verdict == FAULT else None
    reset = _reported_reset(failure, now) or read_reset(words, now, zone, is_local=failure.has_local_times)
    if reset and now < reset.at < now + LONGEST_LIMIT:
        return RetryableFailure(is_limit=True, resets_at=reset.at, is_guess=reset.is_guess)
    return RetryableFailure(is_limit=True)


def _by_words(words: str, patterns: dict[str, str]) -> str | None:
    return next((verdict for verdict, pattern in patterns.items() if re.search(pattern, words, re.I)), None)


def _by_structure(failure: Failure) -> str | None:
    # An unidentified agent may still send Claude's `errorKind`.
    kind = failure.kind or (isinstance(failure.data, dict) and failure.data.get("errorKind")) or ""
    if verdict := KINDS.get(str(kind).lower().replace("_", "")):
        return verdict
    status = failure.http_status or failure.code or 0
    return LIMIT if status == 429 else FAULT if status in range(500, 600) else None


def _reported_reset(failure: Failure, now: datetime) -> Reset | None:
    match failure.rate_limit:
        case {"status": "rejected", "resetsAt": int(seconds) | float(seconds)}:
            # A report from an earlier limit says nothing of this one.
            if now.timestamp() < seconds < (now + LONGEST_LIMIT).timestamp():
                return Reset(datetime.fromtimestamp(seconds, UTC))
    return Reset(failure.resets_at) if failure.resets_at else None
