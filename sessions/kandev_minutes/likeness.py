"""Whether two wordings are one point. In doubt they are two, since a point listed twice loses nothing."""

import re

from kandev_minutes.parts import Line

NEAR_SECONDS = 120
# One wording must have more than this share of its letters in words that the other has too.
SHARE_ON_ONE_PASSAGE, SHARE_NEARBY = 0.5, 0.8
# Chinese and Japanese have no spaces, so each character counts as a word.
WORD = r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+"
# Words that begin alike count as one, such as "cache" and "caching".
STEM_CHARS = 4


def are_near(one: float | None, other: float | None) -> bool:
    return one is not None and other is not None and abs(one - other) <= NEAR_SECONDS


def likeness(one: Line, other: Line) -> float:
    """Score from 0, for two different points, upwards. The words decide, and the moments only break a tie."""
    words, others = (re.findall(WORD, line.text.casefold()) for line in (one, other))
    if not (words and others):
        return 0
    if not are_near(one.moment, other.moment):
        return 2 if words == others else 0
    numbers, other_numbers = (set(re.findall(r"\d+", line.text)) for line in (one, other))
    if numbers - other_numbers and other_numbers - numbers:
        return 0
    same_passage = one.moment == other.moment
    shares = _share(words, others), _share(others, words)
    if max(shares) <= (SHARE_ON_ONE_PASSAGE if same_passage else SHARE_NEARBY):
        return 0
    return sum(shares) + (0.02 if same_passage else 0.01)


def _share(words: list[str], others: list[str]) -> float:
    """Measure how much of `words` is in `others`, by length, so that "the" and "to" count for little."""
    stems = {word[:STEM_CHARS] for word in others}
    return sum(len(word) for word in words if word[:STEM_CHARS] in stems) / sum(map(len, words))
