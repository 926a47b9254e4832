"""Starts `kandev` by forking a process that has already imported its libraries, which are most of a start.

Each fork is a real process with its own environment. One with a setting of its own that a module may read as it loads
loads all of Kandev's code itself. The others come from a parent that has loaded that too.
"""

import atexit
import contextlib
import functools
import gc
import importlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import psutil

# None of these may read the settings, start a thread or make an event loop as it loads.
LIBRARIES = """
    acp acp.client.connection acp.schema autobahn.twisted.websocket cryptography.hazmat.primitives.ciphers.aead
    daphne.http_protocol daphne.ws_protocol django.contrib.admin django.contrib.auth.hashers
    django.contrib.postgres.fields django.contrib.staticfiles.finders django.core.asgi django.core.management
    django.db.backends.sqlite3.base django.db.migrations.executor django.template.defaulttags django.test
    django.views.generic environ filelock markdown_it mcp mcp.server nh3 platformdirs psycopg psycopg_pool
    pygments.formatters.html pygments.lexers requests rest_framework.compat
    twisted.internet.asyncioreactor twisted.internet.endpoints twisted.web.http yaml
""".split()  # noqa: SIM905
# What an interpreter reads as it starts, and so a fork cannot change.
FIXED_AT_START = ("PYTHON", "LANG", "LC_", "LD_")
# The parents' own, taken before any test can change it. With no bytecode cache, every start would compile Kandev again.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}

# The commands that must work with no data folder.
WITHOUT_SETTINGS = ("demo", "new", "send", "tasks")
# Settings that no module reads as it loads, so a fork can have its own.
READ_AT_EACH_USE = ("WHISPER_MODEL", "VOICE_MODEL", "FORGE_POLL_SECONDS")
# The order for a fork that becomes the second parent.
LOAD_KANDEV = b"load"


def can_fork(env):
    def fixed(variables):
        return {name: value for name, value in variables.items() if name.startswith(FIXED_AT_START)}

    return sys.platform == "linux" and fixed(env) == fixed(ENVIRONMENT)


def _has_usual_settings(words, env):
    def shape(variables):
        given = {name: value for name, value in variables.items() if name.startswith("KANDEV_")}
        database = given.pop("KANDEV_DATABASE_URL", "").partition(":")[0]
        return database, given | {f"KANDEV_{name}": "" for name in ("HOME", *READ_AT_EACH_USE)}

    is_install = Path(env.get("KANDEV_HOME", "/"), "secret.key").exists()
    return is_install and words[0] not in WITHOUT_SETTINGS and shape(env) == shape(ENVIRONMENT)


class Fork(psutil.Process):
    """Like `psutil.Popen`. It is another process's child, which reports its end."""

    def __init__(self, words, env, cwd, stdin, stdout, stderr):
        self.line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.returncode = None
        with theirs:
            order = json.dumps([list(map(str, words)), {name: str(env[name]) for name in env}, str(cwd)]).encode()
            parent = _parent(with_kandev=_has_usual_settings(words, env))
            socket.send_fds(parent, [order], [each.fileno() for each in (theirs, stdin, stdout, stderr)])
        super().__init__(int(self.line.recv(32)))
        self.line.send(b"seen")

    def poll(self, seconds=0):
        if self.returncode is None and select.select([self.line], [], [], seconds)[0]:
            # Only a peek, because several threads may be waiting.
            self.returncode = int(self.line.recv(32, socket.MSG_PEEK))
        return self.returncode

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise psutil.TimeoutExpired(timeout, self.pid)
        return self.returncode

    def __del__(self):
        self.line.close()


@functools.cache
def _parent(with_kandev):
    """The line to the process that is forked. That ends when this one does."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        if with_kandev:
            socket.send_fds(_parent(with_kandev=False), [LOAD_KANDEV], [theirs.fileno()])
            return ours
        process = subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs, env=ENVIRONMENT)
    atexit.register(lambda: (ours.close(), process.kill(), process.wait()))
    return ours


# In that process


@contextlib.contextmanager
def _loading():
    gc.disable()
    yield
    assert "twisted.internet.reactor" not in sys.modules
    gc.freeze()
    gc.enable()


@_loading()
def _load_libraries():
    for name in LIBRARIES:
        importlib.import_module(name)
    # A million rounds take most of a second, at each sign-in.
    sys.modules["django.contrib.auth.hashers"].PBKDF2PasswordHasher.iterations = 1


@_loading()
def _load_kandev():
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(KANDEV_HOME=home, DJANGO_SETTINGS_MODULE="kandev.settings")
        for name in ("asgi", "urls", "server.loops", "server.cluster", "server.static"):
            importlib.import_module(f"kandev.{name}")
        for name in ("runner.supervisor", "runner.worker", "programs.host", "tools.server"):
            importlib.import_module(f"kandev_{name}")
        if not os.environ.get("KANDEV_DATABASE_URL"):
            _compile_statuses()
    # A fork may have a TMPDIR of its own.
    tempfile.tempdir = None
    from django.template.loader import get_template
    from django.urls import reverse

    reverse("task", args=["compiles-every-route"])
    templates = Path(__file__).parents[2] / "templates"
    for path in templates.rglob("*.html"):
        get_template(str(path.relative_to(templates)))


def _compile_statuses():
    """Spare each server the tenth of a second that its largest query takes to compile."""
    from django.db import connection

    from kandev_workflow import status_rules

    for count in (1, status_rules.FEW):
        status_rules._causes_of.compiled(count)
    connection.close()


def _become_this_install():
    """Replace what the parent derived from its own data folder, or made once for each process."""
    from django.conf import settings

    from kandev.core.text import new_id

    fresh = importlib.reload(sys.modules["kandev.settings"])
    settings.DATABASES["default"].update(fresh.DATABASES["default"])
    for name in ("HOME", "WORKTREES", "MEDIA_ROOT", "SECRET_KEY", "AUDIO_KEY", *READ_AT_EACH_USE):
        setattr(settings, name, getattr(fresh, name))
    sys.modules["kandev_queue.status"].EPOCH = new_id()


def _take_orders():
    """Returns in each fork, with its order."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as orders:
        while True:
            order, files, *_ = socket.recv_fds(orders, 2**20, 4)
            if not order:
                os._exit(0)
            if not os.fork():
                break
            for file in files:
                os.close(file)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if order == LOAD_KANDEV:
        os.dup2(files[0], 0)
        os.close(files[0])
        _load_kandev()
        return _take_orders()
    for number, file in enumerate(files[1:]):
        os.dup2(file, number)
        os.close(file)
    with socket.socket(fileno=files[0]) as line:
        if pid := os.fork():
            with contextlib.suppress(OSError):
                line.send(b"%d" % pid)
                # Until it is reaped, even a fork that has ended can be looked up.
                line.recv(32)
                line.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            os._exit(0)
    return json.loads(order)


def _run(words, env, cwd):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv, status = ["kandev", *words], 0
    # Runs after the threads have ended and Kandev's own handlers have run, and spares taking every module apart.
    atexit.register(lambda: (sys.stdout.flush(), sys.stderr.flush(), os._exit(status)))
    try:
        if "kandev.settings" in sys.modules:
            _become_this_install()
        importlib.import_module("kandev.cli").main()
    except SystemExit as end:
        status = end.code or 0
        if not isinstance(status, int):
            print(status, file=sys.stderr)
            status = 1
    except BaseException:
        traceback.print_exc()
        status = 1


if __name__ == "__main__":
    _load_libraries()
    _run(*_take_orders())
