"""Plays Radarr for the demo, on loopback. It keeps a few titles in memory and fetches nothing."""

from typing import Any

from kandev.demo.loopback import PlayedService

FOLDERS = {"Films": "/films", "Silent": "/silent", "Cartoons": "/cartoons"}
# Title, year, genre, and the library that already holds it. The ids are made up.
FILMS = [
    ("Nosferatu", 1922, "Horror", None),
    ("The General", 1926, "Comedy", None),
    ("Gulliver's Travels", 1939, "Animation", None),
    ("His Girl Friday", 1940, "Comedy", None),
    ("Night of the Living Dead", 1968, "Horror", None),
    ("Charade", 1963, "Comedy", "Films"),
    *((f"Film {number}", 1935 + 3 * number, ("Comedy", "Horror")[number % 2], "Films") for number in range(1, 13)),
    *((f"Cartoon {number}", 1935 + 3 * number, "Animation", "Cartoons") for number in range(1, 9)),
]
CATALOGUE: list[dict[str, Any]] = [
    {"tmdbId": number, "title": f"Sample: {title}", "year": year, "genres": [genre]}
    for number, (title, year, genre, _) in enumerate(FILMS, 1)
]


class SampleRadarr(PlayedService):
    def __init__(self) -> None:
        super().__init__()
        self.movies: dict[int, dict[str, Any]] = {}
        for number, (title, _, _, library) in enumerate(FILMS, 1):
            if library:
                self.add(number, FOLDERS[library], monitored=title != "Charade")

    def add(self, number: int, folder: str, *, monitored: bool) -> None:
        self.movies[number] = CATALOGUE[number - 1] | {
            "id": number,
            "path": f"{folder}/{number}",
            "monitored": monitored,
        }

    def answer(self, method: str, path: str, query: dict[str, str], body: Any) -> tuple[int, Any]:
        term = query.get("term", "").lower()
        match method, path.removeprefix("/api/v3/"):
            case "GET", "system/status":
                return 200, {"appName": "Radarr", "version": "sample"}
            case "GET", "rootfolder":
                return 200, [{"path": folder} for folder in FOLDERS.values()]
            case "GET", "qualityprofile":
                return 200, [{"id": 1, "name": "Any"}]
            case "GET", "tag":
                return 200, []
            case "GET", "movie":
                return 200, [each for key, each in self.movies.items() if query.get("tmdbId") in (None, str(key))]
            case "GET", "movie/lookup":
                return 200, [
                    each for each in CATALOGUE if term in each["title"].lower() or term == f"tmdb:{each['tmdbId']}"
                ]
            case "POST", "movie" if body["tmdbId"] <= len(CATALOGUE):
                self.add(body["tmdbId"], body["rootFolderPath"], monitored=body["monitored"])
                return 201, {}
            case "PUT", "movie/editor":
                self.movies[body["movieIds"][0]]["monitored"] = body["monitored"]
                return 202, {}
            case "POST", "command":
                return 201, {}
        return 400, []
