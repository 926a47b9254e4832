"""Reading from Seerr's /api/v1. Kandev never writes there."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from typing import Any

from django.utils.dateparse import parse_datetime
from django.utils.translation import gettext as _

from kandev_routing.arr.client import ArrUnreachable, body_of, keyed_request
from kandev_routing.arr.titles import json_object, positive_id, text
from kandev_routing.arr.transport import Answer, exchange
from kandev_routing.models import MAX_SEASON, MAX_YEAR, MIN_YEAR, MediaType, SeerrConnection
from kandev_routing.seerr import key_for

PAGE = 50
APPROVED, DECLINED, FAILED = 2, 3, 4
AVAILABLE = 5


@dataclass(frozen=True)
class SeerrRequest:
    key: str
    changed_at: datetime
    is_wanted: bool
    is_declined: bool
    # All but the title and year, which the list lacks.
    facts: dict[str, Any]


class Seerr:
    def __init__(self, connection: SeerrConnection) -> None:
        self.connection = connection

    def requests_since(self, moment: datetime) -> Iterator[SeerrRequest]:
        """Fetch the requests that changed at or after this moment, newest first."""
        previous = None
        for skip in count(0, PAGE):
            results = self._get(dict, "request", take=PAGE, skip=skip, sort="modified", filter="all").get("results")
            # Something that ignores `skip` would be read for ever.
            if not isinstance(results, list) or results == previous:
                raise _not_seerr()
            for request in filter(None, map(parse_request, results)):
                if request.changed_at < moment:
                    return
                yield request
            if len(results) < PAGE:
                return
            previous = results

    def name_of(self, media_type: str, tmdb_id: int) -> dict[str, Any]:
        """Fetch the title and year. Seerr's 500 for a title that TMDB has dropped must not hold up the rest."""

        def read() -> Answer:
            answer = self._exchange(f"{media_type}/{tmdb_id}")
            return Answer(200, None) if answer.status == 500 else answer

        found = json_object(body_of(read))
        year = text(found.get("releaseDate") or found.get("firstAirDate"), 4)
        return {
            "title": text(found.get("title") or found.get("name"), 300).strip() or f"tmdb:{tmdb_id}",
            "year": int(year) if year.isdecimal() and MIN_YEAR <= int(year) <= MAX_YEAR else None,
        }

    def services(self, kind: str) -> list[dict[str, Any]]:
        """Fetch its Radarr or its Sonarr servers."""
        return [json_object(each) for each in self._get(list, f"settings/{kind}")]

    def webhook(self) -> dict[str, Any]:
        settings = self._get(dict, "settings/notifications/webhook")
        return {
            **json_object(settings.get("options")),
            "enabled": settings.get("enabled"),
            "types": settings.get("types"),
        }

    def _get(self, shape: type, route: str, **params: Any) -> Any:
        if not isinstance(body := body_of(lambda: self._exchange(route, **params)), shape):
            raise _not_seerr()
        return body

    def _exchange(self, route: str, **params: Any) -> Answer:
        url = f"{self.connection.url}/api/v1/{route}"
        return exchange(keyed_request("GET", url, self.connection, params=params))


def parse_request(item: Any) -> SeerrRequest | None:
    """Parse an item of Seerr's list, or return None if it is not a request for a movie or series."""
    item = json_object(item)
    media, media_type, is_4k = json_object(item.get("media")), item.get("type"), item.get("is4k") is True
    request_id, tmdb_id = positive_id(item.get("id")), positive_id(media.get("tmdbId"))
    changed_at = _moment(item.get("updatedAt"))
    if not (request_id and tmdb_id and changed_at) or media_type not in MediaType.values:
        return None
    listed = item.get("seasons") if media_type == MediaType.TV else []
    seasons = [json_object(each).get("seasonNumber") for each in listed] if isinstance(listed, list) else []
    is_available = media.get("status4k" if is_4k else "status") == AVAILABLE
    return SeerrRequest(
        key=key_for(str(request_id), str(media_type), tmdb_id),
        changed_at=changed_at,
        # Seerr calls a request failed if Kandev's stand-in was down when it was approved.
        is_wanted=item.get("status") in (APPROVED, FAILED) and not is_available,
        is_declined=item.get("status") == DECLINED,
        facts={
            "media_type": media_type,
            "tmdb_id": tmdb_id,
            "tvdb_id": positive_id(media.get("tvdbId")),
            "seasons": [number for number in seasons if type(number) is int and 0 <= number <= MAX_SEASON],
            "requester": text(json_object(item.get("requestedBy")).get("displayName"), 200).strip(),
            "is_4k": is_4k,
        },
    )


def _moment(value: Any) -> datetime | None:
    try:
        moment = parse_datetime(text(value))
    except ValueError:
        return None
    return moment if moment and moment.tzinfo else None


def _not_seerr() -> ArrUnreachable:
    return ArrUnreachable(_("The answer is not from Seerr's API. Check the address."))
