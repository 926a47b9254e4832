"""A movie or series as a server describes it. A field of the wrong type counts as absent, as a null would be."""

import re
from dataclasses import dataclass
from typing import Any, TypeVar

from kandev.core.text import storable
from kandev_routing.models import IMDB_ID, MAX_ID, MAX_RUNTIME, MAX_YEAR, MIN_YEAR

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
    # Radarr: the movie has reached its minimum availability.
    is_available: bool
    has_file: bool
    is_4k: bool
    quality_profile_id: int | None
    # Seasons with a file for every episode, and those with an episode that is neither on disk nor due.
    complete: frozenset[int]
    patchy: frozenset[int]
    # A lookup gives these too.
    ended: bool
    studio: str
    network: str
    runtime: int | None

    def __str__(self) -> str:
        return f"{self.title} ({self.year})" if self.year else self.title

    @property
    def details(self) -> dict[str, Any]:
        """Return the details that rules and suggestions match on."""
        names = ("genres", "certification", "language", "year", "studio", "network", "runtime")
        return {name: getattr(self, name) for name in names}


def parse_title(item: dict[str, Any]) -> Title:
    year, imdb_id = _typed(item.get("year"), int), text(item.get("imdbId"))
    seasons = [_typed(season, dict) for season in _typed(item.get("seasons"), list)]
    counts = {_typed(season.get("seasonNumber"), int): _counts(season) for season in seasons}
    runtime = _typed(item.get("runtime"), int)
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
        is_available=item.get("isAvailable") is not False,
        has_file=item.get("hasFile") is True or bool(positive_id(item.get("movieFileId"))),
        is_4k=_resolution(item) >= 2160,
        quality_profile_id=positive_id(item.get("qualityProfileId")),
        complete=frozenset(number for number, (files, _, total) in counts.items() if files >= total > 0),
        patchy=frozenset(number for number, (_, due, total) in counts.items() if due < total),
        ended=item.get("ended") is True,
        studio=text(item.get("studio")),
        network=text(item.get("network")),
        runtime=runtime if 0 < runtime <= MAX_RUNTIME else None,
    )


def _counts(season: dict[str, Any]) -> list[int]:
    # Sonarr's episodeCount is of those that have a file, or have aired and are monitored.
    statistics = _typed(season.get("statistics"), dict)
    return [_typed(statistics.get(name), int) for name in ("episodeFileCount", "episodeCount", "totalEpisodeCount")]


def _resolution(movie: dict[str, Any]) -> int:
    for name in ("movieFile", "quality", "quality"):
        movie = _typed(movie.get(name), dict)
    return _typed(movie.get("resolution"), int)


def text(value: Any, limit: int = 100) -> str:
    return storable(_typed(value, str)[:limit])


def json_object(value: Any) -> dict[str, Any]:
    return _typed(value, dict)


def positive_id(value: Any) -> int | None:
    number = _typed(value, int)
    return number if 0 < number <= MAX_ID else None


def _typed(value: Any, kind: type[T]) -> T:
    # By exact type, since True is an int too.
    return value if type(value) is kind else kind()
