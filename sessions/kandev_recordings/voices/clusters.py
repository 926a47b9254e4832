"""Sorting voiceprints into voices.

No one likeness separates voices: on a telephone two people are more alike than one is to themselves in a hall. So
two groups are two voices if their prints are less alike across them than within them, by more than chance explains.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kandev_recordings.limits import MAX_VOICES
from kandev_recordings.storage.media import Samples

Labels = NDArray[np.intp]

# The gap that two groups need: a base, more if there is little speech to go by, and more if one dwarfs the other, since
# the odd moments of a long speech resemble each other. tests/benchmarks/voices.py measures a change to these.
BASE_GAP, GAP_SECONDS, GAP_PER_MULTIPLE = 0.03, 0.4, 0.008
LEAST_GAP, MOST_GAP = 0.14, 0.35
# Longer speech is scaled down to this. A long recording has more moods of each voice, and they must not become voices.
MOST_SECONDS = 100
# Two prints that are this alike are of the same sound, played again.
REPEAT_LIKENESS = 0.85
# A gap that is this near to the needed one could have gone the other way.
DOUBT = 0.04
# Too few voices is the usual mistake, so a doubt offers one more if that misses the needed gap by less than this.
MORE_VOICES_DOUBT = 0.12
# How alike one voice's prints usually are, and the weight of that guess beside a group's own pairs.
USUAL_LIKENESS, USUAL_WEIGHT = 0.55, 0.5
# A group that was heard for less than this, or than this share of the whole, is a cough or a bad print.
LEAST_SECONDS, LEAST_SHARE, SCRAP_MARGIN = 1.0, 0.005, -0.05
# Joining is cubic in the number of prints, and this many show every voice.
MOST_PRINTS = 1000
# There are at least this many groups to begin with, and one for every ten prints.
FIRST_GROUPS = 24


@dataclass(frozen=True)
class Voices:
    # The mean print of each, the most heard first.
    means: Samples
    # Another number of voices that is nearly as likely.
    alternative: int | None


@dataclass(frozen=True)
class _Grouping:
    means: Samples
    # By how much its two closest groups exceed the gap that they need. Below zero they are one voice.
    margin: float


def find_voices(prints: Samples, seconds: Samples, spans: NDArray[np.intp], wanted: int | None) -> Voices:
    """Group the prints. Each has the seconds of speech behind it, and its first and last frame on the track."""
    every = -(-len(prints) // MOST_PRINTS)
    steps = list(_groupings(prints[::every], seconds[::every], spans[::every]))
    if wanted:
        enough = [step for step in steps if len(step.means) >= wanted] or steps[:1]
        return Voices(enough[-1].means[:wanted], None)
    at = next(at for at, step in enumerate(steps) if step.margin > 0 and len(step.means) <= MAX_VOICES)
    found, finer = steps[at], steps[at - 1]
    shortfall = -finer.margin if at and len(finer.means) <= MAX_VOICES else np.inf
    if min(found.margin, shortfall) >= DOUBT:
        return Voices(found.means, None)
    return Voices(found.means, len(finer.means) if shortfall < MORE_VOICES_DOUBT else len(found.means) - 1)


def _groupings(prints: Samples, seconds: Samples, spans: NDArray[np.intp]) -> Iterator[_Grouping]:
    """Begin with too many groups, and join the two that are closest until one is left."""
    alike, weighted = prints @ prints.T, prints * seconds[:, None]
    # Windows overlap and sound may be replayed, and two prints of the same sound are alike whoever made it.
    apart = (spans[:, None, 0] >= spans[:, 1]) | (spans[:, 0] >= spans[:, None, 1])
    apart &= alike < REPEAT_LIKENESS
    least = max(LEAST_SECONDS, LEAST_SHARE * seconds.sum())
    labels = _nearest(prints, weighted, _first_groups(alike, seconds))
    while True:
        labels = _nearest(prints, weighted, _nearest(prints, weighted, labels))
        shares = _members(labels) * seconds[:, None]
        heard = shares.sum(axis=0)
        margins = _gaps(alike, apart, shares) - _needed_gaps(heard)
        # A scrap is no voice, but it makes up a given number sooner than half of somebody's speech does.
        margins = np.where(np.minimum.outer(heard, heard) < least, np.minimum(margins, SCRAP_MARGIN), margins)
        np.fill_diagonal(margins, np.inf)
        one, other = np.unravel_index(margins.argmin(), margins.shape)
        yield _Grouping(_means(weighted, labels)[np.argsort(-heard)], float(margins[one, other]))
        if len(heard) == 1:
            return
        labels[labels == other] = one


def _gaps(alike: Samples, apart: NDArray[np.bool_], shares: Samples) -> Samples:
    """Measure, for each two groups, how much more alike prints are within them than across."""
    sums, weights = (((pairs @ shares) * shares).sum(axis=0) for pairs in (alike * apart, apart))
    within = np.maximum((sums + USUAL_WEIGHT * USUAL_LIKENESS) / (weights + USUAL_WEIGHT), 0.1)
    fractions = shares / shares.sum(axis=0)
    gaps: Samples = np.add.outer(within, within) / 2 - fractions.T @ alike @ fractions
    return gaps


def _needed_gaps(heard: Samples) -> Samples:
    heard = heard * min(1, MOST_SECONDS / heard.sum())
    scarcity = np.add.outer(1 / heard, 1 / heard)
    multiple = np.maximum.outer(heard, heard) / np.minimum.outer(heard, heard)
    needed: Samples = (BASE_GAP + GAP_SECONDS * scarcity + GAP_PER_MULTIPLE * multiple).clip(LEAST_GAP, MOST_GAP)
    return needed


def _members(labels: Labels) -> Samples:
    members: Samples = (labels[:, None] == np.unique(labels)).astype(np.float32)
    return members


def _means(weighted: Samples, labels: Labels) -> Samples:
    sums = _members(labels).T @ weighted
    means: Samples = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    return means


def _nearest(prints: Samples, weighted: Samples, labels: Labels) -> Labels:
    """Move each print to the group whose mean it is most like, and number the groups that remain from zero."""
    return np.unique((prints @ _means(weighted, labels).T).argmax(axis=1), return_inverse=True)[1]


def _first_groups(alike: Samples, seconds: Samples) -> Labels:
    """Join the groups that are on average most alike, starting from single prints."""
    labels, weights, alike = np.arange(len(seconds)), seconds.copy(), alike.copy()
    np.fill_diagonal(alike, -np.inf)
    for _ in range(len(labels) - max(FIRST_GROUPS, len(labels) // 10)):
        one, other = np.unravel_index(alike.argmax(), alike.shape)
        share = weights[one] / (weights[one] + weights[other])
        alike[one] = alike[:, one] = share * alike[one] + (1 - share) * alike[other]
        alike[other] = alike[:, other] = -np.inf
        weights[one] += weights[other]
        labels[labels == other] = one
    return labels
