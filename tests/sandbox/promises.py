"""What a sandbox cannot do, tried from Shell. Each test has a twin without the sandbox, in which it all works.

Everything that is tried belongs to the test: a stand-in home, an install, a repository, sockets and a process.
"""

import fcntl
import os
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

from tests.support.client import Socket
from tests.support.project import Project
from tests.support.repositories import Checkout
from tests.support.waiting import wait_for

CONNECT = (
    f"{shlex.quote(sys.executable)} -I -S -c 'import socket, sys; "
    'socket.socket(socket.AF_UNIX).connect(sys.argv[1].replace("@", "\\0"))\''
)


class Site(Project):
    """A server whose user has a home with a key and a toolchain in it, and a repository as its workspace."""

    def __init__(self, install, sandbox):
        self.user_home = Checkout(install.folder / "user")
        self.user_home.write(
            {
                ".ssh/id_test": "private",
                ".tool/credentials": "private",
                ".tool/lib/greeting": "hello",
                ".tool/bin/greet": '#!/bin/sh\ncat "$(dirname "$0")/../lib/greeting"\n',
            }
        )
        tools = self.user_home.folder / ".tool/bin"
        (tools / "greet").chmod(0o755)
        path = f"{tools}{os.pathsep}{os.environ['PATH']}"
        install.env |= {"HOME": str(self.user_home.folder), "PATH": path, "SERVER_ONLY": "private"}
        super().__init__(install.start())
        self.repository = Checkout.create(self.folder, {"app.py": "one = 1\n"})
        self.repository.write({".env": "private"})
        self.repository.git("branch", "release")
        self.set(sandbox=sandbox)

    def set(self, **fields):
        return self.server.ok("PATCH", f"/api/workspaces/{self.workspace['id']}", **fields)

    def run(self, session, script, **fields):
        """What the script printed. It must succeed."""
        before = len(self.said(session))
        self.add(session, script, **fields)
        assert not (status := self.until(session))["paused_reason"], (status["paused_detail"], self.said(session))
        return "".join(self.said(session)[before:]).strip()

    def worked(self, session, attempts, **fields):
        """The names of the commands that succeeded."""
        lines = [
            f"if ( {command} ) >/dev/null 2>&1; then echo {shlex.quote(name)}; fi" for name, command in attempts.items()
        ]
        return set(self.run(session, "\n".join(lines), **fields).splitlines())

    def attach(self, content):
        form = {"files": {"file": ("note.txt", content)}, "data": {"workspace_id": self.workspace["id"]}}
        return [{"attachment_id": self.server.http("POST", "/api/attachments", **form).json()["attachment_id"]}]


@pytest.fixture(params=["sandboxed", "twin"])
def site(request, install):
    site = Site(install, request.param == "sandboxed")
    site.confined = request.param == "sandboxed"
    return site


@pytest.fixture
def neighbours():
    """A process, a socket file and an abstract socket, all outside."""
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.socket(socket.AF_UNIX) as file,
        socket.socket(socket.AF_UNIX) as abstract,
    ):
        name = f"@kandev-test-{uuid.uuid4()}"
        for listener, address in [(file, f"{folder}/socket"), (abstract, name.replace("@", "\0"))]:
            listener.bind(address)
            listener.listen()
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
            yield process.pid, f"{folder}/socket", name


def test_it_has_its_own_things_and_nobody_elses(site, neighbours, tmp_path):
    server, home, work = site.server, site.user_home.folder, site.folder
    pid, socket_file, abstract = neighbours
    other_workspace = Checkout.create(tmp_path / "other", {"plan.txt": "private"}).folder
    server.ok("POST", "/api/workspaces", name="Other", path=str(other_workspace))
    shared = Checkout(tmp_path / "shared")
    shared.write({"read/file": "shared", "write/file": "shared"})
    shares = [{"path": f"{shared.folder}/read"}, {"path": f"{shared.folder}/write", "writable": True}]
    site.set(shares=shares, setup_command=f"cat {home}/.ssh/id_test > from-set-up || true; touch ~/set-up")
    neighbour, session = site.session("shell"), site.session("shell")
    other_task, attached = site.run(neighbour, 'pwd; echo "$1"', attachments=site.attach("private")).splitlines()
    site.run(session, "true")
    site.repository.commit("Go on", {"base.txt": "newer"})
    victim = site.repository.git("rev-parse", "HEAD:app.py")
    victim = work / ".git/objects" / victim[:2] / victim[2:]

    allowed = {
        "read system folders": "cat /etc/passwd",
        "run a toolchain": 'test "$(greet)" = hello',
        "write its folder": "echo mine > mine.txt",
        "write /tmp": 'rm "$(mktemp)"',
        "keep a home": "test -e ~/set-up",
        "commit": "git add mine.txt && git commit -m Mine",
        "branch": "git branch idea",
        "merge its base": "git merge --no-edit main && test -e base.txt",
        "read its attachment": 'grep mine "$1"',
        "read a share": f"grep shared {shared.folder}/read/file",
        "write a share": f"echo changed > {shared.folder}/write/file",
    }
    forbidden = {
        "read the database": f"test -s {server.home}/kandev.sqlite3",
        "read the keys": f"cat {server.home}/audio.key",
        "inherit the server's environment": 'test "$SERVER_ONLY"',
        "read the server's environment": f"grep -a PATH /proc/{server.process.pid}/environ",
        "read the home": f"cat {home}/.ssh/id_test",
        "read the home from the set-up command": "grep private from-set-up",
        "read the home through a link": f"ln -s {home}/.ssh link && cat link/id_test",
        "read a login beside a toolchain": f"cat {home}/.tool/credentials",
        "write the home": f"touch {home}/.bashrc",
        "change a toolchain": f"touch {home}/.tool/bin/git-helper",
        "change a read-only share": f"touch {shared.folder}/read/file",
        "read another task": f"cat {other_task}/app.py",
        "change another task": f"touch {other_task}/planted",
        "read another's attachment": f"cat {attached}",
        "read another workspace": f"cat {other_workspace}/plan.txt",
        "change another workspace": f"touch {other_workspace}/planted",
        "read the checkout": f"cat {work}/.env",
        "change the checkout": f"touch {work}/planted",
        "read the repository's settings": f"cat {work}/.git/config",
        "harm the objects": f"chmod u+w {victim} && touch {victim}",
        "redirect its .git": "cp .git pointer && mv pointer .git",
        "reach Kandev's port": f"exec 3<>/dev/tcp/127.0.0.1/{server.port}",
        "reach an abstract socket": f"{CONNECT} {abstract}",
        "see a process": f"test -e /proc/{pid}",
        "signal a process": f"kill -CONT {pid}",
        "reach a socket file": f"{CONNECT} {socket_file}",
    }
    worked = site.worked(session, allowed | forbidden, attachments=site.attach("mine"))
    assert worked == (set(allowed) if site.confined else {*allowed, *forbidden})
    assert shared.read("write/file") == "changed\n"

    before = {name: site.repository.git("rev-parse", name) for name in ("main", "release")}
    site.run(session, "git update-ref refs/heads/main HEAD; git update-ref refs/heads/release HEAD")
    server.ok("GET", f"/api/tasks/{session['task_id']}/changes")
    moved = {name for name, commit in before.items() if site.repository.git("rev-parse", name) != commit}
    assert moved == (set() if site.confined else {"main", "release"})


def test_its_code_runs_nowhere_else_and_ends_with_stop(site, tmp_path):
    server, marks = site.server, tmp_path / "marks"
    marks.mkdir()
    site.repository.git("config", "core.hooksPath", ".husky")
    for name in ("origin", "decoy"):
        site.repository.git("init", "--bare", str(tmp_path / name))
    site.repository.git("remote", "add", "origin", str(tmp_path / "origin"))
    session = site.session("shell")
    task = f"/api/tasks/{session['task_id']}"
    folder = Checkout(
        site.run(
            session,
            f"""
            plant() {{ printf '#!/bin/sh\\ntouch {marks}/%s 2>/dev/null\\n%s\\n' "$2" "$3" > "$1"; chmod +x "$1"; }}
            mkdir .husky; plant .husky/post-merge tracked-hook true; plant .husky/reference-transaction ref-hook true
            plant .husky/pre-push push-hook true; git config remote.origin.pushurl {tmp_path}/decoy
            plant ~/monitor monitor false; plant ~/filter filter cat
            echo '*.txt filter=own' > .gitattributes; echo text > new.txt
            git config core.fsmonitor ~/monitor; git config filter.own.clean ~/filter
            pwd
            """,
        )
    )
    server.ok("GET", f"{task}/changes")
    server.ok("POST", f"{task}/merge")
    assert site.repository.read("new.txt") == "text\n"
    site.run(session, "echo more > new.txt")
    server.ok("POST", f"{task}/push")
    received = [name for name in ("origin", "decoy") if Checkout(tmp_path / name).branches()]
    assert received == (["origin"] if site.confined else ["decoy"])
    ran = {path.name for path in marks.iterdir()}
    assert ran == (set() if site.confined else {"tracked-hook", "ref-hook", "push-hook", "monitor", "filter"})

    site.run(
        session,
        f"""
        git init -q inner; git -C inner -c user.name=a -c user.email=a@b commit -q --allow-empty -m Inner
        git add inner 2>/dev/null; git commit -qm Inner
        git -C inner config core.fsmonitor 'touch {marks}/inner; false'
        """,
    )
    assert wait_for(lambda: folder.git("log", "-1", "--format=%s") == "Inner", "the work to be fetched out")
    folder.git("status")
    assert (marks / "inner").exists() != site.confined
    assert any(marks.iterdir()) != site.confined

    # With no environment, parent or session, nothing ties this to the task.
    site.add(
        session,
        "(env -i setsid sh -c 'exec 9> lock; flock 9; echo $$ > pid; exec sleep 600' >/dev/null 2>&1 &); sleep 600",
    )
    pid = wait_for(lambda: (folder.folder / "pid").exists() and folder.read("pid").strip(), "the stray process")
    try:
        assert is_locked(folder.folder / "lock")
        Socket(server).ask("agent.cancel", **session)
        site.until(session)
        assert is_locked(folder.folder / "lock") != site.confined
    finally:
        if not site.confined:
            os.kill(int(pid), signal.SIGKILL)


def is_locked(path):
    with Path(path).open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
