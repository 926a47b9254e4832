"""When a meeting began, from the name that its recorder gave to a file or a folder, or from a transcript's heading."""

import contextlib
import re
from collections.abc import Iterable
from datetime import UTC, datetime, tzinfo

from kandev.core.zones import ABBREVIATIONS, REGIONS, possible_zones

# A slash or a colon in a title becomes any of these in a file's name.
GAP = r"[-_.:/ \uff0f\uff1a\ua789]?"
DATES = (
    rf"(?P<year>20\d\d)(?:{GAP}|\u5e74)(?P<month>\d\d)(?:{GAP}|\u6708)(?P<day>\d\d)\u65e5?",
    # An iPhone's screen recording. Elsewhere, 01-12-2026 could be either of two days.
    r"(?<=ScreenRecording_)(?P<month>\d\d)-(?P<day>\d\d)-(?P<year>20\d\d)",
    # Samsung's phones and hand-held recorders.
    r"(?P<year>[1-3]\d)(?P<month>\d\d)(?P<day>\d\d)(?=[-_]\d{4})",
)
# macOS and WhatsApp put a word between the two, in the user's language.
BETWEEN = r"(?:[ _T-]|,? [^\W\d]{1,3}(?: las?)? |, | - |(?=\d{6}(?!\d)))"
TIME = (
    rf"(?P<hour>\d\d|\d(?=[.:_]\d\d))(?:{GAP}|[\u70b9\u65f6])(?P<minute>\d\d)\u5206?"
    rf"(?:{GAP}(?P<second>\d\d)(?:\.?\d{{3}})?)?(?!\d)"
    r"(?:\s?(?P<half>[AaPp])\.?[Mm](?![A-Za-z]))?"
)
ZONE = (
    r"(?:[ _]?\(?(?P<zone>(?:GMT|UTC)(?:[+\u2212-]\d\d?(?:[_:]?[0-5]\d)?(?!\d))?(?![A-Za-z])"
    r"|(?<=\d)Z\b|[+-](?:0\d|1[0-4])[_:]?(?:00|30|45)(?!\d)"
    # In a title, such letters are followed by more of it.
    rf"|(?:{'|'.join([*ABBREVIATIONS, *REGIONS])})(?= ?[-\u2013_.()]|$)))?"
)
STAMPS = [rf"(?P<utc>GMT|PXL_)?(?<!\d){date}(?P<between>{BETWEEN}){TIME}{ZONE}" for date in DATES]
# Webex writes UTC, without naming the zone.
WEBEX = re.compile(r"-20\d{6} \d{4}-\d(?!\d)")
ZOOM_FOLDER = re.compile(r"\d{4}-\d\d-\d\d \d\d\.\d\d\.\d\d [A-Z]+")
# Teams writes one of these below a transcript's title, in UTC.
TEAMS_DATES = ("%B %d, %Y, %I:%M%p", "%d %B %Y, %I:%M%p")


def moment_in(names: Iterable[str], zone: tzinfo) -> datetime | None:
    """Return the first date and time in a name. One that names no zone is read in `zone`."""
    for match in (match for name in names for stamp in STAMPS for match in re.finditer(stamp, name)):
        fields = {key: int(match[key] or 0) for key in ("year", "month", "day", "hour", "minute", "second")}
        fields["year"] = 2000 + fields["year"] % 100
        if _is_only_a_number(match, fields["year"]):
            continue
        if match["half"]:
            fields["hour"] = fields["hour"] % 12 + 12 * (match["half"] in "Pp")
        with contextlib.suppress(ValueError):
            local = datetime(**fields, tzinfo=zone)
            return local.replace(tzinfo=_zone_of(match, local)).astimezone(UTC)
    return None


def _is_only_a_number(match: re.Match[str], year: int) -> bool:
    """Check whether four bare digits after a date belong to the title, as in "2026-12-01 - 2027 roadmap"."""
    digits = re.match(r"(\d{4})(?!\d)( [^\W\d]|-\d\d)?", match.string[match.start("hour") :])
    if not digits or match["utc"] or match["zone"] or match["half"]:
        return False
    # A recorder joins such a time to its date with one character.
    return len(match["between"]) > 1 or (bool(digits[2]) and abs(int(digits[1]) - year) <= 10)


def _zone_of(match: re.Match[str], local: datetime) -> tzinfo | None:
    if match["utc"] or WEBEX.match(match.string, max(0, match.start() - 1)):
        return UTC
    label = match["zone"] or ""
    # After Zoom's time comes the meeting's title. After a minus comes a file's number, unless the form is ISO's.
    if ZOOM_FOLDER.fullmatch(match[0]) or (label.startswith("-") and not re.search(r"\dT\d|\.\d{3}-", match[0])):
        return local.tzinfo
    meanings = possible_zones(label)
    # CST and IST each stand for several zones, and the importer's own is the likeliest.
    own = [each for each in meanings if local.replace(tzinfo=each) == local]
    return next(iter(own + meanings), local.tzinfo)


def moment_in_heading(lines: list[str]) -> datetime | None:
    """Find the start in a transcript's first lines, where it is given with a zone or as Teams gives it."""
    for line in lines:
        for form in TEAMS_DATES:
            with contextlib.suppress(ValueError):
                moment = datetime.strptime(line, form).replace(tzinfo=UTC)
                return moment if 2000 <= moment.year < 2100 else None
    return moment_in([line for line in lines if (found := re.search(STAMPS[0], line)) and found["zone"]], UTC)
