"""Whether a title on a server will bring what was asked for."""

from dataclasses import dataclass

from kandev_routing.arr.client import Arr
from kandev_routing.arr.paths import is_below_root
from kandev_routing.arr.titles import Title
from kandev_routing.models import SeriesMonitor
from kandev_routing.reasons import Reason


@dataclass(frozen=True)
class Wish:
    root: str
    # The request's own. Without any, the library's `monitor` says what is wanted.
    seasons: list[int]
    monitor: str

    def missing_seasons(self, title: Title) -> list[int]:
        """Those that are wanted whole, and that the server lists but lacks files of."""
        regular = sorted(number for number in title.seasons if number)
        by_library: dict[str, list[int]] = {
            SeriesMonitor.ALL: regular,
            SeriesMonitor.MISSING: regular,
            SeriesMonitor.FIRST_SEASON: regular[:1],
            SeriesMonitor.LATEST_SEASON: regular[-1:],
        }
        wanted = self.seasons or by_library.get(self.monitor, [])
        return [number for number in wanted if number in title.seasons and number not in title.complete]


def fault_of(arr: Arr, title: Title, wish: Wish, *, just_added: bool = False) -> Reason | None:
    if not is_below_root(title.path, wish.root):
        return Reason.WRONG_FOLDER
    if not title.monitored and _needs_monitoring(title, wish):
        return Reason.SEASONS_NOT_MONITORED if wish.seasons else Reason.NOT_MONITORED
    # Sonarr fills in a new series' episodes only after it has answered.
    if idle_seasons(title, wish) or (not just_added and idle_episodes(arr, title, wish)):
        return Reason.SEASONS_NOT_MONITORED
    return None if set(wish.seasons) <= title.seasons.keys() else Reason.SEASON_NOT_LISTED


def idle_seasons(title: Title, wish: Wish) -> list[int]:
    return [number for number in wish.missing_seasons(title) if not title.seasons[number]]


def idle_episodes(arr: Arr, title: Title, wish: Wish) -> list[int]:
    """Sonarr goes by each episode's own switch, which may be off in a season that is on."""
    doubtful = [number for number in wish.missing_seasons(title) if number in title.patchy]
    return [episode for number in doubtful for episode in arr.unmonitored_episodes(title, number)]


def _needs_monitoring(title: Title, wish: Wish) -> bool:
    if wish.seasons:
        return bool(wish.missing_seasons(title))
    has_it_all = title.has_file or (title.ended and title.seasons.keys() - {0} <= title.complete)
    # Movies spell it the same.
    return wish.monitor != SeriesMonitor.NONE and not has_it_all
