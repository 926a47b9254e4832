"""Whether a title on a server will bring what was asked for."""

from dataclasses import dataclass
from functools import cached_property

from kandev_routing.arr.client import Arr
from kandev_routing.arr.paths import is_below_root
from kandev_routing.arr.titles import Title
from kandev_routing.models import Library, SeriesMonitor, Server
from kandev_routing.reasons import Reason


@dataclass(frozen=True)
class Wish:
    server: Server
    root: str
    # The requested seasons. If there are none, the library's `monitor` decides.
    seasons: list[int]
    monitor: str

    @cached_property
    def libraries(self) -> list[Library]:
        return list(self.server.libraries.all())

    def is_in_its_folder(self, title: Title) -> bool:
        """Check that the title is below the root, and not in another library's folder inside that."""
        inner = [each.root_folder_path for each in self.libraries if is_below_root(each.root_folder_path, self.root)]
        return is_below_root(title.path, self.root) and not any(is_below_root(title.path, root) for root in inner)

    def missing_seasons(self, title: Title) -> list[int]:
        """List the wanted seasons that the server knows but lacks files of."""
        regular = sorted(number for number in title.seasons if number)
        by_library: dict[str, list[int]] = {
            SeriesMonitor.ALL: regular,
            SeriesMonitor.MISSING: regular,
            SeriesMonitor.FIRST_SEASON: regular[:1],
            SeriesMonitor.LATEST_SEASON: regular[-1:],
        }
        wanted = self.seasons or by_library.get(self.monitor, [])
        return [number for number in wanted if number in title.seasons and number not in title.complete]


def holder_of(title: Title, libraries: list[Library]) -> Library | None:
    """Find which of a server's libraries has the title: the one with the innermost folder around it."""
    around = [library for library in libraries if is_below_root(title.path, library.root_folder_path)]
    roots = [library.root_folder_path for library in around]
    nearest = [each for each in around if not any(is_below_root(root, each.root_folder_path) for root in roots)]
    if len(nearest) > 1:
        # Libraries that share a folder differ by their profile.
        nearest = [library for library in nearest if library.quality_profile_id == title.quality_profile_id]
    return nearest[0] if len(nearest) == 1 else None


def fault_of(arr: Arr, title: Title, wish: Wish, *, just_added: bool = False) -> Reason | None:
    if not wish.is_in_its_folder(title):
        return Reason.WRONG_FOLDER
    # MovieMonitor.NONE has the same value.
    if wish.monitor == SeriesMonitor.NONE and not wish.seasons:
        fetches = title.monitored and (not title.seasons or any(title.seasons.values()))
        return None if fetches or _is_complete(title) else Reason.LEFT_UNMONITORED
    if not title.monitored and (wish.missing_seasons(title) if wish.seasons else not _is_complete(title)):
        return Reason.SEASONS_NOT_MONITORED if wish.seasons else Reason.NOT_MONITORED
    # Sonarr fills in a new series' episodes only after it has answered.
    if unmonitored_seasons(title, wish) or (not just_added and unmonitored_episodes(arr, title, wish)):
        return Reason.SEASONS_NOT_MONITORED
    return None if set(wish.seasons) <= title.seasons.keys() else Reason.SEASON_NOT_LISTED


def unmonitored_seasons(title: Title, wish: Wish) -> list[int]:
    return [number for number in wish.missing_seasons(title) if not title.seasons[number]]


def unmonitored_episodes(arr: Arr, title: Title, wish: Wish) -> list[int]:
    """Fetch the ids of wanted episodes that are unmonitored, as they may be even in a monitored season."""
    doubtful = [number for number in wish.missing_seasons(title) if number in title.patchy]
    return [episode for number in doubtful for episode in arr.unmonitored_episodes(title, number)]


def _is_complete(title: Title) -> bool:
    return title.has_file or (title.ended and title.seasons.keys() - {0} <= title.complete)
