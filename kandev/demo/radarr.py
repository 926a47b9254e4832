"""Plays Radarr for the demo, on loopback. It keeps a few titles in memory and fetches nothing."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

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


class SampleRadarr(HTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.movies: dict[int, dict[str, Any]] = {}
        for number, (title, _, _, library) in enumerate(FILMS, 1):
            if library:
                self.add(number, FOLDERS[library], monitored=title != "Charade")
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def add(self, number: int, folder: str, *, monitored: bool) -> None:
        self.movies[number] = CATALOGUE[number - 1] | {
            "id": number,
            "path": f"{folder}/{number}",
            "monitored": monitored,
        }

    def answer(self, method: str, route: str, query: dict[str, str], body: Any) -> tuple[int, Any]:
        term = query.get("term", "").lower()
        match method, route:
            case "GET", "system/status":
                return 200, {"appName": "Radarr", "version": "sample"}
            case "GET", "rootfolder":
                return 200, [{"path": path} for path in FOLDERS.values()]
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


class _Handler(BaseHTTPRequestHandler):
    server: SampleRadarr

    def do_GET(self) -> None:
        url, sent = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        route, query = url.path.removeprefix("/api/v3/"), dict(parse_qsl(url.query))
        status, body = self.server.answer(self.command, route, query, json.loads(sent or "null"))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_POST = do_PUT = do_GET  # noqa: N815

    def log_message(self, *args: Any, **options: Any) -> None:
        pass
