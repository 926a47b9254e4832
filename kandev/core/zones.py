from functools import cache
from zoneinfo import available_timezones


@cache
def zone_names() -> dict[str, str]:
    """The IANA time zones, by their lower-case names. "localtime" would differ from one runner to the next."""
    return {name.lower(): name for name in sorted(available_timezones() - {"localtime", "Factory"})}


def find_zone(text: str) -> str | None:
    """The zone's proper name, also for "america/new york"."""
    return zone_names().get("_".join(text.lower().split()))
