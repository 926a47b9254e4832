"""The calls that Kandev makes to /api/v3."""

from dataclasses import dataclass
from typing import Any

import requests
from django.utils.translation import gettext as _

from kandev.core.database import release_connection
from kandev.core.errors import Refusal
from kandev_routing.arr.titles import Title, parse_title, positive_id, text
from kandev_routing.arr.transport import Answer, NoAnswer, exchange
from kandev_routing.models import Server, ServerKind
from kandev_routing.reasons import Reason


class ArrUnreachable(Refusal):
    """The server gave no answer to go on. The message is Kandev's own, never the server's."""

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
    """What a library can choose from."""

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
        """The connection test."""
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
        """By tmdb, tvdb or imdb id. A server that does not know the prefix searches by name, so hits are checked."""
        hits = self.search(f"{id_name}:{value}")
        return next((hit for hit in hits if getattr(hit, f"{id_name}_id") == value), None)

    def find(self, external_id: int) -> Title | None:
        """The title, if the server has added it."""
        match [parse_title(item) for item in self._list(self.resource, **{f"{self.id_name}Id": external_id})]:
            case []:
                return None
            case [title] if title.id and title.path and self.external_id(title) == external_id:
                return title
        raise _not_the_api()

    def add(self, body: dict[str, Any]) -> Answer | None:
        try:
            return self._call("POST", self.resource, json=body)
        except NoAnswer:
            return None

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
        try:
            answer = self._call("GET", route, params=params)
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
        if answer.status != 200:
            raise _not_the_api()
        return answer.body

    def _call(self, method: str, route: str, **options: Any) -> Answer:
        # Every slow call passes here, so none can keep a pooled connection from the rest of Kandev.
        release_connection()
        headers = {"X-Api-Key": self.server.api_key, "Accept": "application/json"}
        return exchange(requests.Request(method, f"{self.server.url}/api/v3/{route}", headers=headers, **options))


def _not_the_api() -> ArrUnreachable:
    return ArrUnreachable(_("The answer is not from Radarr's or Sonarr's API. Check the address and its URL base."))
