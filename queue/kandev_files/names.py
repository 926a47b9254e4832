"""Matches a query against many file names at once."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

# The most that are ranked for each kind of match.
MOST_RANKED = 500


@dataclass(frozen=True)
class Names:
    """File names in one string, as `/NAME` and a NUL each, for a regular expression to search."""

    text: str
    lowered: str

    @classmethod
    def of(cls, text: str) -> "Names":
        return cls(text, _lower(text))

    def plus(self, text: str) -> "Names":
        return Names(self.text + text, self.lowered + _lower(text))

    def matching(self, query: str) -> Iterator[str]:
        """Yield the paths with every word, ranked by the last: a whole name, its start, a part, a part of the path."""
        words = _lower(query).split() or ["/"]
        word, seen, anywhere = re.escape(words[-1]), set(), f"{re.escape(max(words, key=len))}[^\0]*\0"
        # If few names have the longest word, one pass over all of them will do.
        first = list(islice(self._with(anywhere), MOST_RANKED + 1))
        candidates = self if first[MOST_RANKED:] else Names.of("".join(f"/{name}\0" for name in first))
        candidates = candidates._narrowed(words) if words[1:] else candidates
        for pattern in (f"/{word}\0", f"/{word}[^/\0]*\0", f"{word}[^/\0]*\0", f"{word}[^\0]*\0"):
            names = (name for name in candidates._with(pattern) if name not in seen)
            for name in sorted(set(islice(names, MOST_RANKED)), key=lambda name: (len(name), name)):
                seen.add(name)
                yield name

    def _with(self, pattern: str) -> Iterator[str]:
        for match in re.finditer(pattern, self.lowered):
            yield self.text[self.lowered.rfind("\0", 0, match.start()) + 2 : match.end() - 1]

    def _narrowed(self, words: list[str]) -> "Names":
        lowered = self.lowered.split("\0")
        places: Sequence[int] = range(len(lowered))
        for word in sorted(set(words), key=len, reverse=True):
            places = [place for place in places if word in lowered[place]]
        names = self.text.split("\0") if places else []
        return Names.of("".join(f"{names[place]}\0" for place in places))


def _lower(text: str) -> str:
    # The one letter whose lower case is longer, which would shift every place after it.
    return text.replace("İ", "i").lower()
