"""A stand-in for the reads that Kandev makes of Seerr, on the same HTTP server as the fake Radarr."""

from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlsplit

from tests.support.fake_arr import Call, FakeArr, Reply

APPROVED, DECLINED, FAILED = 2, 3, 4
NAMES = {
    "movie/603": {"title": "The Matrix", "releaseDate": "1999-03-31"},
    "tv/1396": {"name": "Breaking Bad", "firstAirDate": "2008-01-20"},
}


class FakeSeerr(FakeArr):
    def __init__(self):
        super().__init__()
        self.requests = {}
        self.settings = {
            "radarr": [],
            "sonarr": [],
            "notifications/webhook": {"enabled": False, "types": 0, "options": {}},
        }

    def ask(self, number, tmdb_id=603, *, status=APPROVED, at=None, media=None, **fields):
        """Make or change a request."""
        self.requests[number] = {
            "id": number,
            "status": status,
            "type": "movie",
            "is4k": False,
            "updatedAt": (at or datetime.now(UTC)).isoformat().replace("+00:00", "Z"),
            "media": {"id": number, "tmdbId": tmdb_id, "tvdbId": None, "status": 3, "status4k": 1} | (media or {}),
            "seasons": [],
            "requestedBy": {"id": 2, "displayName": "viewer"},
        } | fields

    def answer(self, method, target, key, body):
        url = urlsplit(target)
        call = Call(method, url.path.removeprefix("/api/v1/"), dict(parse_qsl(url.query)), body)
        self.calls.append(call)
        if not url.path.startswith("/api/v1/"):
            return Reply(404)
        if key != self.api_key:
            return Reply(403, {"status": 403, "error": "You do not have permission to access this endpoint"})
        if (script := self._scripts[method, call.route]) and (scripted := script.popleft()[0]):
            return scripted
        if call.route == "request":
            order = "updatedAt" if call.query["sort"] == "modified" else "id"
            newest = sorted(self.requests.values(), key=lambda each: each[order], reverse=True)
            return Reply(200, {"results": newest[int(call.query["skip"]) :][: int(call.query["take"])]})
        if call.route.startswith("settings/"):
            return Reply(200, self.settings[call.route.removeprefix("settings/")])
        return Reply(200, NAMES[call.route]) if call.route in NAMES else Reply(500, {"message": "Unable to retrieve."})
