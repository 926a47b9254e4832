"""Starts an install as a user with no privilege, whom the kernel's limits bind, even if the tests run as root.

The user has no account and no other process. Python and the test's files may lie below folders that only root can
enter, so the server gets a mount namespace in which those folders hold nothing else.
"""

import os
import shlex
import sys
from pathlib import Path

from tests.support.machine import missing

REPOSITORY = Path(__file__).parents[2]


def as_ordinary_user(install, max_processes=None):
    """Call before `start`, once the test's files are made. `max_processes` caps the service, as `ulimit -u` does."""
    if os.geteuid():
        if max_processes:
            missing("root, to start a server as a user who has no other process")
        return install
    user, home = 2**20 + os.getpid(), install.folder / "user"
    home.mkdir(exist_ok=True)
    needed = sorted({Path(path).resolve() for path in (sys.base_prefix, sys.prefix, REPOSITORY, install.folder)})
    closed = {path: top for path in needed if (top := next(filter(_is_closed, reversed(path.parents)), None))}
    lines = ["set -e", f"chown -R {user}:{user} {_quoted(install.folder)}"]
    lines += [f"exec {number}<{_quoted(path)}" for number, path in enumerate(closed, 3)]
    lines += [f"mount -t tmpfs -o mode=755,size=1m tmpfs {_quoted(top)}" for top in set(closed.values())]
    for number, path in enumerate(closed, 3):
        lines += [
            f"mkdir -p {_quoted(path)}",
            f"mount --no-canonicalize --rbind /proc/self/fd/{number} {_quoted(path)}",
        ]
        lines += [f"exec {number}<&-"]
    cap = f"prlimit --nproc={max_processes} " if max_processes else ""
    lines += [f"cd {_quoted(install.folder)}"]
    lines += [f'exec {cap}setpriv --reuid {user} --regid {user} --clear-groups {_quoted(install.program)} "$@"']
    launcher = install.folder / "as-user"
    launcher.write_text(f'#!/bin/sh\nexec unshare --mount sh -c {_quoted(chr(10).join(lines))} sh "$@"\n')
    launcher.chmod(0o755)
    path = [each for each in install.env["PATH"].split(os.pathsep) if _is_reachable(Path(each), needed)]
    install.env |= {"HOME": str(home), "PATH": os.pathsep.join(path)}
    install.program, install.cold = launcher, True
    return install


def _quoted(word):
    return shlex.quote(str(word))


def _is_closed(folder):
    return folder.exists() and not folder.stat().st_mode & 0o001


def _is_reachable(folder, needed):
    return any(map(folder.is_relative_to, needed)) or not any(map(_is_closed, folder.parents))
