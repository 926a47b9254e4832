"""The calls that Kandev makes to /api/v3."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.utils.translation import gettext as _

from kandev.core.database import release_connection
from kandev.core.encrypted import WrongKey, is_readable
from kandev.core.errors import Refusal
from kandev.core.http import NoAnswer, Request
from kandev_routing.arr.titles import Title, parse_title, positive_id, text
from kandev_routing.arr.transport import Answer, exchange, exchange_list
from kandev_routing.models import SeerrConnection, Server, ServerKind
from kandev_routing.reasons import Reason


class ArrUnreachable(Refusal):
    """The server gave no usable answer. The message is Kandev's own, never the server's."""

    code: str = Reason.ARR_UNREACHABLE.value
    status = 502


class ArrUnauthorized(ArrUnreachable):
    code = Reason.ARR_UNAUTHORIZED.value


@dataclass(frozen=True)
class Folder:
    path: str
    accessible: bool


@dataclass(frozen=True)
class Option:
    id: int
    name: str


@dataclass(frozen=True)
class Offer:
    """The folders, profiles and tags that a server offers to a library."""

    version: str
    root_folders: list[Folder]
    quality_profiles: list[Option]
    language_profiles: list[Option]
    tags: list[Option]


class Arr:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.resource, self.id_name = ("movie", "tmdb") if server.kind == ServerKind.RADARR else ("series", "tvdb")

    def version(self) -> str:
        """Fetch the server's version, and check that it is the expected program."""
        status = self._get("system/status")
        if not isinstance(status, dict) or not (version := text(status.get("version"), 30)):
            raise _not_the_api()
        # Early builds of Sonarr 3 do not name themselves.
        if text(status.get("appName", "Sonarr")).lower() != self.server.kind:
            raise ArrUnreachable(_("Another program answers at this address. Check the kind and the port."))
        return version

    def offer(self) -> Offer:
        version = self.version()
        has_languages = self.server.kind == ServerKind.SONARR and version.startswith("3.")
        return Offer(
            version=version,
            root_folders=[
                Folder(path, item.get("accessible") is not False)
                for item in self._list("rootfolder")
                if (path := text(item.get("path"), 1000))
            ],
            quality_profiles=self._options("qualityprofile", "name"),
            language_profiles=self._options("languageprofile", "name") if has_languages else [],
            tags=self._options("tag", "label"),
        )

    def search(self, term: str) -> list[Title]:
        return [parse_title(item) for item in self._list(f"{self.resource}/lookup", term=term)]

    def look_up(self, id_name: str, value: int | str) -> Title | None:
        """Look a title up by id. A server that does not know the prefix searches by name, so hits are checked."""
        hits = self.search(f"{id_name}:{value}")
        return next((hit for hit in hits if getattr(hit, f"{id_name}_id") == value), None)

    def find(self, external_id: int) -> Title | None:
        """Fetch the title, if the server has added it."""
        match [parse_title(item) for item in self._list(self.resource, **{f"{self.id_name}Id": external_id})]:
            case []:
                return None
            case [title] if title.id and title.path and self.external_id(title) == external_id:
                return title
        raise _not_the_api()

    def all_titles(self) -> list[Title]:
        """Fetch every title that the server has added."""
        titles = body_of(lambda: exchange_list(self._request("GET", self.resource), _parse_listed))
        if titles is None:
            raise _not_the_api()
        return list(titles)

    def unmonitored_episodes(self, series: Title, season: int) -> list[int]:
        """Fetch the ids of the season's episodes that have no file and are not monitored."""
        episodes = self._list("episode", seriesId=series.id, seasonNumber=season)
        idle = (each for each in episodes if each.get("monitored") is False and each.get("hasFile") is not True)
        return [number for each in idle if (number := positive_id(each.get("id")))]

    # Each write returns None if no answer came.

    def add(self, body: dict[str, Any]) -> Answer | None:
        return self._write("POST", self.resource, body)

    def monitor(self, title: Title, seasons: list[int]) -> Answer | None:
        """Monitor the title and these seasons. Only flags are sent, since a whole PUT would undo another's edit."""
        if self.server.kind == ServerKind.RADARR:
            return self._write("PUT", "movie/editor", {"movieIds": [title.id], "monitored": True})
        switches = [{"seasonNumber": number, "monitored": True} for number in seasons]
        return self._write("POST", "seasonpass", {"series": [{"id": title.id, "monitored": True, "seasons": switches}]})

    def monitor_episodes(self, ids: list[int]) -> Answer | None:
        return self._write("PUT", "episode/monitor", {"episodeIds": ids, "monitored": True})

    def start_search(self, title: Title, season: int | None) -> Answer | None:
        """Search for one season, or with None for all that the title monitors and lacks."""
        command: dict[str, Any]
        if self.server.kind == ServerKind.RADARR:
            command = {"name": "MoviesSearch", "movieIds": [title.id]}
        elif season is None:
            command = {"name": "MissingEpisodeSearch", "seriesId": title.id}
        else:
            command = {"name": "SeasonSearch", "seriesId": title.id, "seasonNumber": season}
        return self._write("POST", "command", command)

    def external_id(self, title: Title) -> int | None:
        return title.tmdb_id if self.id_name == "tmdb" else title.tvdb_id

    def _options(self, route: str, label: str) -> list[Option]:
        items = self._list(route)
        return [Option(number, text(item.get(label))) for item in items if (number := positive_id(item.get("id")))]

    def _list(self, route: str, **params: Any) -> list[dict[str, Any]]:
        items = self._get(route, **params)
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            raise _not_the_api()
        return items

    def _get(self, route: str, **params: Any) -> Any:
        return body_of(lambda: exchange(self._request("GET", route, params=params)))

    def _write(self, method: str, route: str, body: dict[str, Any]) -> Answer | None:
        try:
            return exchange(self._request(method, route, json=body))
        except NoAnswer:
            return None

    def _request(self, method: str, route: str, **options: Any) -> Request:
        return keyed_request(method, f"{self.server.url}/api/v3/{route}", self.server, **options)


def keyed_request(method: str, url: str, owner: Server | SeerrConnection, **options: Any) -> Request:
    if not is_readable(owner, "api_key"):
        raise ArrUnauthorized(WrongKey.message)
    # Every slow call passes here, so none can keep a pooled connection from the rest of Kandev.
    release_connection()
    headers = {"X-Api-Key": owner.api_key, "Accept": "application/json"}
    return Request(method, url, headers, use_proxy=False, **options)


def body_of(read: Callable[[], Answer]) -> Any:
    """Call `read`, and return the JSON of a 200. Raise for a failure with a known cause, and else return None."""
    try:
        answer = read()
    except NoAnswer:
        raise ArrUnreachable(
            _("No complete answer came from this address. Check the address and that the server is running.")
        ) from None
    if answer.status in (401, 403):
        raise ArrUnauthorized(_("The server refused the API key. Copy it from Settings > General there."))
    if 300 <= answer.status < 400:
        raise ArrUnreachable(_("The server redirects. Add its URL base to the address, or use https."))
    if answer.status >= 500:
        raise ArrUnreachable(_("The server is starting up or has a fault. Try again in a moment."))
    return answer.body if answer.status == 200 else None


def _parse_listed(item: Any) -> Title:
    if not isinstance(item, dict):
        raise _not_the_api()
    # The overview is most of a title's size.
    return parse_title(item | {"overview": ""})


def _not_the_api() -> ArrUnreachable:
    return ArrUnreachable(_("The answer is not from Radarr's or Sonarr's API. Check the address and its URL base."))
