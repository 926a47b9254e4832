"""When a cron line runs."""

import re
from datetime import UTC, datetime
from itertools import islice
from zoneinfo import ZoneInfo

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from kandev.core.errors import Invalid

SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
WEEKDAYS = {name: str(number) for number, name in enumerate(["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"])}
WEEKDAY_RANGE = re.compile(r"([0-7]|[A-Z]{3})-([0-7]|[A-Z]{3})(?:/([1-9][0-9]?))?")
# By cronsim's own messages.
FAULTS = {
    "Bad minute": gettext_lazy("The cron line's first field, the minute, is wrong. It takes 0 to 59."),
    "Bad hour": gettext_lazy("The cron line's second field, the hour, is wrong. It takes 0 to 23."),
    "Bad day-of-month": gettext_lazy(
        "The cron line's third field, the day, is wrong. It takes a day that the month has."
    ),
    "Bad month": gettext_lazy("The cron line's fourth field, the month, is wrong. It takes 1 to 12, or JAN to DEC."),
    "Bad day-of-week": gettext_lazy(
        "The cron line's fifth field, the weekday, is wrong. It takes 0 to 7, or SUN to SAT."
    ),
}


def clean_cron(text: str) -> str:
    from cronsim import CronSimError

    # A line that was copied from YAML or a shell has its quotes.
    cron = " ".join(text.strip().strip("\"'`").split())
    # cronsim would take a sixth field for seconds.
    if cron.lower() not in SHORTHANDS and len(cron.split()) != 5:
        raise Invalid(_("A cron line has five fields: minute, hour, day, month and weekday, as in “0 2 * * MON-FRI”."))
    try:
        runs = next_runs(cron, "UTC", datetime.now(UTC), 1)
    except CronSimError as error:
        raise Invalid(FAULTS[str(error)]) from None
    if not runs:
        raise Invalid(_("This cron line names a day that never comes."))
    return cron


def next_runs(cron: str, zone: str, after: datetime, count: int) -> list[datetime]:
    """List the next runs in UTC. A time that the clocks skip runs after the jump, and a repeated one runs once."""
    from cronsim import CronSim

    *fields, weekdays = SHORTHANDS.get(cron.lower(), cron).upper().split()
    line = " ".join([*fields, ",".join(map(_unwrapped, weekdays.split(",")))])
    local = CronSim(line, after.astimezone(ZoneInfo(zone)))
    # During a repeated hour, cronsim answers with that hour's first pass, which is over.
    return list(islice((run for each in local if (run := each.astimezone(UTC)) > after), count))


def _unwrapped(term: str) -> str:
    """List the days of a range that runs past the week's end, such as SAT-SUN, which cronsim would refuse."""
    if match := WEEKDAY_RANGE.fullmatch(term):
        first, last = (WEEKDAYS.get(day, day) for day in match.group(1, 2))
        if (first + last).isdigit() and first > last:
            return ",".join(str(day % 7) for day in range(int(first), int(last) + 8, int(match[3] or 1)))
    return term
