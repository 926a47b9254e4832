"""When a meeting began, from the name that its recorder gave to a file or a folder."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, timezone, tzinfo

# Zoom's "2026-12-01 10.00.00 Weekly" and "GMT20261201-100000_Recording", Teams' "Weekly-20261201_100000-Meeting",
# Meet's "Weekly (2026-12-01 10_00 GMT+1)" and OBS's "2026-12-01 10-00-00".
STAMP = re.compile(
    r"(?P<utc>GMT)?(?<!\d)(?P<year>20\d\d)[-_]?(?P<month>\d\d)[-_]?(?P<day>\d\d)(?:[ _T-]| at )"
    r"(?P<hour>\d\d)[-_.: ]?(?P<minute>\d\d)(?:[-_.: ]?(?P<second>\d\d))?(?!\d)"
    r"(?: ?(?P<half>[AP])M\b)?"
    r"(?: ?(?P<marked>GMT|UTC|Z\b)(?:(?P<sign>[+-])(?P<hours>\d\d?)(?:[_:]?(?P<minutes>\d\d))?)?)?",
    re.ASCII,
)


def moment_in(names: Iterable[str], zone: tzinfo) -> datetime | None:
    """The first that a name holds. One that names no zone is read in `zone`."""
    for match in (match for name in names for match in STAMP.finditer(name)):
        fields = {key: int(match[key] or 0) for key in ("year", "month", "day", "hour", "minute", "second")}
        if match["half"]:
            fields["hour"] = fields["hour"] % 12 + 12 * (match["half"] == "P")
        ahead = timedelta(hours=int(match["hours"] or 0), minutes=int(match["minutes"] or 0))
        try:
            stated = timezone(-ahead if match["sign"] == "-" else ahead) if match["utc"] or match["marked"] else None
            return datetime(**fields, tzinfo=stated or zone).astimezone(UTC)
        except ValueError:
            continue
    return None
