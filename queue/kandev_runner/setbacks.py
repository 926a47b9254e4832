"""Whether an agent's failure is a usage limit, a passing fault, or anything else."""

import re
from datetime import UTC, datetime, timedelta, tzinfo

from kandev_runner.failures import Failure
from kandev_runner.reset_times import reset_in
from kandev_workflow.going_on import PASSING_FAULT, Setback

LIMIT, FAULT, OTHER = "limit", "fault", "other"
# The agents' own words, in lower case and without underscores.
KINDS = {
    **dict.fromkeys(["ratelimit", "ratelimitexceeded", "usagelimitexceeded", "quota"], LIMIT),
    **dict.fromkeys(["overloaded", "servererror", "serveroverloaded", "internalservererror"], FAULT),
    **dict.fromkeys(["billingerror", "invalidrequest", "contextwindowexceeded", "modelnotfound", "noanswer"], OTHER),
}
# The first that matches decides.
WORDS = {
    OTHER: r"context (?:window|length|limit)|prompt is too long|credit balance",
    LIMIT: r"(?:usage|rate|session|weekly|daily|monthly|hour|plan)[ _-]?limit|(?:hit|reached) your [\w -]{0,20}limit"
    r"|too many requests|quota|resource[ _]exhausted|out of extra usage|\b429\b",
    FAULT: r"overloaded|high demand|internal server error|bad gateway|service unavailable|gateway time|timed out"
    r"|connection (?:error|reset|refused|closed|lost)|stream disconnected|fetch failed|socket hang up|cannot connect"
    r"|\bECONN|\bETIMEDOUT|(?:^|error\W{1,3}|status\W{1,3}|code\W{1,3}|http )5(?:0[0-4]|29)\b",
}
MOST_CHARACTERS = 4000
# No plan's limit lasts longer, so a later time was misread.
LONGEST_LIMIT = timedelta(days=35)


def classify(failure: Failure, now: datetime, zone: tzinfo = UTC) -> Setback | None:
    """By what the protocol says, and then by the error's text. Never pass it Shell's failure or a tool's output."""
    words = failure.words[:MOST_CHARACTERS]
    verdict = _by_structure(failure) or next((key for key in WORDS if re.search(WORDS[key], words, re.I)), OTHER)
    if verdict != LIMIT:
        return PASSING_FAULT if verdict == FAULT else None
    reset = _reported_reset(failure, now) or reset_in(words, now, zone)
    return Setback(is_limit=True, resets_at=reset if reset and now < reset < now + LONGEST_LIMIT else None)


def _by_structure(failure: Failure) -> str | None:
    if failure.needs_key:
        return OTHER
    # An agent that does not say who it is may still speak as Claude does.
    kind = failure.kind or (isinstance(failure.data, dict) and failure.data.get("errorKind")) or ""
    if verdict := KINDS.get(str(kind).lower().replace("_", "")):
        return verdict
    status = failure.http_status or failure.code or 0
    return LIMIT if status == 429 else FAULT if status in range(500, 600) else None


def _reported_reset(failure: Failure, now: datetime) -> datetime | None:
    match failure.rate_limit:
        case {"status": "rejected", "resetsAt": int(seconds) | float(seconds)}:
            # A report from an earlier limit says nothing of this one.
            if now.timestamp() < seconds < (now + LONGEST_LIMIT).timestamp():
                return datetime.fromtimestamp(seconds, UTC)
    return None
