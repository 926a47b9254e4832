"""Giving words to the voices that spoke them."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Generic, TypeVar

Who = TypeVar("Who")
Other = TypeVar("Other")
# Its start, its end, and its text with the space before it.
Word = tuple[float, float, str]

# A word is often stretched back over the pause before it, so only its end is trusted.
TRUSTED_SECONDS = 0.5
# Whisper's times and the turns' differ a little. A scrap this short, with no pause around it, is such a difference.
SCRAP_SECONDS, PAUSE_SECONDS = 0.7, 0.3
FULL_STOPS = tuple(".?!…。؟।\N{FULLWIDTH QUESTION MARK}\N{FULLWIDTH EXCLAMATION MARK}")


@dataclass(frozen=True, slots=True)
class Turn(Generic[Who]):
    start: float
    end: float
    voice: Who


def spread(start: float, end: float, text: str) -> list[Word]:
    """Estimate word times from their place in the sentence, for a sentence that has none."""
    pace = (end - start) / max(1, len(text))
    found = re.finditer(r"\s*\S+", text)
    return [(round(start + one.start() * pace, 2), round(start + one.end() * pace, 2), one[0]) for one in found]


def _overlaps(start: float, end: float, turns: Sequence[Turn[Who]]) -> Iterator[tuple[Who, float]]:
    """Measure the overlap with each turn. The turns on either side count too, with minus their distance."""
    first, last = (bisect_right(turns, moment, key=lambda turn: turn.start) for moment in (start, end))
    for turn in turns[max(0, first - 1) : last + 1]:
        yield turn.voice, min(end, turn.end) - max(start, turn.start)


def voice_of(words: Sequence[Word], turns: Sequence[Turn[Who]]) -> Who:
    """Return who spoke most of the words or, if nobody did, spoke nearest. Needs one turn at least, in order."""
    near = [one for start, end, _ in words for one in _overlaps(max(start, end - TRUSTED_SECONDS), end, turns)]
    shares: dict[Who, float] = {}
    for voice, seconds in near:
        if seconds > 0:
            shares[voice] = shares.get(voice, 0) + seconds
    return max(shares.items() or near, key=lambda one: one[1])[0]


def divide(words: Sequence[Word], turns: Sequence[Turn[Who]]) -> list[tuple[Who, list[Word]]]:
    """Split a sentence's words wherever another voice takes over."""
    heard = {voice for voice, seconds in _overlaps(words[0][0], words[-1][1], turns) if seconds > 0}
    # Most sentences lie within one voice's turns, and the recording is locked meanwhile.
    if len(heard) == 1:
        return [(heard.pop(), list(words))]
    runs: list[list[Word]] = []
    for _voice, group in groupby(words, lambda word: voice_of([word], turns)):
        run = list(group)
        if runs and not _may_cut(runs[-1], run):
            runs[-1] += run
        else:
            runs.append(run)
    voiced = groupby(runs, lambda run: voice_of(run, turns))
    return [(voice, [word for run in same for word in run]) for voice, same in voiced]


def _may_cut(before: list[Word], after: list[Word]) -> bool:
    # Whisper gives "3.5" and "don't" in pieces, the later ones with no space before them.
    if after[0][2][:1].isascii() and not after[0][2][:1].isspace():
        return False
    if before[-1][2].endswith(FULL_STOPS) or after[0][0] - before[-1][1] >= PAUSE_SECONDS:
        return True
    return min(run[-1][1] - run[0][0] for run in (before, after)) >= SCRAP_SECONDS


def _together(new: Sequence[Turn[Who]], old: Sequence[Turn[Other]]) -> Counter[tuple[Who, Other]]:
    """Count the milliseconds for which each voice of one diarisation overlaps each voice of another."""
    together: Counter[tuple[Who, Other]] = Counter()
    for turn in new:
        for voice, seconds in _overlaps(turn.start, turn.end, old):
            together[turn.voice, voice] += max(0, round(seconds * 1000))
    return +together


def origins(new: Sequence[Turn[Who]], old: Sequence[Turn[Other]]) -> dict[Who, Other]:
    """Map each new voice to the old one that had at least half of its speech, if one did."""
    together = _together(new, old)
    totals: Counter[Who] = Counter()
    for (one, _), milliseconds in together.items():
        totals[one] += milliseconds
    return {one: other for (one, other), milliseconds in together.items() if 2 * milliseconds >= totals[one]}


def matches(new: Sequence[Turn[Who]], old: Sequence[Turn[Other]]) -> dict[Who, Other]:
    """Pair the voices of two diarisations, the longest overlap first. One of a pair lies mostly within the other."""
    came_from, went_to = origins(new, old), origins(old, new)
    pairs: dict[Who, Other] = {}
    for (one, other), _ in _together(new, old).most_common():
        if (
            one not in pairs
            and other not in pairs.values()
            and (came_from.get(one) == other or went_to.get(other) == one)
        ):
            pairs[one] = other
    return pairs
