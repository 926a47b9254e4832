"""When a usage limit ends, by the words of its message."""

import contextlib
import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo

from kandev.core.zones import find_zone

MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
SECONDS = {"ms": 0.001, "d": 86_400, "h": 3600, "m": 60, "s": 1}
# A clock time this far back is today's, told late, and not tomorrow's.
JUST_PAST = timedelta(minutes=15)

LEAD = r"\b(?:resets?|again|retry|access|until)\s+"
EPOCH = re.compile(r"\|(\d{10})\b")
STAMP = re.compile(
    LEAD + r"(?:at |on )?(\d{4}-\d\d-\d\d)(?:T| at | )(\d\d:\d\d(?::\d\d)?)(?:\.\d+)? ?(Z|UTC|[+-]\d\d:\d\d)?", re.I
)
AMOUNT = r"(\d{1,7}(?:\.\d+)?) ?(ms|d|h|m|s)(?:ays?|ours?|rs?|in(?:ute)?s?|ec(?:ond)?s?)?(?![a-z])"
DELAY = re.compile(LEAD + rf"(?:in|after) ((?:{AMOUNT}(?:,? and |, | )?)+)", re.I)
CLOCK = re.compile(
    LEAD
    + rf"(?:at |on )?(?:(?P<month>{'|'.join(MONTHS)})[a-z]* (?P<day>\d\d?)(?:st|nd|rd|th)?"
    + r"(?:, (?P<year>\d{4}))?,? (?:at )?)?"
    + r"(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::\d\d)?)?\s?(?P<half>[ap]m\b)?(?: \((?P<zone>[\w/+-]+)\)| (?P<utc>UTC))?",
    re.I,
)


def reset_in(text: str, now: datetime, zone: tzinfo = UTC) -> datetime | None:
    """`zone` is the agent's own, for a time that names none. The answer may be a little in the past."""
    # There is no 31 February, and no 25:00.
    with contextlib.suppress(ValueError, OverflowError):
        if found := EPOCH.search(text):
            return datetime.fromtimestamp(int(found[1]), UTC)
        if found := STAMP.search(text):
            moment = datetime.fromisoformat(f"{found[1]}T{found[2]}{(found[3] or '').upper().replace('UTC', 'Z')}")
            return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC)
        if found := DELAY.search(text):
            amounts = re.findall(AMOUNT, found[1].lower())
            return now + timedelta(seconds=sum(float(number) * SECONDS[unit] for number, unit in amounts))
        if found := next((each for each in CLOCK.finditer(text) if each["minute"] or each["half"]), None):
            return _by_the_clock(found, now, zone)
    return None


def _by_the_clock(found: re.Match[str], now: datetime, zone: tzinfo) -> datetime | None:
    if named := found["zone"] or found["utc"]:
        if not (name := find_zone(named)):
            return None
        zone = ZoneInfo(name)
    hour = int(found["hour"])
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"].lower() == "pm")
    today = now.astimezone(zone).date()
    if found["month"]:
        years = [int(found["year"])] if found["year"] else [today.year, today.year + 1]
        days = (date(year, MONTHS.index(found["month"].lower()) + 1, int(found["day"])) for year in years)
    else:
        days = (today + timedelta(days=ahead) for ahead in (-1, 0, 1))
    moments = (datetime.combine(day, time(hour, int(found["minute"] or 0)), zone).astimezone(UTC) for day in days)
    return next((moment for moment in moments if moment > now - JUST_PAST), None)
