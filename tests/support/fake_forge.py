"""What the fakes of GitHub and GitLab share: the server, and one repository that people act on."""

import hashlib
import itertools
import json
import re
import threading
from collections import namedtuple
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace as Thing
from urllib.parse import parse_qsl, urlsplit

HEAD = "a" * 40
# `route` is the path as the forge's documents write it.
Exchange = namedtuple("Exchange", "method route query sent headers status answer")


class RefusedError(Exception):
    pass


def refuse(status, message="", headers=None):
    raise RefusedError(status, {"message": message}, headers or {})


def route(line):
    def mark(function):
        function.method, function.route = line.split()
        function.pattern = re.compile(re.sub(r"\{\w+\}", "([^/]+)", function.route))
        return function

    return mark


class Fake(ThreadingHTTPServer):
    """
    The repository team/app. `team` and `colleague` may write to it, and `stranger` may not.

    `lose` drops that many answers to a POST that took effect. `failure` is the status, message and headers of every
    answer. `denied` has parts of the routes that the token may not use. While `gate` is clear, nothing is answered.
    """

    TOKEN = "secret-token"
    WRITERS = ("team", "colleague")

    def __init__(self, under=""):
        super().__init__(("127.0.0.1", 0), Handler)
        self.under, self.site = under, f"http://127.0.0.1:{self.server_port}{under}"
        self.url, self.token = f"{self.site}/team/app", self.TOKEN
        self.issues, self.pulls, self.statuses, self.logs, self.exchanges = {}, {}, [], {}, []
        self.lose, self.failure, self.denied, self.page_size = 0, None, set(), 100
        self.gate, self.is_asked, self.ids = threading.Event(), threading.Event(), itertools.count(1000)
        self.gate.set()
        self.routes = [each for kind in type(self).__mro__ for each in vars(kind).values() if hasattr(each, "route")]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.gate.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        if self.gate.is_set():
            super().handle_error(request, address)

    @property
    def counted(self):
        """The calls that count towards GitHub's limit."""
        return sum(each.status != 304 for each in self.exchanges)

    def next_event_time(self, by, **fields):
        """Each is a second later than the last."""
        number = next(self.ids)
        at = datetime.fromtimestamp(1_700_000_000 + number, UTC).isoformat().replace("+00:00", "Z")
        return Thing(id=number, at=at, by=by, **fields)

    def _numbered(self, kept, by, **fields):
        number = len(self.issues) + len(self.pulls) + 1
        kept[number] = self.next_event_time(
            by, number=number, state="open", labels=[], events=[], comments=[], **fields
        )
        return number

    def item(self, number):
        return self.issues.get(int(number)) or self.pulls.get(int(number)) or refuse(404, "Not Found")

    def add_issue(self, by, title, text=""):
        return self._numbered(self.issues, by, title=title, text=text)

    def add_pull(self, branch, base="main", title="Work", text="", fork="", by="team"):
        """It takes any number from one branch, so that a second would show."""
        fields = {"head": HEAD, "commit": None, "has_conflict": False, "reviews": []}
        return self._numbered(self.pulls, by, branch=branch, base=base, title=title, text=text, fork=fork, **fields)

    def label(self, number, by, name):
        self.item(number).labels.append(name)
        self.item(number).events.append(self.next_event_time(by, kind="add", name=name))

    def unlabel(self, number, by, name):
        self.item(number).labels.remove(name)
        self.item(number).events.append(self.next_event_time(by, kind="remove", name=name))

    def edit(self, number, by, **fields):
        for name, value in fields.items():
            item = self.item(number)
            item.events.append(self.next_event_time(by, kind=name, old=getattr(item, name), new=value))
            setattr(item, name, value)

    def set_state(self, number, state):
        self.item(number).state = state

    def comment(self, number, by, text, *, path=None, line=None, first=None, review=None):
        fields = {"path": path, "line": line, "first": first, "review": review}
        made = self.next_event_time(by, text=text, is_resolved=False, is_outdated=False, **fields)
        self.item(number).comments.append(made)
        return made

    def review(self, number, by, verdict, text="", lines=()):
        """The verdict is APPROVED, REQUEST_CHANGES, COMMENT or PENDING. `lines` holds (path, line, text)."""
        self.item(number).reviews.append(review := self.next_event_time(by, verdict=verdict, text=text))
        return [self.comment(number, by, words, path=path, line=line, review=review) for path, line, words in lines]

    def set_status(self, commit, name, state, text=""):
        """Report on a commit as an outside service does: success, failure or pending."""
        self.statuses.append(self.next_event_time("team", commit=commit, name=name, state=state, text=text))

    def answer(self, method, path, query, sent, headers):
        """Return the route, the status, the body and the headers."""
        found = ((each, each.pattern.fullmatch(path.removeprefix(self.under))) for each in self.routes)
        handler, match = next(((each, m) for each, m in found if m and each.method == method), (None, None))
        try:
            if not (handler and path.startswith(self.under)):
                refuse(404, "Not Found")
            if not handler.route.startswith("/storage"):
                self._admit(handler, headers)
            body = handler(self, *match.groups(), **(sent or {}), **query)
        except RefusedError as error:
            return handler and handler.route, *error.args
        if method == "POST":
            return handler.route, 200 if handler.route.endswith("graphql") else 201, body, {}
        return handler.route, 200, *self._page(body, path, query)

    def _admit(self, handler, headers):
        if headers["Authorization"] != f"Bearer {self.token}":
            refuse(401, "Bad credentials")
        if self.failure:
            refuse(*self.failure)
        if any(part in f"{handler.method} {handler.route}" for part in self.denied):
            refuse(403, "Resource not accessible by personal access token")

    def _page(self, body, path, query):
        """A route that answers with a pair has its list under that key."""
        key, items = body if isinstance(body, tuple) else ("", body)
        if not isinstance(items, list):
            return body, {}
        size, page = min(int(query.get("per_page", 20)), self.page_size), int(query.get("page", 1))
        more = {"Link": f'<{path}?page={page + 1}>; rel="next"'} if page * size < len(items) else {}
        part = items[(page - 1) * size : page * size]
        return {"total_count": len(items), key: part} if key else part, more


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        forge, address = self.server, urlsplit(self.path)
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        query = dict(parse_qsl(address.query))
        forge.is_asked.set()
        forge.gate.wait()
        found, status, body, headers = forge.answer(self.command, address.path, query, sent, self.headers)
        data = body.encode() if isinstance(body, str) else json.dumps(body).encode()
        if (self.command, status) == ("GET", 200):
            headers["ETag"] = f'W/"{hashlib.sha256(data).hexdigest()}"'
            if self.headers["If-None-Match"] == headers["ETag"]:
                status, data, headers = 304, b"", {}
        forge.exchanges.append(Exchange(self.command, found, query, sent, dict(self.headers), status, body))
        if status == 201 and forge.lose:
            forge.lose -= 1
            return
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_PATCH = do_PUT = do_GET  # noqa: N815

    def log_message(self, *arguments):
        pass
