"""How often learned suggestions speak, how often they are right, and what a longer history costs: `make bench`."""

import statistics
import time

from kandev_routing import suggestions
from kandev_routing.suggestions import Adviser
from tests.support.made_up_history import file_history, score

SEEDS = range(1, 6)


def verdict(met):
    return "met" if met else "MISSED"


def test_how_right(db):
    for titles in (100, 1000):
        scores = []
        for seed in SEEDS:
            file_history(titles, seed)
            scores.append(score(Adviser(), 1000, seed))
        speaks, right = zip(*scores, strict=True)
        for name, shares, target in (("speaks on", speaks, 0.7), ("is right on", right, 0.9)):
            figures = f"{statistics.mean(shares):6.1%}, at worst {min(shares):6.1%}"
            goal = f" (at least {target:.0%}: {verdict(min(shares) >= target)})" if titles == 1000 else ""
            print(f"\nAfter {titles:5} titles it {name:12}{figures}{goal}", end="")


def test_how_costly(db):
    def cost(titles):
        """CPU time to read the history afresh, as after each choice, and advise on a page of 100 requests."""
        file_history(titles, seed=1)
        times = []
        for _ in range(7):
            suggestions._precedents.cache_clear()
            began = time.process_time()
            score(Adviser(), 100, seed=1)
            times.append(1000 * (time.process_time() - began))
        return statistics.median(times)

    small, large = cost(1000), cost(10_000)
    figures = f"{small:.0f} ms, {large:.0f} ms, {large / small:.1f} times"
    print(f"\n1,000 to 10,000 titles: {figures} (at most 10: {verdict(large <= 10 * small)})")
