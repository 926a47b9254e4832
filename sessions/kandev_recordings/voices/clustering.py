"""Sorting voiceprints into voices."""

from collections.abc import Iterator

import numpy as np

from kandev_recordings.limits import MAX_VOICES
from kandev_recordings.storage.media import Samples

# Two groups of prints that are on average this alike are one voice.
ALIKE = 0.25
# A group that was heard for less than this, or than this share of the whole, is a cough or a bad print.
LEAST_SECONDS, LEAST_SHARE = 1.0, 0.005
# Joining is cubic in the number of prints, and this many show every voice.
MOST_PRINTS = 1000


def find_voices(prints: Samples, seconds: Samples, wanted: int | None = None) -> Samples:
    """The mean print of each voice, the most heard first. `seconds` says how much speech stands behind each print."""
    every = -(-len(prints) // MOST_PRINTS)
    least = max(LEAST_SECONDS, LEAST_SHARE * seconds[::every].sum())
    voices = prints[:0]
    for sums, weights, alike in _joinings(prints[::every], seconds[::every]):
        count = max(1, int((weights >= least).sum()))
        # Voices first grow out of single prints and then run together, so it is the last step with enough of them.
        if not wanted or count >= min(wanted, len(voices)):
            voices = sums[np.argsort(-weights)[: min(count, wanted or count)]]
        if not wanted and alike < ALIKE and count <= MAX_VOICES:
            break
    means: Samples = voices / np.linalg.norm(voices, axis=1, keepdims=True)
    return means


def _joinings(prints: Samples, seconds: Samples) -> Iterator[tuple[Samples, Samples, float]]:
    """Joins the two groups that are most alike, until one is left.

    Before each step: every group's sum of prints, its seconds, and how alike the next two are.
    """
    sums, weights, alike = prints * seconds[:, None], seconds.copy(), prints @ prints.T
    np.fill_diagonal(alike, -np.inf)
    for _ in prints[1:]:
        one, other = np.unravel_index(alike.argmax(), alike.shape)
        yield sums, weights, alike[one, other]
        share = weights[one] / (weights[one] + weights[other])
        alike[one] = alike[:, one] = share * alike[one] + (1 - share) * alike[other]
        alike[other] = alike[:, other] = -np.inf
        sums[one] += sums[other]
        weights[one], weights[other] = weights[one] + weights[other], 0
    yield sums, weights, -np.inf
