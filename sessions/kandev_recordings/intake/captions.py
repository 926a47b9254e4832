"""The text file that Zoom saves of its live captions. Each has the time of day at which it began, and no end."""

import re
from collections.abc import Iterator

CLOCK = r"(?P<hours>\d{1,2}):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d)(?: (?P<half>[AP])M)?"
# A name and a time above the words or, in older files, a time before them. Zoom's saved chat begins with "From".
NAMED = re.compile(rf"\[(?P<name>.{{0,200}})\] {CLOCK}")
BARE = re.compile(rf"{CLOCK} (?!From |-+>)(?P<text>\S.*)")
DAY = 24 * 3600
# The pace of slow speech, from which a caption's end is estimated.
SECONDS_A_CHARACTER = 0.1


def begin(text: str) -> bool:
    """Check whether a file begins like Zoom's saved captions."""
    first = re.split("[\r\n]", text.lstrip(), maxsplit=1)[0].rstrip()
    return bool(NAMED.fullmatch(first) or BARE.fullmatch(first))


def read(lines: list[str]) -> Iterator[tuple[float, float, str | None, str]]:
    """Read each caption's start, end, speaker and text. Times are seconds from the first caption."""
    form = NAMED if any(map(NAMED.fullmatch, lines)) else BARE
    found: list[tuple[int, str | None, list[str]]] = []
    for line in lines:
        if match := form.fullmatch(line):
            moment = _time_of_day(match)
            # Past midnight it is the next day. A caption may also come a little out of order.
            moment += round((found[-1][0] - moment) / DAY) * DAY if found else 0
            found.append((moment, match.groupdict().get("name"), [match.groupdict().get("text", "")]))
        elif found:
            found[-1][2].append(line)
    zero = min((start for start, _name, _said in found), default=0)
    for n, (start, name, said) in enumerate(found, 1):
        if text := " ".join(filter(None, said)):
            end = min([start + len(text) * SECONDS_A_CHARACTER, *(following[0] for following in found[n : n + 1])])
            yield start - zero, round(max(start, end) - zero, 1), name, text


def _time_of_day(match: re.Match[str]) -> int:
    hours = int(match["hours"]) % 12 + 12 * (match["half"] == "P") if match["half"] else int(match["hours"])
    return hours * 3600 + int(match["minutes"]) * 60 + int(match["seconds"])
