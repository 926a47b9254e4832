"""Settling the points of a meeting's parts against each other.

The model only says which point a later one replaces. That point stays beneath the later one, so a wrong verdict loses
nothing.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from kandev_minutes.models import Item
from kandev_minutes.parts import Line, Point, in_parts, number_in, size_of
from kandev_minutes.questions import REPLACEMENTS, Malformed, lists_in


def in_order(points: Iterable[Point]) -> list[Point]:
    """Sort one part's points by when they were said. One with no moment stays behind its neighbour."""
    moment, timed = 0.0, []
    for point in points:
        moment = moment if point.moment is None else point.moment
        timed.append((moment, point))
    return [point for _, point in sorted(timed, key=lambda pair: pair[0])]


def groups_to_compare(points: Sequence[Point], room: int) -> Iterator[list[int]]:
    """Yield lists of places that each fit `room` bytes, so that every two points meet in one of them."""
    places = iter(range(len(points)))
    if size_of(points) <= room:
        yield list(places)
        return
    halves = [[next(places) for _ in part] for part in in_parts(points, room // 2)]
    yield from (earlier + later for earlier, later in combinations(halves, 2))


def replacements_in(answer: str, places: Sequence[int]) -> dict[int, int]:
    """Map the place of each replaced point to that of its replacement. Only a later point can replace one."""
    found = {}
    for entry in lists_in(answer, REPLACEMENTS)["replaced"]:
        if not isinstance(entry, dict) or not entry.keys() >= {"line", "by"}:
            raise Malformed
        if 0 < (line := number_in(entry["line"])) < (by := number_in(entry["by"])) <= len(places):
            found[places[line - 1]] = places[by - 1]
    return found


def settled(points: Sequence[Point], replacements: dict[int, int]) -> list[Point]:
    """Move each point that was replaced, or is said again word for word, beneath the last one of its chain."""
    last_said = {(point.kind, point.text): place for place, point in enumerate(points)}
    earlier: dict[int, list[Line]] = {}
    standing = []
    for place, point in enumerate(points):
        versions, later = earlier.pop(place, []), replacements.get(place)
        # A task that follows from a decision does not end that decision.
        if later is None or (point.kind, points[later].kind) == (Item.Kind.DECISION, Item.Kind.ACTION):
            later = last_said[point.kind, point.text]
        if later == place:
            standing.append(replace(point, replaces=tuple(one for one in versions if one.text != point.text)))
        else:
            earlier.setdefault(later, []).extend([*versions, Line(point.moment, point.text)])
    return standing
