"""What a sandbox reaches, tried from Shell, and again with no sandbox. test_promises.py runs this in a namespace."""

import contextlib
import os
import shlex
import sys
from pathlib import Path

import psutil
import pytest
import requests

from tests.support.internet import LINK_LOCAL, PRIVATE, PUBLIC, Internet
from tests.support.machine import facts_of, is_alive
from tests.support.project import Project
from tests.support.repositories import Checkout
from tests.support.waiting import wait_for

PYTHON = f"{shlex.quote(sys.executable)} -I -S"
SHELL = [sys.executable, "-P", "-m", "kandev_runner.shell"]


def get(url, options=""):
    return f"test \"$(curl -sf {options} '{url}')\" = ok"


def raw(host, port):
    """Ask with no proxy, as a database's client would."""
    return rf"exec 3<>/dev/tcp/{host}/{port} && printf 'GET / HTTP/1.1\r\n\r\n' >&3 && head -1 <&3 | grep 200"


def until(command):
    return f"until {command}; do sleep 0.05; done"


class Site(Project):
    """A workspace of its own in a repository, with every default."""

    def __init__(self, server, folder):
        self.server, self.checkout = server, Checkout.create(folder / "work", {"index.html": "ok"})
        self.workspace = server.ok("POST", "/api/workspaces", name="W", path=str(folder / "work"), members=["member"])
        self.route = f"/api/workspaces/{self.workspace['id']}"
        server.ok("PATCH", "/api/settings/queue", auto_merge_enabled=False)

    def set(self, **fields):
        return self.server.ok("PATCH", self.route, **fields)

    def profile(self, command=SHELL, **fields):
        """An agent that runs its prompt as a script."""
        return self.server.ok("POST", "/api/agents", name="Own", command=command, **fields)["id"]

    def run(self, session, script):
        before = len(self.said(session))
        self.add(session, script)
        assert not (status := self.until(session))["paused_reason"], (status["paused_detail"], self.said(session))
        return "".join(self.said(session)[before:]).strip()

    def worked(self, session, attempts):
        lines = [f"if ( {command} ) >/dev/null 2>&1; then echo '{name}'; fi" for name, command in attempts.items()]
        return set(self.run(session, "\n".join(lines)).splitlines())

    def hosts(self, session):
        found = self.server.ok("GET", f"/api/tasks/{session['task_id']}/network", user="member")["hosts"]
        return {each["host"]: (each["allowed"], each["count"]) for each in found}

    def refusals(self, session):
        return [notice for notice in self.messages(session, "notice") if "refused a connection" in notice["text"]]


@pytest.fixture(scope="module")
def internet():
    assert (os.getuid(), "CapEff:\t0000000000000000" in Path("/proc/self/status").read_text()) == (1000, True)
    with Internet() as internet:
        yield internet


def started(install, **env):
    (install.folder / "user").mkdir()
    kept = {name: value for name, value in install.env.items() if not name.lower().endswith("_proxy")}
    install.env = kept | {"HOME": str(install.folder / "user"), "KANDEV_MAX_AGENTS": "30"} | env
    return install.start()


@pytest.fixture(scope="module")
def shared_server(internet, pristine_install, tmp_path_factory):
    with pristine_install.copy(tmp_path_factory.mktemp("server"), None) as install:
        yield started(install)


@pytest.fixture
def site(shared_server, tmp_path):
    yield Site(shared_server, tmp_path)
    assert "Traceback" not in shared_server.log.read_text()


def holders(server):
    found = []
    for process in server.family():
        with contextlib.suppress(psutil.Error):
            found += [process] * ("network.holder" in " ".join(process.cmdline()) and process.name() != "bwrap")
    return found


def test_each_setting_reaches_what_it_says_and_no_more(site):
    site.set(allowed_hosts=["files.example", "*.cdn.example", "registry.corp:8080", "localhost:5432", "localhost:80"])
    listed = {
        "a listed name": get("http://files.example/"),
        "a listed name, by a tunnel": get("http://files.example:443/", "--proxytunnel"),
        "a name below a wildcard": get("http://a.cdn.example/"),
        "a private host that is named": get("http://registry.corp:8080/"),
        "the database, with no proxy": raw("localhost", 5432),
        "a low port of loopback": raw("127.0.0.1", 80),
    }
    public = {
        "another name": get("http://other.example/"),
        "another port": get("http://files.example:8080/"),
        "a public address": get(f"http://{PUBLIC}/"),
    }
    never = {
        "past the proxy": raw(PUBLIC, 80),
        "another port of a private host": get("http://registry.corp/"),
        "a private address": get(f"http://{PRIVATE}/"),
        "a link-local address": get(f"http://{LINK_LOCAL}/"),
        "a private host below a wildcard": get("http://inner.cdn.example/"),
        "a link-local host below a wildcard": get("http://link.cdn.example/"),
        "loopback below a wildcard": get("http://loop.cdn.example/"),
        "another port of loopback": raw("127.0.0.1", 8080),
        "loopback, through the proxy": get("http://127.0.0.1:8080/", "--noproxy ''"),
        "loopback, by another address": get("http://127.0.0.2:8080/"),
        "loopback, written as IPv6": get("http://[::ffff:127.0.0.1]:8080/"),
        "Kandev": f"curl -sf --noproxy '' {site.server.url}/healthz",
    }
    attempts, session = listed | public | never, site.session("shell")
    assert (site.workspace["sandbox"], site.workspace["network"]) == (True, "listed")
    assert site.worked(session, attempts) == set(listed)
    site.set(network="public")
    assert site.worked(session, attempts) == {*listed, *public}
    site.set(network="host")
    assert site.worked(session, attempts) == set(attempts)
    site.set(network="listed", sandbox=False)
    assert site.worked(session, attempts) == set(attempts)


def test_kandevs_own_port_is_refused_under_any_name(site):
    port = site.server.port
    refused = site.server.http("PATCH", site.route, json={"allowed_hosts": [f"127.0.0.1:{port}"]})
    assert (refused.status_code, "Kandev itself" in refused.json()["error"]) == (400, True)
    site.set(allowed_hosts=[f"loop.cdn.example:{port}", "loop.cdn.example:8080"])
    session = site.session("shell")
    said = site.run(session, f"curl -s http://loop.cdn.example:8080/ http://loop.cdn.example:{port}/healthz")
    assert said == f"okKandev's sandbox does not allow loop.cdn.example:{port}"
    assert [notice["details"] for notice in site.refusals(session)] == [{}]


def test_a_refusal_is_told_once_and_one_press_allows_the_host_at_once(site):
    session, server = site.session("shell"), site.server
    route = f"/api/tasks/{session['task_id']}/network"
    said = site.run(
        session, "curl -si http://files.example/; curl -sv https://files.example/ 2>&1 | grep '< HTTP' || :"
    )
    assert said.count("HTTP/1.1 403 Kandev's sandbox does not allow files.example") == 2
    assert site.hosts(session) == {"files.example": (False, 2)}
    assert [notice["details"] for notice in site.refusals(session)] == [{"host": "files.example", "allowed": False}]

    # One turn, which waits for each change.
    database = "curl -s --noproxy '' http://localhost:5432/"
    waits = [until(get("http://files.example/")), database, until(f"( {raw('localhost', 5432)} )")]
    site.add(session, "\n".join([*waits, "exec 3<>/dev/tcp/localhost/5432; echo connected; cat <&3; echo cut"]))
    wait_for(lambda: site.hosts(session)["files.example"][1] > 2, "the script to ask again")
    assert server.http("POST", route, "member", json={"host": "files.example"}).status_code == 403
    assert server.http("GET", route, "stranger").status_code == 404
    assert server.http("POST", route, json={"host": "other.example"}).status_code == 400
    for _click in range(2):
        server.ok("POST", route, host="files.example")
    wait_for(lambda: "localhost:5432" in site.hosts(session), "the next refusal")
    count = site.hosts(session)["localhost:5432"][1]
    server.ok("POST", route, host="localhost:5432")
    assert server.ok("GET", site.route)["allowed_hosts"] == ["files.example", "localhost:5432"]
    assert [notice["details"]["allowed"] for notice in site.refusals(session)] == [True, True]
    wait_for(lambda: site.hosts(session)["localhost:5432"] == (True, count + 2), "the connection that stays open", 30)
    site.set(allowed_hosts=[])
    site.until(session)
    assert site.said(session)[-1].strip().endswith("cut")
    assert site.worked(session, {"files": get("http://files.example/"), "database": raw("localhost", 5432)}) == set()
    assert len(site.refusals(session)) == 3


def test_an_agent_reaches_its_provider_and_its_profiles_hosts(site, tmp_path):
    (tmp_path / "bin").mkdir()
    (gemini := tmp_path / "bin/gemini").write_text(f"#!/bin/sh\nexec {shlex.join(SHELL)}\n")
    gemini.chmod(0o755)
    attempts = {
        "provider": get("http://cloudcode-pa.googleapis.com/"),
        "telemetry": get("http://play.googleapis.com/"),
        "local model": raw("localhost", 11434),
        "its own host": get("http://other.example/"),
    }
    known = site.session(site.profile([str(gemini)]))
    assert site.worked(known, attempts) == {"provider"}
    assert site.hosts(known)["play.googleapis.com"] == (False, 1)
    assert [notice["details"]["host"] for notice in site.refusals(known)] == ["other.example"]
    profile = site.profile(env={"OPENAI_BASE_URL": "http://127.0.0.1:11434/v1"}, allowed_hosts=["other.example"])
    assert site.worked(site.session(profile), attempts) == {"local model", "its own host"}
    assert site.worked(site.session("shell"), attempts) == set()


def test_a_submodule_is_fetched_from_the_host_that_the_checkout_names(site, internet):
    modules = '[submodule "lib"]\npath = lib\nurl = http://registry.corp/lib.git\n'
    site.checkout.write({".gitmodules": modules})
    site.checkout.git("add", ".gitmodules")
    site.checkout.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},lib")
    site.checkout.git("commit", "-m", "Add a submodule")
    internet.seen.clear()
    assert site.worked(site.session("shell"), {"later": get("http://registry.corp/")}) == set()
    assert internet.seen[0][0].startswith("GET /lib.git/info/refs")


def test_the_first_set_up_that_succeeds_teaches_its_hosts(site):
    def set_up():
        session = site.session("shell")
        site.add(session, "cat reached")
        return "failed" if site.until(session)["paused_reason"] else site.said(session)[-1].split()

    def command(*hosts):
        tries = (f"if {get(f'http://{host}/')}; then echo {host} >> reached; fi" for host in hosts)
        return "\n".join(["echo > reached", *tries])

    site.set(setup_command=f"{get('http://other.example/')}; false")
    assert (set_up(), site.set()["setup_hosts"]) == ("failed", [])

    learned = ["files.example", "registry.corp:8080"]
    site.set(setup_command=command(*learned, "loop.cdn.example", "link.cdn.example", LINK_LOCAL, "$(cat extra)"))
    assert (set_up(), site.set()["setup_hosts"]) == (learned, learned)
    site.checkout.commit("Name another host", {"extra": "other.example"})
    assert set_up() == learned
    attempts = {"learned": get("http://registry.corp:8080/"), "other": get("http://other.example/")}
    session = site.session("shell")
    assert site.worked(session, attempts) == {"learned"}

    site.set(setup_hosts=["files.example"])
    assert site.worked(session, attempts) == set()
    site.set(setup_command=command("other.example"))
    assert (set_up(), site.set()["setup_hosts"]) == (["other.example"], ["files.example", "other.example"])


def test_a_set_up_on_files_that_a_person_has_touched_teaches_nothing(site):
    site.set(setup_command=f"if {get('http://files.example/')}; then echo reached; fi > result")
    session = site.session("shell")
    task = f"/api/tasks/{session['task_id']}"
    browser = site.server.sign_in("admin")
    token = {"X-CSRFToken": browser.cookies["kandev_csrf"]}
    browser.post(f"{site.server.url}/tasks/{session['task_id']}/changes/restore", headers=token).raise_for_status()
    version = site.server.ok("GET", f"{task}/files/content?path=index.html")["version"]
    site.server.ok("PUT", f"{task}/files/content", path="index.html", text="mine", version=version)
    assert (site.run(session, "cat result"), site.set()["setup_hosts"]) == ("", [])


@pytest.mark.parametrize("sandbox", [True, False], ids=["sandboxed", "twin"])
def test_a_task_shares_its_loopback_with_its_app_alone(site, sandbox):
    serve = f"{PYTHON} -m http.server --bind 0.0.0.0"
    site.set(sandbox=sandbox, run_command=f"{serve} 3000 & {until(get('http://localhost:3000/'))}; exec {serve} $PORT")
    own, other = site.session("shell"), site.session("shell")
    route = f"/api/tasks/{own['task_id']}/run"
    site.server.ok("POST", route)
    run = wait_for(lambda: (now := site.server.ok("GET", route))["url"] and now, "the app")
    port, name = run["port"], run["url"].split("/")[2]
    attempts = {
        "app": get(run["url"]),
        "helper": get("http://localhost:3000/"),
        "helper, by a client that ignores NO_PROXY": get("http://localhost:3000/", "--noproxy ''"),
        "the same port": f"{PYTHON} -c 'import socket; socket.create_server((\"\", 3000))'",
    }
    assert site.worked(own, attempts) == set(attempts) - {"the same port"}
    assert site.worked(other, attempts) == ({"the same port"} if sandbox else set(attempts) - {"the same port"})

    def status(address, port=port, **headers):
        with contextlib.suppress(requests.ConnectionError):
            return requests.get(f"http://{address}:{port}/", headers=headers, allow_redirects=False).status_code

    assert status("127.0.0.1", Host=name, Cookie="own=1") == 200
    elsewhere = status("127.0.0.1", Cookie="kandev_session=1"), status(PRIVATE), status("127.0.0.1", 3000)
    assert (*elsewhere, run["is_exposed"]) == ((307, None, None, False) if sandbox else (200, 200, 200, True))
    site.server.ok("DELETE", route)
    assert status("127.0.0.1") is None


def test_bodies_pass_whole_and_a_connection_serves_one_host(site, internet):
    site.set(allowed_hosts=["files.example"])
    to_proxy = "exec 3<>/dev/tcp/127.0.0.1/${http_proxy##*:}"
    post = "curl -sf --data-binary @big http://files.example"
    second = (
        r"GET http://files.example/1 HTTP/1.1\r\nHost: other.example\r\n\r\nGET http://other.example/2 HTTP/1.1\r\n\r\n"
    )
    attempts = {
        "with a length": f"head -c 5000000 /dev/urandom > big; {post}/ | cmp - big",
        "in chunks": f"{post}/ -H 'Transfer-Encoding: chunked' | cmp - big",
        "by a tunnel": f"{post}:443/ --proxytunnel | cmp - big",
        "two at once": f"{to_proxy}; printf '{second}' >&3; grep -m1 -i ': close' <&3",
    }
    internet.seen.clear()
    assert site.worked(site.session("shell"), attempts) == set(attempts)
    assert [(line, headers["Host"]) for line, headers in internet.seen[3:]] == [("GET /1 HTTP/1.1", "files.example")]


def test_it_goes_through_the_servers_proxy_and_its_holder_ends_with_it(internet, install, tmp_path):
    proxy = f"http://user:p%40ss@{PRIVATE}:8080"
    site = Site(started(install, HTTP_PROXY=proxy, HTTPS_PROXY=proxy, NO_PROXY="other.example"), tmp_path)
    site.set(allowed_hosts=["unknown.example", "other.example", "*.cdn.example"])
    attempts = {
        "plain": get("http://unknown.example/plain"),
        "tunnel": get("http://unknown.example:443/tunnel", "--proxytunnel"),
        "exempt": get("http://other.example/exempt"),
        "not listed": get("http://files.example/"),
        "private": get("http://inner.cdn.example/"),
        "see the password": "env | grep p%40ss",
    }
    internet.seen.clear()
    assert holders(install) == []
    first = site.session("shell")
    assert site.worked(first, attempts) == {"plain", "tunnel", "exempt"}
    assert [(line.rpartition(" ")[0], headers["Proxy-Authorization"]) for line, headers in internet.seen] == [
        ("GET http://unknown.example/plain", "Basic dXNlcjpwQHNz"),
        ("CONNECT unknown.example:443", "Basic dXNlcjpwQHNz"),
        ("GET /tunnel", None),
        ("GET /exempt", None),
    ]
    own = site.session(site.profile(env={"HTTP_PROXY": "http://own:own@localhost:8080"}))
    site.run(own, attempts["plain"])
    assert internet.seen[-1][1]["Proxy-Authorization"] == "Basic b3duOm93bg=="

    assert len(holders(install)) == 2
    install.ok("DELETE", f"/api/tasks/{own['task_id']}")
    [killed] = wait_for(lambda: len(left := holders(install)) == 1 and left, "the deleted task's holder to end")
    agents = [each for each, name in facts_of(install.family(), "name").items() if name == "bwrap"]
    killed.kill()
    wait_for(lambda: not any(each.is_running() for each in agents), "the agent that has lost its network to end")
    site.run(first, attempts["plain"])
    [last] = holders(install)
    install.crash()
    wait_for(lambda: not is_alive(last.pid), "the holder to end")
