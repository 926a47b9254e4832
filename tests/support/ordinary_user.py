"""Starts an install or pytest as a user with no privilege, whom the kernel limits, even if the tests run as root.

The user has no account and no other process. Python and the test's files may lie below folders that only root can
enter, so the server gets a mount namespace in which those folders hold nothing else.
"""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.machine import missing
from tests.support.schema import KEPT, migrated_database

REPOSITORY = Path(__file__).parents[2]


def as_ordinary_user(install, max_processes=None):
    """Call before `start`, once the test's files are made. `max_processes` caps the service, as `ulimit -u` does."""
    if os.geteuid():
        if max_processes:
            missing("root, to start a server as a user who has no other process")
        return install
    install.program, variables = _launcher(install.folder, install.program, install.env["PATH"], max_processes)
    install.env |= variables
    install.cold = True
    return install


def run_pytest(folder, *arguments, through=(), needing=()):
    """Run it as such a user, and return the finished process.

    `through` is a command that ends by running its rest, and `needing` are further folders that the user must reach.
    """
    options = ["-q", "-p", "no:cacheprovider", f"--basetemp={folder / 'in'}"]
    command, variables = [*through, sys.executable, "-m", "pytest", *options, *arguments], {}
    if not os.geteuid():
        # The user can take no lock in the repository's own.
        (folder / "schemas").mkdir()
        shutil.copy(migrated_database(), folder / "schemas")
        first = [f"mount --bind {_quoted(folder / 'schemas')} {_quoted(KEPT)}"]
        launcher, variables = _launcher(folder, "env", os.environ["PATH"], first=first, needing=needing)
        command = [launcher, f"--chdir={REPOSITORY}", *command]
        variables["TMPDIR"] = "/tmp"
    return subprocess.run(command, cwd=REPOSITORY, env=os.environ | variables, capture_output=True, text=True)


def _launcher(folder, program, search_path, max_processes=None, first=(), needing=()):
    """Write a script that gives the folder to the user and runs the program. Return it, with its HOME and PATH."""
    user, home = 2**20 + os.getpid(), folder / "user"
    home.mkdir(exist_ok=True)
    needed = sorted({Path(path).resolve() for path in (sys.base_prefix, sys.prefix, REPOSITORY, folder, *needing)})
    closed = {path: top for path in needed if (top := next(filter(_is_closed, reversed(path.parents)), None))}
    lines = ["set -e", f"chown -R {user}:{user} {_quoted(folder)}", *first]
    lines += [f"exec {number}<{_quoted(path)}" for number, path in enumerate(closed, 3)]
    lines += [f"mount -t tmpfs -o mode=755,size=1m tmpfs {_quoted(top)}" for top in set(closed.values())]
    for number, path in enumerate(closed, 3):
        lines += [
            f"mkdir -p {_quoted(path)}",
            f"mount --no-canonicalize --rbind /proc/self/fd/{number} {_quoted(path)}",
        ]
        lines += [f"exec {number}<&-"]
    cap = f"prlimit --nproc={max_processes} " if max_processes else ""
    lines += [f"cd {_quoted(folder)}"]
    lines += [f'exec {cap}setpriv --reuid {user} --regid {user} --clear-groups {_quoted(program)} "$@"']
    launcher = folder / "as-user"
    launcher.write_text(f'#!/bin/sh\nexec unshare --mount sh -c {_quoted(chr(10).join(lines))} sh "$@"\n')
    launcher.chmod(0o755)
    reachable = [each for each in search_path.split(os.pathsep) if _is_reachable(Path(each), needed)]
    return launcher, {"HOME": str(home), "PATH": os.pathsep.join(reachable)}


def _quoted(word):
    return shlex.quote(str(word))


def _is_closed(folder):
    return folder.exists() and not folder.stat().st_mode & 0o001


def _is_reachable(folder, needed):
    return any(map(folder.is_relative_to, needed)) or not any(map(_is_closed, folder.parents))
