"""
Finds where titles like this one went, with a small decision tree. Nothing here reads the database.

A set of titles is an integer with one bit for each, so to count a combination is one `&`.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import and_, or_
from typing import Any

# A title's values for each of a rule's conditions, such as {"genres": ["Animation"], "year": [2001]}.
Traits = dict[str, list[Any]]

WORDS = {"certifications": "certification", "languages": "language", "studios": "studio", "networks": "network"}
STEPS = {"year": range(1930, 2035, 5), "runtime": (20, 41, 60, 90, 120, 150, 180)}
COMMONEST_WORDS = 100
# A pattern is sure if this share of its titles went one way, and the share is at least `LEAST_BOUND` even allowing for
# chance. Four of four are enough, and so are nine of ten.
LEAST_SHARE, LEAST_BOUND = 0.85, 0.7


def traits_of(details: dict[str, Any], requester: str) -> Traits:
    single = {field: details.get(name) for field, name in WORDS.items()} | {name: details.get(name) for name in STEPS}
    known = {field: [value] for field, value in single.items() if value}
    return known | {"genres": details.get("genres", []), "requesters": [requester]}


@dataclass(frozen=True, eq=False)
class Condition:
    """One value of one of a rule's fields, and the titles that meet it."""

    field: str
    value: Any
    titles: int

    def holds_for(self, traits: Traits) -> bool:
        """Check whether a title meets the condition. As in a rule, an unknown value meets none."""
        values = traits.get(self.field.removeprefix("not_").removesuffix("_from").removesuffix("_to"))
        if not values:
            return False
        if self.field.endswith(("_from", "_to")):
            return bool(values[0] >= self.value if self.field.endswith("_from") else values[0] <= self.value)
        return (self.value in values) != self.field.startswith("not_")


Path = tuple[Condition, ...]
Question = tuple[Condition, Condition]


@dataclass(frozen=True)
class Pattern:
    """Of the `total` titles that meet the conditions, `agreeing` went to the library."""

    conditions: Path
    library_id: int
    agreeing: int
    total: int

    @property
    def bound(self) -> float:
        """Compute the lower end of Wilson's 80% interval for the share."""
        z, share, n = 1.28, self.agreeing / self.total, self.total
        spread = z * math.sqrt(share * (1 - share) / n + z * z / (4 * n * n))
        return (share + z * z / (2 * n) - spread) / (1 + z * z / n)

    @property
    def is_sure(self) -> bool:
        return self.agreeing >= LEAST_SHARE * self.total > 0 and self.bound >= LEAST_BOUND


class Precedents:
    """Titles, and the library of each. The tree grows only along the paths that are asked about."""

    def __init__(self, titles: Iterable[tuple[int, Traits]]) -> None:
        places: defaultdict[int, list[int]] = defaultdict(list)
        having: defaultdict[str, defaultdict[Any, list[int]]] = defaultdict(lambda: defaultdict(list))
        for index, (library_id, traits) in enumerate(titles):
            places[library_id].append(index)
            for field, values in traits.items():
                for value in values:
                    having[field][value].append(index)
        self._libraries = {library_id: _bits(indexes) for library_id, indexes in places.items()}
        self._all = reduce(or_, self._libraries.values(), 0)
        self._questions = [question for field, values in having.items() for question in _questions(field, values)]
        self._seen = {field: set(having[field]) for field in ("genres", "languages")}
        self._splits: dict[Path, Question | None] = {}

    def __bool__(self) -> bool:
        return bool(self._all)

    def pattern_for(self, traits: Traits) -> Pattern | None:
        # Nothing can be said of the first documentary, or of the first film in Korean.
        if not self or any(not seen.issuperset(traits.get(field, ())) for field, seen in self._seen.items()):
            return None
        path: Path = ()
        while step := next((side for side in self._split(path) or () if side.holds_for(traits)), None):
            path += (step,)
        pattern = self._pattern(path)
        if not pattern.is_sure:
            return None
        pattern = self._shortened(self._put_positively(pattern, traits))
        return None if self._has_exception(pattern, traits) else pattern

    def _split(self, path: Path) -> Question | None:
        """Choose the question with the highest information gain, or None if chance could explain that gain."""
        if path not in self._splits:
            titles, asked = self._meeting(path), {condition.field for condition in path}
            # A rule cannot ask for two genres at once.
            usable = [each for each in self._questions if each[0].field != "genres" or "genres" not in asked]
            gains = [(gain, each) for each in usable if (gain := self._gain(titles, each))]
            gain, best = max(gains, key=lambda pair: pair[0], default=(0, None))
            self._splits[path] = best if gain > math.log(len(gains) + 1) + self._choices_among(titles) else None
        return self._splits[path]

    def _gain(self, titles: int, question: Question) -> float:
        if not all(titles & side.titles for side in question):
            return 0
        yes, no = (self._counts(titles & side.titles) for side in question)
        return _entropy(list(map(sum, zip(yes, no, strict=True)))) - _entropy(yes) - _entropy(no)

    def _choices_among(self, titles: int) -> int:
        return sum(map(bool, self._counts(titles)))

    def _put_positively(self, pattern: Pattern, traits: Traits) -> Pattern:
        """Replace "not English" by a plainer condition, such as "Japanese", that covers much the same titles."""
        for denial in [each for each in pattern.conditions if each.field.startswith("not_")]:
            rest = tuple(each for each in pattern.conditions if each is not denial)
            if (field := denial.field.removeprefix("not_")) not in {each.field for each in rest}:
                own = [yes for yes, _ in self._questions if yes.field == field and yes.holds_for(traits)]
                plainer = (self._pattern((*rest, yes)) for yes in own)
                alike = (each for each in plainer if each.library_id == pattern.library_id and each.is_sure)
                pattern = next((each for each in alike if each.total >= 0.8 * pattern.total), pattern)
        return pattern

    def _shortened(self, pattern: Pattern) -> Pattern:
        """Drop the conditions that the tree needed only for other titles."""
        for condition in pattern.conditions:
            wider = self._pattern(tuple(each for each in pattern.conditions if each is not condition))
            gained, total = wider.agreeing - pattern.agreeing, wider.total - pattern.total
            if wider.library_id == pattern.library_id and wider.is_sure and gained >= 0.8 * total:
                pattern = wider
        return pattern

    def _has_exception(self, pattern: Pattern, traits: Traits) -> bool:
        """Check for similar titles that went elsewhere but are too few for a branch, such as two documentaries."""
        titles, agreeing = self._meeting(pattern.conditions), self._libraries[pattern.library_id]
        alike = (titles & side.titles for question in self._questions for side in question if side.holds_for(traits))
        return any((each & ~agreeing).bit_count() >= max(2, (each & agreeing).bit_count()) for each in alike)

    def _pattern(self, path: Path) -> Pattern:
        counts = self._counts(self._meeting(path))
        agreeing, library_id = max(zip(counts, self._libraries, strict=True))
        return Pattern(path, library_id, agreeing, sum(counts))

    def _meeting(self, path: Path) -> int:
        return reduce(and_, (condition.titles for condition in path), self._all)

    def _counts(self, titles: int) -> list[int]:
        return [(titles & held).bit_count() for held in self._libraries.values()]


def _questions(field: str, having: dict[Any, list[int]]) -> Iterator[Question]:
    known = _bits(index for indexes in having.values() for index in indexes)
    if field in STEPS:
        sets = {value: _bits(indexes) for value, indexes in having.items()}
        for step in STEPS[field]:
            above = reduce(or_, (titles for value, titles in sets.items() if value >= step), 0)
            yield Condition(f"{field}_from", step, above), Condition(f"{field}_to", step - 1, known & ~above)
        return
    # A set for each of thousands of studios would grow as the square of the titles.
    for value in heapq.nlargest(COMMONEST_WORDS, having, key=lambda value: len(having[value])):
        if value and len(having[value]) > 1:
            titles = _bits(having[value])
            yield Condition(field, value, titles), Condition(f"not_{field}", value, known & ~titles)


def _entropy(counts: list[int]) -> float:
    """Compute the entropy of all these titles' libraries together, in nats."""
    total = sum(counts)
    return -sum(count * math.log(count / total) for count in counts if count)


def _bits(indexes: Iterable[int]) -> int:
    listed = list(indexes)
    packed = bytearray(max(listed) // 8 + 1)
    for index in listed:
        packed[index // 8] |= 1 << index % 8
    return int.from_bytes(packed, "little")
