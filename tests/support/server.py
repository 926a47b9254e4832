"""A real `kandev serve` process, driven from outside."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import requests

from tests.support.forking import Fork, can_fork
from tests.support.machine import free_port
from tests.support.waiting import wait_for

KANDEV = Path(sys.executable).with_name("kandev")
PASSWORD = "correct horse battery"
PEOPLE = f"""
from kandev.accounts.people import create_account
from kandev.accounts.tokens import issue_token
from kandev.core.schema import migrate
migrate()
for name in ("admin", "member", "stranger"):
    print(name, issue_token(create_account(name, "{PASSWORD}", admin=name == "admin")))
"""


class Server:
    """One install in a scratch folder. Change `env` before `start`.

    Its processes are forked, with the libraries loaded. Set `cold` to measure one, or to test how it starts or ends.
    """

    def __init__(self, folder, database_url=None, program=KANDEV):
        self.folder, self.program, self.port = folder, program, free_port()
        self.home, self.log = folder / "home", folder / "server.log"
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {**os.environ, "KANDEV_HOME": str(self.home), "KANDEV_DATABASE_URL": database_url or ""}
        # With no bytecode cache, every start would compile Django again.
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)
        self.cold = program != KANDEV
        self.tokens = {}
        self.process = None
        self.seen = []
        self.cleanup = contextlib.ExitStack()

    def add_people(self):
        """The accounts admin, member and stranger, each with PASSWORD and a token."""
        self.tokens = dict(line.split() for line in self.command("shell", "-v0", "-c", PEOPLE).splitlines())

    def copy(self, folder, cluster):
        """A stopped copy of this install, which spares each test the migrations."""
        copy = Server(folder, cluster and cluster.create_database(self.env["KANDEV_DATABASE_URL"]))
        shutil.copytree(self.home, copy.home)
        copy.tokens = dict(self.tokens)
        return copy

    def sibling(self, name):
        """Another process of this install, as on another machine: with a data folder, a port and a log of its own."""
        (self.folder / name).mkdir()
        other = Server(self.folder / name)
        other.env, other.tokens = self.env | {"KANDEV_HOME": str(other.home)}, self.tokens
        return self.cleanup.enter_context(other)

    def launch(self, words, env, **streams):
        if self.cold or not can_fork(env):
            return psutil.Popen([self.program, *map(str, words)], env=env, cwd=self.folder, **streams)
        return Fork(words, env, self.folder, **streams)

    def run(self, *words, input="", **env):  # noqa: A002
        with contextlib.ExitStack() as stack:
            stdin, stdout, stderr = (stack.enter_context(tempfile.TemporaryFile("w+")) for _ in range(3))
            stdin.write(input)
            stdin.seek(0)
            process = self.launch(words, self.env | env, stdin=stdin, stdout=stdout, stderr=stderr)
            stack.callback(lambda: process.poll() is None and process.kill())
            status = process.wait(300)
            stdout.seek(0)
            stderr.seek(0)
            return subprocess.CompletedProcess(words, status, stdout.read(), stderr.read())

    def command(self, *words, **options):
        done = self.run(*words, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def spawn(self, *words):
        with self.log.open("a") as log, Path(os.devnull).open() as nothing:
            self.process = self.launch(words, self.env, stdin=nothing, stdout=log, stderr=log)

    def start(self, *flags):
        self.spawn("serve", "--port", str(self.port), *flags)
        wait_for(self.answers, "the server to start", 180)
        return self

    def work(self, command):
        """Start `kandev runner` or `kandev transcriber`."""
        earlier = self.log.read_text().count("is at work") if self.log.exists() else 0
        self.spawn(command)

        def is_up_or_over():
            return self.process.poll() is not None or self.log.read_text().count("is at work") > earlier

        wait_for(is_up_or_over, command, 180)
        assert self.process.poll() is None, self.log.read_text()[-2000:]
        return self

    def answers(self):
        assert self.process.poll() is None, f"the server ended: {self.log.read_text()[-2000:]}"
        # It listens before it migrates.
        with contextlib.suppress(requests.ConnectionError, requests.Timeout):
            return requests.get(f"{self.url}/healthz", timeout=60).ok
        return False

    def family(self):
        return [self.process, *self.process.children(recursive=True)]

    def crash(self):
        """kill -9, of the server alone."""
        self.seen += self.family()
        self.process.kill()
        self.process.wait()

    def stop(self):
        if self.process and self.process.poll() is None:
            self.seen += self.family()
            self.process.terminate()
            self.process.wait(90)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        try:
            self.cleanup.close()
            self.stop()
        finally:
            for process in self.seen:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            if self.log.exists():
                print(self.log.read_text()[-8000:])

    def http(self, method, route, /, user="admin", headers=(), **options):
        credentials = {"Authorization": f"Bearer {self.tokens[user]}"} if user else {}
        return requests.request(method, self.url + route, headers=credentials | dict(headers), timeout=120, **options)

    def ok(self, method, route, /, user="admin", **body):
        response = self.http(method, route, user, json=None if method == "GET" else body)
        assert response.ok, f"{method} {route} answered {response.status_code} {response.text[:500]}"
        return response.json() if response.content else None

    def sign_in(self, user, password=PASSWORD):
        """A client with that account's cookies."""
        browser = requests.Session()
        page = browser.get(self.url)
        form = {"username": user, "password": password, "csrfmiddlewaretoken": browser.cookies["kandev_csrf"]}
        browser.post(page.url, form).raise_for_status()
        return browser
