"""Adds and monitors titles on a server. Each write is sent at most once, and confirmed by a fresh read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from kandev_routing.arr.client import Arr, ArrUnreachable
from kandev_routing.arr.titles import Title
from kandev_routing.arr.transport import Answer
from kandev_routing.arr.wanted_seasons import Wish, fault_of, holder_of, unmonitored_episodes, unmonitored_seasons
from kandev_routing.models import MONITORS_FOR, Library, MediaRequest, MediaType, MovieMonitor, SeriesMonitor
from kandev_routing.reasons import UNMONITORED, Reason

DUPLICATE_CODES = ("MovieExistsValidator", "SeriesExistsValidator")
# A proxy gave up waiting, and the server behind it may still finish the add.
STILL_WORKING = (408, 502, 504)
# These modes do not monitor seasons that are announced later.
CLOSED_ENDED = (SeriesMonitor.PILOT, SeriesMonitor.FIRST_SEASON, SeriesMonitor.NONE)


@dataclass(frozen=True)
class Outcome:
    reason: Reason
    external_id: int | None = None
    # A write may have taken effect, or may yet.
    in_doubt: bool = False
    # With WRONG_FOLDER: the library that has the title, if any does.
    found_in: Library | None = None

    @property
    def reported_reason(self) -> Reason:
        """Return the reason to report. A write that is in doubt is reported as unconfirmed, never as failed."""
        return Reason.UNEXPECTED_ERROR if self.in_doubt and self.reason != Reason.STILL_WORKING else self.reason


def route(request: MediaRequest, library: Library) -> Outcome:
    if library.server is None:
        return Outcome(Reason.NO_MAPPING)
    if not library.server.is_active:
        return Outcome(Reason.CONFIG_MISSING_OR_INACTIVE)
    arr, external_id = Arr(library.server), None
    try:
        if not (external_id := _external_id(arr, request)):
            return Outcome(_no_id(request))
        return replace(_add(arr, external_id, request, library), external_id=external_id)
    except ArrUnreachable as error:
        return Outcome(Reason(error.code), external_id)


def observe(request: MediaRequest, wish: Wish, external_id: int | None) -> Outcome:
    """Check whether the server has the title and will fetch it, without writing anything."""
    return _recheck_title(request, wish, external_id, monitor=False)


def start_monitoring(request: MediaRequest, wish: Wish, external_id: int | None) -> Outcome:
    """Monitor the requested parts of a title that the server has, and search for them. Never add the title."""
    if wish.monitor == SeriesMonitor.NONE:
        # A person has asked, so the library's "nothing" does not count.
        wish = replace(wish, monitor=MONITORS_FOR[request.media_type].values[0])
    return _recheck_title(request, wish, external_id, monitor=True)


def _recheck_title(request: MediaRequest, wish: Wish, external_id: int | None, *, monitor: bool) -> Outcome:
    arr = Arr(wish.server)
    try:
        if not (external_id := external_id or _external_id(arr, request)):
            return Outcome(_no_id(request))
        if not (title := arr.find(external_id)):
            return Outcome(Reason.NOT_IN_ARR)
        return _monitor_existing(arr, title, wish, monitor=monitor, search=monitor)
    except ArrUnreachable as error:
        return Outcome(Reason(error.code))


def identify(arr: Arr, request: MediaRequest) -> Title | None:
    """Look the request up on the server, by its ids and never by its name."""
    if request.own_id:
        return arr.look_up(arr.id_name, request.own_id)
    others: dict[str, int | str | None] = {"tmdb": request.tmdb_id, "imdb": request.imdb_id}
    return next((hit for name, value in others.items() if value and (hit := arr.look_up(name, value))), None)


def _external_id(arr: Arr, request: MediaRequest) -> int | None:
    if request.own_id:
        return request.own_id
    hit = identify(arr, request)
    return arr.external_id(hit) if hit else None


def _no_id(request: MediaRequest) -> Reason:
    return Reason.MISSING_ARR_ID if request.media_type == MediaType.MOVIE else Reason.MISSING_TVDB_ID


def _add(arr: Arr, external_id: int, request: MediaRequest, library: Library) -> Outcome:
    wish = Wish(arr.server, library.root_folder_path, request.seasons, library.monitor)
    if present := arr.find(external_id):
        return _monitor_existing(arr, present, wish, monitor=library.monitor_existing, search=library.search_on_add)

    if request.media_type == MediaType.MOVIE:
        body = _movie(external_id, request, library)
    elif series := arr.look_up("tvdb", external_id):
        body = _series(series, request, library)
    else:
        return Outcome(Reason.LOOKUP_NO_SERIES)
    answer = arr.add(
        body
        | {
            "qualityProfileId": library.quality_profile_id,
            "rootFolderPath": library.root_folder_path,
            "tags": library.tags,
        }
    )
    duplicate = answer is not None and _is_duplicate(answer)
    if answer and 400 <= answer.status < 500 and answer.status != 408 and not duplicate:
        return _failure_outcome(answer, Reason.ARR_ADD_FAILED)

    # A success may have stored nothing, and an error or a timeout may have come after the add.
    try:
        added = arr.find(external_id)
    except ArrUnreachable as error:
        return Outcome(Reason(error.code), in_doubt=True)
    if not added:
        return _failure_outcome(answer, Reason.ARR_ADD_FAILED)
    if duplicate:
        return _monitor_existing(arr, added, wish, monitor=library.monitor_existing, search=library.search_on_add)
    return _found(added, wish, fault_of(arr, added, wish, just_added=True) or Reason.ROUTED)


def _monitor_existing(arr: Arr, title: Title, wish: Wish, *, monitor: bool, search: bool) -> Outcome:
    fault = fault_of(arr, title, wish)
    if fault not in UNMONITORED or not monitor:
        return _found(title, wish, fault or Reason.ALREADY_IN_ARR)

    seasons, episodes = unmonitored_seasons(title, wish), unmonitored_episodes(arr, title, wish)
    answer: Answer | None = Answer(200, None)
    if seasons or not title.monitored:
        answer = arr.monitor(title, seasons)
    # That route leaves a season's episodes as they were.
    if episodes and _is_success(answer):
        answer = arr.monitor_episodes(episodes)

    try:
        changed = arr.find(arr.external_id(title) or 0)
        fault = fault_of(arr, changed, wish) if changed else Reason.NOT_IN_ARR
    except ArrUnreachable as error:
        return Outcome(Reason(error.code), in_doubt=True)
    if fault in UNMONITORED:
        return _failure_outcome(answer, Reason.MONITOR_REFUSED)
    # The seasons that Sonarr does list are still worth the search.
    worth_a_search = search and fault in (None, Reason.SEASON_NOT_LISTED)
    if worth_a_search and not all(_is_success(arr.start_search(title, each)) for each in _searches(title, wish)):
        return Outcome(Reason.SEARCH_NOT_STARTED)
    return _found(changed or title, wish, fault or Reason.MONITORED)


def _searches(title: Title, wish: Wish) -> Sequence[int | None]:
    """List the seasons to search for. None stands for the whole title."""
    # Radarr takes a search by its API for a person's own, and would fetch whatever passes for an unreleased movie.
    if not title.is_available:
        return []
    seasons = wish.missing_seasons(title)
    return seasons if wish.seasons or len(seasons) == 1 else [None]


def _found(title: Title, wish: Wish, reason: Reason) -> Outcome:
    return Outcome(reason, found_in=holder_of(title, wish.libraries) if reason == Reason.WRONG_FOLDER else None)


def _failure_outcome(answer: Answer | None, refused: Reason) -> Outcome:
    """Explain why the server does not show a change that was sent to it."""
    if answer is None or answer.status in STILL_WORKING:
        return Outcome(Reason.STILL_WORKING, in_doubt=True)
    return Outcome(Reason.ARR_UNAUTHORIZED if answer.status in (401, 403) else refused)


def _is_success(answer: Answer | None) -> bool:
    return answer is not None and 200 <= answer.status < 300


def _is_duplicate(answer: Answer) -> bool:
    errors = answer.body if answer.status == 400 and isinstance(answer.body, list) else []
    return answer.status == 409 or any(
        isinstance(error, dict) and error.get("errorCode") in DUPLICATE_CODES for error in errors
    )


def _movie(tmdb_id: int, request: MediaRequest, library: Library) -> dict[str, Any]:
    return {
        "tmdbId": tmdb_id,
        "title": request.title,
        "monitored": library.monitor != MovieMonitor.NONE,
        "minimumAvailability": library.minimum_availability,
        "addOptions": {"searchForMovie": library.search_on_add, "monitor": library.monitor},
    }


def _series(series: Title, request: MediaRequest, library: Library) -> dict[str, Any]:
    wanted = request.seasons or [number for number in series.seasons if number]
    options: dict[str, Any] = {"searchForMissingEpisodes": library.search_on_add}
    # Sonarr lets `monitor` overwrite the season flags.
    if not request.seasons:
        options["monitor"] = library.monitor
    body = {
        "tvdbId": series.tvdb_id,
        "title": series.title or request.title,
        "monitored": bool(request.seasons) or library.monitor != SeriesMonitor.NONE,
        "seriesType": library.series_type,
        "seasonFolder": library.season_folder,
        "seasons": [{"seasonNumber": number, "monitored": number in wanted} for number in series.seasons],
        "addOptions": options,
    }
    # Left out, it means every future season.
    if request.seasons or library.monitor in CLOSED_ENDED:
        body["monitorNewItems"] = "none"
    if library.language_profile_id:
        body["languageProfileId"] = library.language_profile_id
    return body
