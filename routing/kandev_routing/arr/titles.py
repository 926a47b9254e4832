"""A movie or series as a server describes it. A field of the wrong type counts as absent, as a null would be."""

import re
from dataclasses import dataclass
from typing import Any, TypeVar

from kandev.core.text import storable
from kandev_routing.models import IMDB_ID, MAX_ID, MAX_YEAR, MIN_YEAR

T = TypeVar("T")


@dataclass(frozen=True)
class Title:
    title: str
    year: int | None
    tmdb_id: int | None
    tvdb_id: int | None
    imdb_id: str
    overview: str
    genres: list[str]
    certification: str
    language: str
    # Each season's number, and whether it is monitored.
    seasons: dict[int, bool]
    # The rest is set once the server has added the title.
    id: int | None
    path: str
    monitored: bool


def parse_title(item: dict[str, Any]) -> Title:
    year, imdb_id = _typed(item.get("year"), int), text(item.get("imdbId"))
    seasons = [_typed(season, dict) for season in _typed(item.get("seasons"), list)]
    return Title(
        title=text(item.get("title"), 300),
        year=year if MIN_YEAR <= year <= MAX_YEAR else None,
        tmdb_id=positive_id(item.get("tmdbId")),
        tvdb_id=positive_id(item.get("tvdbId")),
        imdb_id=imdb_id if re.match(IMDB_ID, imdb_id) else "",
        overview=text(item.get("overview"), 1000),
        genres=[name for genre in _typed(item.get("genres"), list)[:30] if (name := text(genre))],
        certification=text(item.get("certification")),
        language=text(_typed(item.get("originalLanguage"), dict).get("name")),
        seasons={_typed(season.get("seasonNumber"), int): season.get("monitored") is True for season in seasons},
        id=positive_id(item.get("id")),
        path=text(item.get("path"), 4096),
        monitored=item.get("monitored") is not False,
    )


def text(value: Any, limit: int = 100) -> str:
    return storable(_typed(value, str)[:limit])


def positive_id(value: Any) -> int | None:
    number = _typed(value, int)
    return number if 0 < number <= MAX_ID else None


def _typed(value: Any, kind: type[T]) -> T:
    # By exact type, since True is an int too.
    return value if type(value) is kind else kind()
