"""What new minutes take over from the old: the points that people wrote or changed, and the tasks that they made."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict

from kandev_minutes.likeness import are_near, likeness
from kandev_minutes.models import Item
from kandev_minutes.parts import Line, Point


def merged_items(old: Sequence[Item], new: Sequence[Point]) -> list[Item]:
    """Build the unsaved items of the new minutes. Of two wordings of one point, one stays beneath the other."""
    pairs = _pairs(old, new)
    items = [_item(point, pairs.get(place)) for place, point in enumerate(new)]
    paired = set(pairs.values())
    kept = [item for item in old if _is_kept(item) and item not in paired]
    return items + [
        Item(
            kind=one.kind,
            text=one.text,
            moment=one.moment,
            edited=one.edited,
            original=one.original,
            task_id=one.task_id,
            replaces=one.replaces,
        )
        for one in kept
    ]


def _is_kept(item: Item) -> bool:
    return item.edited or item.task_id is not None


def _item(point: Point, old: Item | None) -> Item:
    stands = Line(point.moment, point.text)
    others = list(point.replaces)
    if old is None or not _is_kept(old):
        return Item(kind=point.kind, **asdict(stands), replaces=_beneath(stands, others))
    if old.edited:
        stands, others = Line(point.moment, old.text), [*others, stands]
    else:
        others.append(Line(old.moment, old.text))
    replaces = _beneath(stands, others)
    original = point.text if old.edited else ""
    return Item(
        kind=point.kind, **asdict(stands), edited=old.edited, original=original, task_id=old.task_id, replaces=replaces
    )


def _beneath(stands: Line, others: Iterable[Line]) -> list[dict[str, object]]:
    return [asdict(one) for text, one in {one.text: one for one in others}.items() if text != stands.text]


def _pairs(old: Sequence[Item], new: Sequence[Point]) -> dict[int, Item]:
    """Pair new points with old items, the most alike first."""
    kept = [item for item in old if _is_kept(item)]
    # Include unedited items, or their new version could be paired with an edited item nearby.
    rivals = [item for item in old if not _is_kept(item) and any(are_near(item.moment, one.moment) for one in kept)]
    scores = [(_likeness(item, point), place, item) for item in kept + rivals for place, point in enumerate(new)]
    pairs: dict[int, Item] = {}
    for score, place, item in sorted(scores, key=lambda one: -one[0]):
        if score and place not in pairs and item not in pairs.values():
            pairs[place] = item
    return pairs


def _likeness(item: Item, point: Point) -> float:
    if item.kind != point.kind:
        return 0
    # A person's wording must not stand in for a point that has since reversed it.
    versions = (point,) if item.edited else (point, *point.replaces)
    return max(likeness(Line(item.moment, text), one) for text in (item.text, item.original) for one in versions)
