"""A stand-in for Radarr or Sonarr, which no package registry carries: a real HTTP server on loopback.

    with FakeArr("radarr") as radarr:
        gate = radarr.hold("POST", "movie", after_effect=True)  # the add happens, and its answer hangs
        ...
        radarr.posts  # every add that arrived, as Calls. `writes` has the other changes too.

It knows a few titles by name, and makes one up for any id from 1,000,000 on.
"""

import contextlib
import copy
import json
import threading
from collections import defaultdict, deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.support.waiting import wait_for

API_KEY = "0123456789abcdef0123456789abcdef"
# In every error that the fake sends, so that tests can look for a leak.
PROVIDER_TEXT = "words-of-the-provider"
MADE_UP_IDS = 1_000_000
EPISODES_A_SEASON = 2
# The route under which `script` and `hold` know the read of the whole list, which the server makes when it likes.
EVERYTHING = "everything"


def _title(title, year, genres, certification, language, seasons=None, **ids):
    described = {"title": title, "year": year, "genres": genres, "certification": certification, **ids}
    described |= {"originalLanguage": {"id": 1, "name": language}, "overview": f"What happens in {title}."}
    if seasons:
        described["seasons"] = [{"seasonNumber": number, "monitored": number > 0} for number in range(seasons + 1)]
    return described


CATALOGUES = {
    "radarr": [
        _title("The Matrix", 1999, ["Action", "Science Fiction"], "R", "English", tmdbId=603, imdbId="tt0133093")
        | {"studio": "Village Roadshow Pictures", "runtime": 136},
        _title("Spirited Away", 2001, ["Animation", "Family"], "PG", "Japanese", tmdbId=129, imdbId="tt0245429")
        | {"studio": "Studio Ghibli", "runtime": 125},
    ],
    "sonarr": [
        _title("Breaking Bad", 2008, ["Drama"], "TV-MA", "English", 5, tvdbId=81189, tmdbId=1396, imdbId="tt0903747")
        | {"network": "AMC", "runtime": 47},
    ],
}


@dataclass(frozen=True)
class Call:
    method: str
    # Below /api/v3/, such as "movie/lookup".
    route: str
    query: dict
    body: dict | None


@dataclass
class Reply:
    """`body` is sent as JSON unless it is bytes. `trickle` is "headers" or "body": that part never ends."""

    status: int = 200
    body: object = b""
    headers: dict = field(default_factory=dict)
    trickle: str | None = None


class Gate:
    """Keeps calls waiting until it is opened."""

    def __init__(self, after_effect):
        self.after_effect, self.opened, self.held = after_effect, threading.Event(), []

    def wait_for(self, calls=1):
        wait_for(lambda: len(self.held) >= calls, f"{calls} calls to reach the fake")

    def open(self):
        self.opened.set()


def refusal(code):
    return Reply(400, [{"propertyName": "Path", "errorMessage": f"{PROVIDER_TEXT} {API_KEY}", "errorCode": code}])


class FakeArr:
    def __init__(self, kind="radarr", *, version=None, url_base="", roots=None):
        self.kind, self.url_base, self.api_key, self.starting = kind, url_base, API_KEY, False
        self.resource, self.id_name = ("movie", "tmdbId") if kind == "radarr" else ("series", "tvdbId")
        self.version = version or {"radarr": "6.1.1.10360", "sonarr": "4.0.16.2944"}[kind]
        self.roots = roots or (["/movies", "/movies-4k", "/kids"] if kind == "radarr" else ["/tv", "/anime"])
        self.inaccessible = set()
        self.profiles = [{"id": 1, "name": "Any"}, {"id": 4, "name": "HD-1080p"}]
        self.tags = [{"id": 1, "label": "requested"}, {"id": 2, "label": "kids"}]
        self.catalogue, self.titles, self.calls = list(CATALOGUES[kind]), {}, []
        # By TVDB id.
        self.episodes = {}
        self._scripts, self._gates = defaultdict(deque), {}
        self._lock, self.closed = threading.Lock(), threading.Event()
        self.http = _Server(("127.0.0.1", 0), _Handler)
        self.http.fake = self
        self.origin = f"http://127.0.0.1:{self.http.server_port}"
        self.url = self.origin + url_base

    def __enter__(self):
        threading.Thread(target=self.http.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.close()

    def close(self):
        self.closed.set()
        for gate in self._gates.values():
            gate.open()
        self.http.shutdown()
        self.http.server_close()

    # For tests

    @property
    def posts(self):
        return [call for call in self.calls if (call.method, call.route) == ("POST", self.resource)]

    @property
    def writes(self):
        return [(call.route, call.body) for call in self.calls if call.method != "GET"]

    @property
    def methods(self):
        return [call.method for call in self.calls]

    def has(self, external_id, path, monitors=None, **fields):
        """A title that somebody else added. `monitors` lists the seasons that are on."""
        added = {"id": len(self.titles) + 1, "path": path, "monitored": True}
        title = self.titles[external_id] = copy.deepcopy(self._known(external_id) | added | fields)
        for season in title.get("seasons", []) if monitors is not None else []:
            season["monitored"] = season["seasonNumber"] in monitors
        self.episodes[external_id] = [
            {"id": 1000 * title["id"] + 10 * season["seasonNumber"] + number, "hasFile": False, **season}
            for season in title.get("seasons", [])
            for number in range(1, EPISODES_A_SEASON + 1)
        ]

    def script(self, method, route, *replies, after_effect=False):
        """Replace the next answers on this route. A reply of None leaves that answer as it is."""
        self._scripts[method, route].extend((reply, after_effect) for reply in replies)

    def hold(self, method, route, after_effect=False):
        """Make every call on this route hang, before or after it has done its work."""
        self._gates[method, route] = Gate(after_effect)
        return self._gates[method, route]

    # The server

    def answer(self, method, target, key, body):
        url, prefix = urlsplit(target), f"{self.url_base}/api/v3/"
        route = url.path.removeprefix(prefix)
        if (method, route, url.query) == ("GET", self.resource, ""):
            route = EVERYTHING
        call = Call(method, route, dict(parse_qsl(url.query)), body)
        self.calls.append(call)
        if not url.path.startswith(prefix):
            return Reply(307, headers={"Location": self.url_base + target})
        if self.starting:
            return Reply(503, {"errorMessage": f"Starting up. {PROVIDER_TEXT}"})
        if key != self.api_key:
            return Reply(401)
        script = self._scripts[method, call.route]
        scripted, after_effect = script.popleft() if script else (None, False)
        self._pass_gate(call, after_effect=False)
        with self._lock:
            own = self._act(call) if after_effect or not scripted else None
        self._pass_gate(call, after_effect=True)
        return scripted or own

    def _pass_gate(self, call, after_effect):
        gate = self._gates.get((call.method, call.route))
        if gate and gate.after_effect == after_effect:
            gate.held.append(call)
            gate.opened.wait()

    @property
    def _is_sonarr_3(self):
        return self.kind == "sonarr" and self.version.startswith("3.")

    def _act(self, call):
        if call.route == self.resource and call.method == "POST":
            return self._add(call.body)
        if call.method != "GET":
            return self._change(call)
        if call.route == "episode" and self.kind == "sonarr":
            episodes = self.episodes[self._with_id(int(call.query["seriesId"]))["tvdbId"]]
            return Reply(200, [each for each in episodes if str(each["seasonNumber"]) == call.query["seasonNumber"]])
        if call.route in (self.resource, EVERYTHING):
            wanted = call.query.get(self.id_name)
            return Reply(200, [self._listed(key) for key in self.titles if wanted in (None, str(key))])
        answers = {
            f"{self.resource}/lookup": self._look_up(call.query.get("term", "")),
            "system/status": {"appName": self.kind.title(), "version": self.version, "urlBase": self.url_base},
            "rootfolder": [
                {"id": number, "path": path, "accessible": path not in self.inaccessible, "freeSpace": 2**40}
                for number, path in enumerate(self.roots, 1)
            ],
            "qualityprofile": self.profiles,
            "tag": self.tags,
        }
        if self._is_sonarr_3:
            answers["languageprofile"] = [{"id": 2, "name": "English"}, {"id": 3, "name": "Japanese"}]
        return Reply(200, answers[call.route]) if call.route in answers else Reply(404, {"message": PROVIDER_TEXT})

    def _with_id(self, own_id):
        return next(title for title in self.titles.values() if title["id"] == own_id)

    def _listed(self, external_id):
        """Sonarr counts each season's episodes. All of the fake's have aired."""
        title = copy.deepcopy(self.titles[external_id])
        for season in title.get("seasons", []):
            own = [each for each in self.episodes[external_id] if each["seasonNumber"] == season["seasonNumber"]]
            season["statistics"] = {
                "episodeFileCount": sum(each["hasFile"] for each in own),
                "episodeCount": sum(each["hasFile"] or each["monitored"] for each in own),
                "totalEpisodeCount": len(own),
            }
        return title

    def _change(self, call):
        match self.kind, call.method, call.route:
            case "radarr", "PUT", "movie/editor":
                for own_id in call.body["movieIds"]:
                    self._with_id(own_id)["monitored"] = call.body["monitored"]
            case "sonarr", "POST", "seasonpass":
                # Without monitoringOptions, the episodes stay as they were.
                for sent in call.body["series"]:
                    series = self._with_id(sent["id"])
                    series["monitored"] = sent["monitored"]
                    switches = {season["seasonNumber"]: season["monitored"] for season in sent["seasons"]}
                    for season in series["seasons"]:
                        season["monitored"] = switches.get(season["seasonNumber"], season["monitored"])
            case "sonarr", "PUT", "episode/monitor":
                for episode in (each for episodes in self.episodes.values() for each in episodes):
                    if episode["id"] in call.body["episodeIds"]:
                        episode["monitored"] = call.body["monitored"]
            case _, "POST", "command":
                return Reply(201, {"id": 1, "name": call.body["name"], "status": "queued"})
            case _:
                return Reply(405)
        return Reply(202)

    def _known(self, external_id):
        if external_id >= MADE_UP_IDS:
            seasons = 3 if self.kind == "sonarr" else None
            return _title(f"Title {external_id}", 2020, [], "", "English", seasons, **{self.id_name: external_id})
        return next((title for title in self.catalogue if title[self.id_name] == external_id), None)

    def _look_up(self, term):
        prefix, _, value = term.partition(":")
        if f"{prefix}Id" == self.id_name:
            hits = list(filter(None, [self._known(int(value))]))
        elif prefix == "imdb" or (prefix == "tmdb" and not self._is_sonarr_3):
            hits = [title for title in self.catalogue if str(title.get(f"{prefix}Id")) == value]
        elif prefix == "tmdb":
            # Sonarr 3 takes it for a name, and a search by name finds something for almost anything.
            hits = self.catalogue
        else:
            hits = [title for title in self.catalogue if term.lower() in title["title"].lower()]
        unknown = ("tmdbId", "originalLanguage") if self._is_sonarr_3 else ()
        return [{key: value for key, value in hit.items() if key not in unknown} for hit in hits]

    def _add(self, body):
        noun, external_id, root = self.resource.title(), body.get(self.id_name, 0), body.get("rootFolderPath")
        if external_id in self.titles:
            return refusal(f"{noun}ExistsValidator")
        if root not in self.roots:
            return refusal("RootFolderExistsValidator")
        if body.get("qualityProfileId") not in [profile["id"] for profile in self.profiles]:
            return refusal("QualityProfileExistsValidator")
        if self._is_sonarr_3 and body.get("languageProfileId") not in (2, 3):
            return refusal("LanguageProfileExistsValidator")
        if not (known := self._known(external_id)) or (self.kind == "sonarr" and not body.get("title")):
            return refusal("NotEmptyValidator")
        slash = "/" if root.startswith("/") else "\\"
        path = f"{root.rstrip(slash)}{slash}{known['title']} ({known['year']})"
        if any(title["path"] == path for title in self.titles.values()):
            return refusal(f"{noun}PathValidator")
        fields = {
            "monitored": body.get("monitored", False),
            "tags": body.get("tags", []),
            "qualityProfileId": body["qualityProfileId"],
        }
        if self.kind == "sonarr":
            fields["monitorNewItems"] = body.get("monitorNewItems", "all")
            fields["seasons"] = _seasons(body.get("seasons") or known["seasons"], body["addOptions"].get("monitor"))
        self.has(external_id, path, **fields)
        return Reply(201, self.titles[external_id])


def _seasons(seasons, monitor):
    """`addOptions.monitor` overwrites the flags that were sent."""
    if not monitor:
        return seasons
    numbers = [season["seasonNumber"] for season in seasons]
    regular = [number for number in numbers if number]
    kept = {"none": [], "pilot": [], "firstSeason": regular[:1], "latestSeason": regular[-1:]}.get(monitor, regular)
    return [{"seasonNumber": number, "monitored": number in kept} for number in numbers]


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        length = int(self.headers.get("Content-Length", 0))
        sent = self.rfile.read(length)
        if len(sent) < length:
            # The caller was killed before its body was out, so nothing was asked.
            return
        if sent and self.headers["Content-Type"] != "application/json":
            reply = Reply(415)
        else:
            body = json.loads(sent) if sent else None
            reply = self.server.fake.answer(self.command, self.path, self.headers["X-Api-Key"], body)
        # The caller may have given up, or been killed.
        with contextlib.suppress(OSError):
            self.send(reply)

    do_POST = do_PUT = do_GET  # noqa: N815

    def send(self, reply):
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        length = {} if reply.trickle else {"Content-Length": len(body)}
        self.send_response(reply.status)
        for name, value in ({"Content-Type": "application/json"} | length | reply.headers).items():
            self.send_header(name, value)
        if reply.trickle == "headers":
            self.flush_headers()
        else:
            self.end_headers()
            self.wfile.write(body)
        while reply.trickle and not self.server.fake.closed.wait(0.02):
            self.wfile.write(b" ")

    def log_message(self, *arguments):
        pass


def add_library(server, arr, name="Movies", root=None, **fields):
    """Connect a running Kandev to this fake if need be, add a library on it, and return the library's id."""
    known = [each for each in server.ok("GET", "/api/routing/servers")["servers"] if each["url"] == arr.url]
    connection = {"name": arr.kind.title(), "kind": arr.kind, "url": arr.url, "api_key": arr.api_key}
    saved = known[0] if known else server.ok("POST", "/api/routing/servers", **connection)
    fields |= {"server_id": saved["id"], "root_folder_path": root or arr.roots[0], "quality_profile_id": 1}
    media_type = "movie" if arr.kind == "radarr" else "tv"
    return server.ok("POST", "/api/routing/libraries", name=name, media_type=media_type, **fields)["id"]


def seerr_notice(
    kind="MEDIA_APPROVED", request_id=1, subject="The Matrix (1999)", seasons=None, user="viewer", **media
):
    """The default JSON of Seerr's webhook. `media` overrides media_type, tmdbId and tvdbId."""
    media = {"media_type": "movie", "tmdbId": "603", "tvdbId": "", "status": "PENDING", "status4k": "UNKNOWN"} | media
    return {
        "notification_type": kind,
        "event": "Movie Request Approved" if media["media_type"] == "movie" else "Series Request Approved",
        "subject": subject,
        "message": "An overview.",
        "image": "",
        "media": media,
        "request": {"request_id": str(request_id), "requestedBy_username": user},
        "issue": None,
        "comment": None,
        "extra": [{"name": "Requested Seasons", "value": seasons}] if seasons else [],
    }
