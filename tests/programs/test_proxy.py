"""The names are never looked up: each request goes to the test's server, with the Host that a browser would send."""

import socket
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import requests
from django.core.exceptions import ImproperlyConfigured
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from kandev.environment import app_url
from tests.programs.test_app import until
from tests.support.waiting import wait_for

APP = Path(__file__).parents[1] / "support/dev_server.py"


@pytest.fixture
def install(install):
    install.env |= {"KANDEV_PUBLIC_URL": install.url, "KANDEV_APP_URL": "http://apps.test"}
    return install


class Visitor:
    def __init__(self, server, run):
        self.server, self.origin, self.cookie = server, run["proxy_url"].removesuffix("/"), ""
        self.host = urlsplit(self.origin).netloc

    def ask(self, target, method="GET", headers=(), **options):
        headers = {"Host": self.host, "Cookie": self.cookie} | dict(headers)
        target = target.removeprefix(self.origin)
        return self.server.http(method, target, None, headers, allow_redirects=False, **options)

    def ticket(self, browser, target="/"):
        return browser.get(self.ask(target).headers["Location"], allow_redirects=False)

    def enter(self, browser, target="/"):
        entered = self.ask(self.ticket(browser, target).headers["Location"])
        self.cookie = entered.headers["Set-Cookie"].partition(";")[0]
        return entered

    def connection(self):
        return self.server.cleanup.enter_context(socket.create_connection(("127.0.0.1", self.server.port)))

    def socket(self, origin=None):
        options = {"origin": origin or self.origin, "additional_headers": {"Cookie": self.cookie}, "open_timeout": 60}
        opened = connect(f"ws://{self.host}/hot?a=1", sock=self.connection(), subprotocols=["hot"], **options)
        return self.server.cleanup.enter_context(opened)


def test_the_proxy_serves_an_app_to_members_alone_and_for_as_long_as_they_are(workshop):
    server, tasks = workshop.server, [workshop.task(), workshop.task()]
    workshop.set(run_command=f"{sys.executable} {APP}", shares=[{"path": str(APP)}])
    for task in tasks:
        server.ok("POST", f"/api/tasks/{task}/run")
    run, other_run = (until(server, task, "running") for task in tasks)
    visitor, other, browser = Visitor(server, run), Visitor(server, other_run), server.sign_in("member")

    assert visitor.ask("/", "POST").status_code == 403
    assert visitor.ticket(requests).headers["Location"].startswith("/sign-in")
    assert visitor.ticket(server.sign_in("stranger")).status_code == 404
    with pytest.raises(InvalidStatus, match="403"):
        visitor.socket()
    assert visitor.ask("/", headers={"Host": "task-0.apps.test"}).status_code == 404

    ticket = visitor.ticket(browser).headers["Location"]
    assert [visitor.ask(ticket).status_code for _twice in range(2)] == [302, 403]
    assert other.ask(visitor.ticket(browser).headers["Location"].removeprefix(visitor.origin)).status_code == 403
    assert visitor.enter(browser, "/a%20b?c=%2F").headers["Location"] == f"{visitor.origin}/a%20b?c=%2F"
    other.cookie = visitor.cookie
    assert other.ask("/").status_code == 302

    headers = {"Origin": visitor.origin, "Cookie": f"a=1; {visitor.cookie}", "X-Forwarded-Host": visitor.host}
    seen = visitor.ask("/api/tasks/a%2Fb?c=%26", "PUT", headers, data=b"x" * 3 * 2**20).json()
    assert (seen["method"], seen["target"], seen["size"]) == ("PUT", "/api/tasks/a%2Fb?c=%26", 3 * 2**20)
    assert (f"http://{seen['host']}/", f"{seen['origin']}/", seen["cookie"]) == (run["url"], run["url"], "a=1")
    assert "x-forwarded-host" not in seen
    assert visitor.ask("/api/attachments", "POST", headers, data=b"x" * 3 * 2**20).json()["size"] == 3 * 2**20
    moved = visitor.ask("/move")
    assert (moved.headers["Location"], moved.headers["Set-Cookie"]) == (f"{visitor.origin}/there", "own=1; Path=/")
    assert "Content-Security-Policy" not in moved.headers

    assert visitor.ask("/", "POST", {"Origin": other.origin}).status_code == 403
    assert visitor.ask("/", headers={"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "script"}).status_code == 403
    with pytest.raises(InvalidStatus, match="403"):
        visitor.socket(other.origin)

    # More than the server works on at once.
    for _request in range(70):
        visitor.connection().sendall(
            f"GET /hang HTTP/1.1\r\nHost: {visitor.host}\r\nCookie: {visitor.cookie}\r\n\r\n".encode()
        )
    wait_for(lambda: server.ok("GET", f"/api/tasks/{tasks[0]}/run")["log"].count("hanging") == 70, "them all")

    hot, lines = visitor.socket(), visitor.ask("/stream", stream=True).iter_lines()
    for message in ("é", b"\xff"):
        hot.send(message)
        assert hot.recv(60) == message
    assert (hot.subprotocol, next(lines)) == ("hot", b"first")
    workshop.set(members=["admin"])
    with pytest.raises(ConnectionClosed):
        hot.recv(60)
    with pytest.raises(requests.exceptions.ChunkedEncodingError):
        next(lines)
    assert visitor.ask("/", "POST").status_code == 403

    browser = server.sign_in("admin")
    visitor.enter(browser)
    assert visitor.ask("/").ok
    browser.post(f"{server.url}/sign-out", {"csrfmiddlewaretoken": browser.cookies["kandev_csrf"]})
    assert visitor.ask("/").status_code == 302


@pytest.mark.parametrize(
    ("apps", "public", "complaint"),
    [
        ("https://apps.example", None, "needs KANDEV_PUBLIC_URL"),
        ("https://apps.kandev.example", "https://kandev.example", "apart"),
        ("https://kandev.example:8443", "https://kandev.example", "apart"),
        ("https://example", "https://kandev.example", "apart"),
        ("https://*.apps.example", "https://kandev.example", "domain name"),
        ("http://192.0.2.1", "https://kandev.example", "domain name"),
    ],
)
def test_an_address_for_apps_that_would_not_work_or_not_be_safe_is_refused(monkeypatch, apps, public, complaint):
    monkeypatch.setenv("KANDEV_APP_URL", apps)
    with pytest.raises(ImproperlyConfigured, match=complaint):
        app_url(public)
