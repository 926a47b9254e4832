"""The executor that confines what it runs, with bubblewrap. docs/security.md says what that promises."""

import asyncio
import errno
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import psutil
from django.utils.translation import gettext as _

from kandev.core.errors import Conflict
from kandev_execution import processes, toolchains
from kandev_execution.git_folders import git_folders_in
from kandev_execution.logins import login_of
from kandev_execution.mounts import Access, Mounts
from kandev_execution.shares import Share, data_folders, real, search_path, user_homes

ENTRY = Path(__file__).with_name("entry.py")
CONFINED = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL", "--die-with-parent", "--new-session"),
    # In a namespace of its own, a program could step out from under the read-only mounts in its folder.
    "--disable-userns",
    *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", "/var/tmp"),
)
PLAIN_GIT = ("--no-replace-objects", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false")
# All that is kept of the server's environment.
PASSED = {
    *("PATH", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ", "TERM", "USER", "LOGNAME", "SHELL"),
    *(name for kind in ("http", "https", "all", "no") for name in (f"{kind}_proxy", f"{kind.upper()}_PROXY")),
    *("JAVA_HOME", "GOROOT", *toolchains.CERTIFICATES),
}
HOMES = ("HOME", "TMPDIR", *(f"XDG_{kind}_HOME" for kind in ("CACHE", "CONFIG", "DATA", "STATE")))

_working: set[str] = set()


class SandboxUnavailable(Conflict):
    code = "sandbox_unavailable"


@dataclass(frozen=True)
class Sandbox:
    folder: Path
    home: Path
    shares: tuple[Share, ...] = ()
    # Besides the data folder and the user's home. Most are out of sight anyway, but one may lie in /opt.
    hidden: tuple[Path, ...] = ()
    # Each path shows the other file instead.
    stand_ins: tuple[tuple[Path, Path], ...] = ()
    # For Kandev's own git: a file of settings that outrank the repository's, which the agent can change.
    git_settings: Path | None = None

    def sharing(self, *shares: Share) -> "Sandbox":
        return replace(self, shares=(*self.shares, *shares))

    async def spawn(
        self, command: Sequence[str], folder: Path, token: str, env: Mapping[str, str], **streams: Any
    ) -> asyncio.subprocess.Process:
        words, inside = await asyncio.to_thread(self._prepare, command, folder, token, env)
        with _kept_from_ps(words) as file:
            return await asyncio.create_subprocess_exec(
                *(_bubblewrap(), "--args", str(file.fileno()), *inside),
                env=processes.mark(token),
                pass_fds=[file.fileno()],
                start_new_session=True,
                **streams,
            )

    def end(self, token: str, noted: Iterable[psutil.Process] = ()) -> None:
        # When bubblewrap ends, all inside are killed at once, and git would leave its locks behind.
        processes.end_family(token, noted, last="bwrap")

    def git(
        self, words: Sequence[str], folder: str, env: Mapping[str, str], **options: Any
    ) -> subprocess.CompletedProcess[bytes]:
        """With no network, and no home."""
        require_sandbox()
        mounts = self._mounts(toolchains.system_for_git())
        self._protect_git_folders(mounts, cached=True)
        if self.git_settings:
            words = ["-c", f"include.path={self.git_settings}", *PLAIN_GIT, *words]
        # It dies with the server, so it needs none of the server's locks.
        options.pop("pass_fds", None)
        with _kept_from_ps(
            ["--unshare-net", *CONFINED, *mounts.arguments(), *_setting({"HOME": "/tmp", **env})]
        ) as file:
            command = [_bubblewrap(), "--args", str(file.fileno()), "git", "-C", folder, *words]
            done = subprocess.run(command, env={}, pass_fds=[file.fileno()], **options)
        # Bubblewrap reports a signal as a shell does. Git's own codes end at 129.
        if 129 < done.returncode < 160:
            done.returncode = 128 - done.returncode
        return done

    def open(self, path: Path) -> IO[bytes]:
        # Asked of the open file, so that a link which is swapped in meanwhile changes nothing.
        handle = os.open(path, os.O_PATH)
        try:
            opened = Path(f"/proc/self/fd/{handle}")
            if not opened.is_file() or not self._mounts([]).shows(opened.readlink()):
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
            return opened.open("rb")
        finally:
            os.close(handle)

    def access(self) -> Callable[[Path], Access]:
        return self._mounts([]).access_to

    def _prepare(
        self, command: Sequence[str], folder: Path, token: str, env: Mapping[str, str]
    ) -> tuple[list[str], list[str]]:
        """Bubblewrap's options, and the command for it."""
        require_sandbox()
        if not shutil.which(folder / command[0] if "/" in command[0] else command[0], path=env.get("PATH")):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        attachments = processes.scratch_folder(token)
        for own in (attachments, self.home):
            own.mkdir(parents=True, exist_ok=True)
        from_home = [*login_of(command), *map(Share, toolchains.managed()), *self.shares]
        whole = replace(self, shares=(*from_home, Share(self.home, writable=True, private=True), Share(attachments)))
        mounts = whole._mounts(toolchains.system())
        whole._protect_git_folders(mounts, cached=False)
        mounts.offer([*toolchains.own_python(), *toolchains.program_of(command, env.get("PATH"))])
        # A profile may name a home of its own, which counts only if it is shared.
        writable = [share.path for share in self.shares if share.writable]
        env = {
            name: value
            for name, value in env.items()
            if name not in HOMES or any(Path(value).is_relative_to(path) for path in writable)
        }
        variables = {"HOME": str(self.home), **env, **processes.mark(token)}
        options = [*CONFINED, *mounts.arguments(), "--chdir", str(folder), *_setting(variables)]
        return options, [sys.executable, "-I", "-S", str(ENTRY), *self._home_links(from_home), "--", *command]

    def _home_links(self, shares: list[Share]) -> Iterator[str]:
        """What is shared from the user's home is found at the same place in the sandbox's."""
        private = [*data_folders(), *self.hidden]
        for path in sorted({share.path for share in shares if share.path.exists()}):
            home = next((home for home in (Path.home(), real(Path.home())) if path.is_relative_to(home)), None)
            if home and not any(path.is_relative_to(each) for each in private):
                private.append(path)
                yield from (str(self.home / path.relative_to(home)), str(path))

    def _protect_git_folders(self, mounts: Mounts, *, cached: bool) -> None:
        """Make the repositories in shared folders read-only, or an agent could move their branches and add hooks."""
        hidden = frozenset(path for path, access in mounts.access.items() if access == Access.NONE)
        for folder in {real(share.path) for share in self.shares if share.writable and not share.private}:
            for path in git_folders_in(folder, hidden, cached=cached):
                if path.is_symlink():
                    text = _("%s is a link, which a sandbox cannot protect. Move it out of the shared folder.")
                    raise SandboxUnavailable(text % path)
                if mounts.access_to(path) == Access.WRITE:
                    mounts.share(path, Access.READ)

    def _mounts(self, system: list[Path]) -> Mounts:
        if real(self.folder) in {Path("/"), *user_homes(), *data_folders()}:
            raise SandboxUnavailable(
                _("A sandbox in %s would hide nothing. Give the workspace another folder.") % self.folder
            )
        mounts = Mounts()
        mounts.hide([*user_homes(), *data_folders(), *self.hidden, *toolchains.private_settings()])
        mounts.share(self.folder, Access.WRITE)
        # Writable ones first, so that no link in one of them is followed.
        for share in sorted(self.shares, key=lambda share: (not share.writable, share.path)):
            mounts.share(share.path, Access.WRITE if share.writable else Access.READ)
        for path, source in self.stand_ins:
            mounts.replace(real(path.parent) / path.name, source)
        # The server runs what is in these, so they are read-only even inside the task's folder.
        for path in [*search_path(), *toolchains.own_python()]:
            if real(self.folder) in path.parents:
                mounts.share(path, Access.READ)
        mounts.offer([*system, *toolchains.toolchains()])
        return mounts


def sandbox_problem() -> str:
    """Why no sandbox can start on this machine, and the fix. Empty if one can."""
    try:
        require_sandbox()
    except SandboxUnavailable as error:
        return str(error)
    return ""


def require_sandbox() -> None:
    program = _bubblewrap()
    if program in _working:
        return
    try:
        trial = [program, *CONFINED[: CONFINED.index("--proc")], "--ro-bind", "/", "/", "--proc", "/proc", "true"]
        done = subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
        failure = done.returncode and (done.stderr.decode(errors="replace").strip()[-300:] or done.returncode)
    except (OSError, subprocess.TimeoutExpired) as error:
        failure = str(error)
    if failure:
        text = _(
            "The sandbox cannot start on the server (%s). It needs bubblewrap 0.8 or later, and user namespaces "
            "allowed for Kandev's user."
        )
        raise SandboxUnavailable(text % failure)
    _working.add(program)


def _bubblewrap() -> str:
    if program := shutil.which("bwrap"):
        return program
    raise SandboxUnavailable(
        _("The sandbox needs Linux with bubblewrap. Install it on the server: apt install bubblewrap")
    )


def _setting(variables: Mapping[str, str]) -> list[str]:
    """Not as bubblewrap's own environment, where LD_PRELOAD would act outside."""
    passed = {name: value for name, value in os.environ.items() if name in PASSED}
    return [word for name, value in {**passed, **variables}.items() for word in ("--setenv", name, value)]


@contextmanager
def _kept_from_ps(words: list[str]) -> Iterator[IO[bytes]]:
    """Arguments in a file, since they hold the agent's keys."""
    if any("\0" in word for word in words):
        raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
    with os.fdopen(os.memfd_create("arguments"), "w+b") as file:
        file.write(b"".join(os.fsencode(word) + b"\0" for word in words))
        file.seek(0)
        yield file
