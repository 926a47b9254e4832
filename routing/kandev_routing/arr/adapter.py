"""Adds a title at most once, and believes nothing but a fresh read."""

from dataclasses import dataclass, replace
from typing import Any

from kandev_routing.arr.client import Arr, ArrUnreachable
from kandev_routing.arr.paths import is_below_root
from kandev_routing.arr.titles import Title
from kandev_routing.arr.transport import Answer
from kandev_routing.models import Library, MediaRequest, MediaType, MovieMonitor, SeriesMonitor, Server
from kandev_routing.reasons import Reason

DUPLICATE_CODES = ("MovieExistsValidator", "SeriesExistsValidator")
# A proxy gave up waiting, and the server behind it may still finish the add.
STILL_WORKING = (408, 502, 504)


@dataclass(frozen=True)
class Outcome:
    reason: Reason
    external_id: int | None = None
    # The add may have taken effect, or may yet.
    in_doubt: bool = False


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


def observe(request: MediaRequest, server: Server, root: str, external_id: int | None) -> Reason:
    """Whether the title is there now. It only reads."""
    arr = Arr(server)
    try:
        if not (external_id := external_id or _external_id(arr, request)):
            return _no_id(request)
        title = arr.find(external_id)
    except ArrUnreachable as error:
        return Reason(error.code)
    return (_fault(title, root, request.seasons) or Reason.ALREADY_IN_ARR) if title else Reason.NOT_IN_ARR


def identify(arr: Arr, request: MediaRequest) -> Title | None:
    """The server's lookup of the request, by its ids and never by its name."""
    if own_id := _own_id(arr, request):
        return arr.look_up(arr.id_name, own_id)
    others: dict[str, int | str | None] = {"tmdb": request.tmdb_id, "imdb": request.imdb_id}
    return next((hit for name, value in others.items() if value and (hit := arr.look_up(name, value))), None)


def _own_id(arr: Arr, request: MediaRequest) -> int | None:
    return request.tmdb_id if arr.id_name == "tmdb" else request.tvdb_id


def _external_id(arr: Arr, request: MediaRequest) -> int | None:
    if own_id := _own_id(arr, request):
        return own_id
    hit = identify(arr, request)
    return arr.external_id(hit) if hit else None


def _no_id(request: MediaRequest) -> Reason:
    return Reason.MISSING_ARR_ID if request.media_type == MediaType.MOVIE else Reason.MISSING_TVDB_ID


def _add(arr: Arr, external_id: int, request: MediaRequest, library: Library) -> Outcome:
    if present := arr.find(external_id):
        return Outcome(_fault(present, library.root_folder_path, request.seasons) or Reason.ALREADY_IN_ARR)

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
        return Outcome(Reason.ARR_UNAUTHORIZED if answer.status in (401, 403) else Reason.ARR_ADD_FAILED)

    # A success may have stored nothing, and an error or a timeout may have come after the add.
    try:
        added = arr.find(external_id)
    except ArrUnreachable as error:
        return Outcome(Reason(error.code), in_doubt=True)
    if not added:
        return Outcome(Reason.ARR_ADD_FAILED, in_doubt=answer is None or answer.status in STILL_WORKING)
    success = Reason.ALREADY_IN_ARR if duplicate else Reason.ROUTED
    return Outcome(_fault(added, library.root_folder_path, request.seasons) or success)


def _fault(title: Title, root: str, seasons: list[int]) -> Reason | None:
    if not is_below_root(title.path, root):
        return Reason.WRONG_FOLDER
    if not all(title.monitored and title.seasons.get(number) for number in seasons):
        return Reason.SEASONS_NOT_MONITORED
    return None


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
    if library.language_profile_id:
        body["languageProfileId"] = library.language_profile_id
    return body
