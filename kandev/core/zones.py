import re
from datetime import timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from django.utils.translation import gettext as _

from kandev.core.errors import Invalid

# Hours east of UTC, the commonest meaning first. The zone database has no such index.
ABBREVIATIONS: dict[str, tuple[float, ...]] = {
    "Z": (0,), "UTC": (0,), "GMT": (0,), "WET": (0,), "WEST": (1,), "BST": (1,), "CET": (1,), "CEST": (2,), "MEZ": (1,),
    "MESZ": (2,), "EET": (2,), "EEST": (3,), "MSK": (3,), "WAT": (1,), "CAT": (2,), "SAST": (2,), "EAT": (3,),
    "GST": (4,), "PKT": (5,), "IDT": (3,), "IST": (5.5, 1, 2), "ICT": (7,), "WIB": (7,), "SGT": (8,), "HKT": (8,),
    "PHT": (8,), "JST": (9,), "KST": (9,), "AWST": (8,), "ACST": (9.5,), "ACDT": (10.5,), "AEST": (10,), "AEDT": (11,),
    "NZST": (12,), "NZDT": (13,), "HST": (-10,), "AKST": (-9,), "AKDT": (-8,), "PST": (-8,), "PDT": (-7,),
    "MST": (-7,), "MDT": (-6,), "CST": (-6, 8), "CDT": (-5,), "EST": (-5,), "EDT": (-4,), "AST": (-4, 3), "ADT": (-3,),
    "NST": (-3.5,), "NDT": (-2.5,), "BRT": (-3,), "ART": (-3,), "COT": (-5,), "PET": (-5,),
}  # fmt: skip
REGIONS = {"PT": "America/Los_Angeles", "MT": "America/Denver", "CT": "America/Chicago", "ET": "America/New_York"}
# A file's name cannot hold a colon.
OFFSET = re.compile(r"(?:GMT|UTC)? ?([+\u2212-])([01]?\d)(?:[:_]?([0-5]\d))?")


@cache
def zone_names() -> dict[str, str]:
    """Return the IANA time zones, by their lower-case names. "localtime" would differ from one runner to the next."""
    return {name.lower(): name for name in sorted(available_timezones() - {"localtime", "Factory"})}


def find_zone(text: str) -> str | None:
    """Return a time zone's proper name, even for "america/new york"."""
    return zone_names().get("_".join(text.lower().split()))


def clean_zone(text: str) -> str:
    if zone := find_zone(text):
        return zone
    raise Invalid(_("There is no such time zone. Give a name such as Europe/Lisbon."))


def possible_zones(label: str) -> list[tzinfo]:
    """List what a label after a time can mean: an offset, an abbreviation or a zone's name. "GMT-3" is west."""
    label = label.upper()
    if found := OFFSET.fullmatch(label):
        offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return [timezone(offset if found[1] == "+" else -offset)]
    if label in ABBREVIATIONS:
        return [timezone(timedelta(hours=hours)) for hours in ABBREVIATIONS[label]]
    name = REGIONS.get(label) or find_zone(label)
    return [ZoneInfo(name)] if name else []
