"""Finds and ends everything that an agent started.

Tools run in process groups of their own and outlive their parents, so each agent's environment carries a mark
that its descendants inherit.
"""

import contextlib
import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import psutil
from django.conf import settings

MARK = "AGENT_RUN_MARK"
GRACE_SECONDS = 2


def inherited() -> dict[str, str]:
    """Return the server's environment, without Kandev's own settings."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("KANDEV_") and name != "DJANGO_SETTINGS_MODULE"
    }


def environment(token: str, extra: dict[str, str]) -> dict[str, str]:
    return inherited() | extra | mark(token)


def mark(token: str) -> dict[str, str]:
    return {MARK: f"{_install()} {os.getpid()} {token}"}


def scratch_folder(token: str) -> Path:
    """Return the folder for the files that one agent is handed."""
    home: Path = settings.HOME
    return home / "run" / f"{os.getpid()}-{token}"


def family(token: str) -> set[psutil.Process]:
    return _marked(lambda install, runner, mark: mark == token)


def end_family(token: str, noted: Iterable[psutil.Process] = (), *, last: str = "") -> None:
    """End the token's processes. Those named `last` are left until the others have gone."""
    if last:
        _end(lambda: {process for process in family(token) if _name(process) != last})
    _end(lambda: family(token), noted)
    shutil.rmtree(scratch_folder(token), ignore_errors=True)


def end_orphans() -> None:
    """End what this install's dead runners left behind, and this process's own. For its start and its end."""

    def is_dead(runner: str) -> bool:
        # In a container, a restarted runner gets its predecessor's pid.
        return runner == str(os.getpid()) or not (runner.isdigit() and is_alive(_process(int(runner))))

    _end(lambda: _marked(lambda install, runner, mark: install == _install() and is_dead(runner)))
    for folder in (settings.HOME / "run").glob("*"):
        if is_dead(folder.name.partition("-")[0]):
            shutil.rmtree(folder, ignore_errors=True)


def _install() -> str:
    return hashlib.sha256(os.fsencode(settings.HOME)).hexdigest()[:16]


def _marked(matches: Callable[[str, str, str], bool]) -> set[psutil.Process]:
    found = set()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            mark = process.environ().get(MARK, "").split(" ")
            if len(mark) == 3 and process not in found and matches(*mark):
                # A child may have cleared its environment.
                found |= {process, *process.children(recursive=True)}
    # An agent may have started this very server.
    return found - {psutil.Process(), *psutil.Process().parents()}


def _end(find: Callable[[], set[psutil.Process]], noted: Iterable[psutil.Process] = ()) -> None:
    doomed = find() | set(noted)
    # Each round looks again, for what was forked during the one before.
    for signal in (psutil.Process.terminate, psutil.Process.kill, psutil.Process.kill):
        if not any(map(is_alive, doomed)):
            return
        for process in doomed:
            with contextlib.suppress(psutil.Error):
                signal(process)
        # psutil.wait_procs would reap the agent from under asyncio.
        deadline = time.monotonic() + GRACE_SECONDS
        while any(map(is_alive, doomed)) and time.monotonic() < deadline:
            time.sleep(0.02)
        doomed |= find()


def _process(pid: int) -> psutil.Process | None:
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid)
    return None


def _name(process: psutil.Process) -> str:
    with contextlib.suppress(psutil.Error):
        return process.name()
    return ""


def is_alive(process: psutil.Process | None) -> bool:
    with contextlib.suppress(psutil.Error):
        return process is not None and process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
