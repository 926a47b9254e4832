"""What the tests need from the machine."""

import contextlib
import os
import shutil
import socket

import psutil
import pytest


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def missing(what):
    """Skip for want of a program. With CI=true, conftest turns every skip into a failure."""
    pytest.skip(f"install {what}")


def program(name, package, path=None):
    return shutil.which(name, path=path and f"{path}{os.pathsep}{os.environ['PATH']}") or missing(package)


def is_alive(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False
