"""What the tests need from the machine."""

import contextlib
import itertools
import os
import re
import shutil
import socket
from pathlib import Path

import psutil
import pytest

# Below the range from which the kernel gives out ports, and apart for each worker of each database's pass, so that none
# is taken meanwhile. Browsers refuse port 10080.
_first_port = 11_000 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 9 * 1000
_first_port += 500 if os.environ.get("TEST_DATABASE") == "postgresql" else 0
_ports = itertools.cycle(range(_first_port, _first_port + 500))


def free_port():
    for port in itertools.islice(_ports, 500):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("no port is free")


def missing(what):
    """Skip for want of a program. With CI=true, conftest turns every skip into a failure."""
    pytest.skip(f"install {what}")


def program(name, package, path=None):
    return shutil.which(name, path=path and f"{path}{os.pathsep}{os.environ['PATH']}") or missing(package)


def is_alive(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def facts_of(processes, fact):
    """Map each process to its `name` or another of psutil's facts, and leave out those that end meanwhile."""
    found = {}
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            found[process] = getattr(process, fact)()
    return found


def living_processes():
    """Return each process's pid here, by the name that the scripted agent gives it."""
    found = {}
    for pid in psutil.pids():
        with contextlib.suppress(OSError):
            state, *figures = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            innermost = re.search(r"NSpid:.*\s(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
            if state != "Z":
                found[f"{innermost}@{Path(f'/proc/{pid}/ns/pid').stat().st_ino}@{figures[18]}"] = pid
    return found
