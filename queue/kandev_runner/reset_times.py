"""When a usage limit ends, by the words of its message.

Date libraries do not fit: they reverse "GMT-3" or refuse "(Europe/Lisbon)", and none says when it has guessed.
"""

import contextlib
import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from kandev.core.zones import ABBREVIATIONS, REGIONS, possible_zones

MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
WEEKDAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
SECONDS = {"ms": 0.001, "d": 86_400, "h": 3600, "m": 60, "s": 1}
# A clock time this far back is today's, told late, and not tomorrow's. Up to LATELY back, it may be either.
JUST_PAST, LATELY = timedelta(minutes=15), timedelta(hours=4)

LEAD = r"\b(?:resets?|again|retry|access|until)\s+"
EPOCH = re.compile(r"\|(\d{10})\b")
AMOUNT = r"(\d{1,7}(?:\.\d+)?) ?(ms|d|h|m|s)(?:ays?|ours?|rs?|in(?:ute)?s?|ec(?:ond)?s?)?(?![a-z])"
DELAY = re.compile(LEAD + rf"(?:in|after) ((?:{AMOUNT}(?:,? and |, | )?)+)", re.I)
MONTH = rf"(?:{'|'.join(MONTHS)})[a-z]*\.?"
DAY = (
    rf"(?:(?P<weekday>{'|'.join(WEEKDAYS)}|today|tomorrow)[a-z]*,? )?"
    r"(?:(?P<iso>\d{4}-\d\d-\d\d)[T ]"
    rf"|(?P<date>{MONTH} \d\d?(?:st|nd|rd|th)?|\d\d? {MONTH})(?:,? (?P<year>\d{{4}}))?,? )?"
)
TIME = r"(?P<hour>\d\d?)(?=:\d\d|\s?[ap]\.?m\b)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.\d+)?)?)?"
HALF = r"(?:\s?(?P<half>[ap])\.?m\b\.?)?"
ZONE = (
    r"(?: ?\(?(?P<zone>(?:GMT|UTC) ?[+\u2212-]\d\d?(?::?\d\d)?|[+\u2212-]\d\d(?::?\d\d)?|[a-z]+(?:/[\w+-]+)+"
    rf"|(?-i:[A-Z]{{1,4}}T)|{'|'.join([*ABBREVIATIONS, *REGIONS])})\b)?"
)
CLOCK = re.compile(rf"{LEAD}(?:at |on |after )?{DAY}(?:at )?{TIME}{HALF}{ZONE}", re.I)


class Reset(NamedTuple):
    at: datetime
    # The words leave the zone or the day open.
    is_guess: bool = False


def read_reset(text: str, now: datetime, zone: tzinfo, *, is_local: bool) -> Reset | None:
    """Find the reset, which may be a little in the past.

    A time that names no zone is read in `zone`, the agent's own. That is a guess, unless `is_local` says that
    the agent wrote the time itself.
    """
    # There is no 31 February, and no 25:00.
    with contextlib.suppress(ValueError, OverflowError):
        if found := EPOCH.search(text):
            return Reset(datetime.fromtimestamp(int(found[1]), UTC))
        if found := DELAY.search(text):
            amounts = re.findall(AMOUNT, found[1].lower())
            return Reset(now + timedelta(seconds=sum(float(number) * SECONDS[unit] for number, unit in amounts)))
        if found := CLOCK.search(text):
            zones = possible_zones(found["zone"]) if found["zone"] else [zone]
            moments = [moment for each in zones for moment in _moments(found, now, each) if moment > now - LATELY]
            if at := min((moment for moment in moments if moment > now - JUST_PAST), default=None):
                knows_zone = len(zones) == 1 if found["zone"] else is_local
                return Reset(at, is_guess=not knows_zone or min(moments) < at)
    return None


def _moments(found: re.Match[str], now: datetime, zone: tzinfo) -> list[datetime]:
    hour = int(found["hour"])
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"].lower() == "p")
    clock = time(hour, int(found["minute"] or 0), int(found["second"] or 0))
    return [datetime.combine(day, clock, zone).astimezone(UTC) for day in _days(found, now.astimezone(zone).date())]


def _days(found: re.Match[str], today: date) -> list[date]:
    """List the days near today that the words can mean."""
    if found["iso"]:
        return [date.fromisoformat(found["iso"])]
    if words := (found["date"] or "").lower():
        month = next(number for number, name in enumerate(MONTHS, 1) if name in words)
        years = [int(found["year"])] if found["year"] else [today.year, today.year + 1]
        return [date(year, month, int(re.sub(r"\D", "", words))) for year in years]
    name = (found["weekday"] or "").lower()
    if name in WEEKDAYS:
        distances = [ahead for ahead in range(-1, 8) if (today.weekday() + ahead) % 7 == WEEKDAYS.index(name)]
    else:
        distances = {"today": [0], "tomorrow": [1]}.get(name, [-1, 0, 1])
    return [today + timedelta(days=ahead) for ahead in distances]
