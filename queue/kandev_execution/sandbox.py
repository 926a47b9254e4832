"""The executor that confines what it runs, with bubblewrap. docs/security.md says what that promises."""

import asyncio
import errno
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import IO, Any

import psutil

from kandev.core.text import new_id
from kandev_execution import limit_watch, logins, processes, sentences, toolchains
from kandev_execution.bubblewrap import UNSHARED, SandboxUnavailable, find_bubblewrap, require_sandbox
from kandev_execution.git_folders import git_folders_in
from kandev_execution.home import Home
from kandev_execution.known_agents import KnownAgent, known_agent
from kandev_execution.limits import Allowance, Limits
from kandev_execution.missing_paths import Missing, find_missing
from kandev_execution.mounts import Access, Mounts
from kandev_execution.network import networks
from kandev_execution.network.allowed_hosts import Gate
from kandev_execution.network.clients import with_proxy
from kandev_execution.network.dialer import Upstream
from kandev_execution.network.hosts import Target, patterns
from kandev_execution.npx import installed_command
from kandev_execution.package_cache import cache_variables, make_home
from kandev_execution.providers import provider_hosts
from kandev_execution.shares import Share, data_folders, real, search_path, user_homes
from kandev_execution.system_calls import open_memory_file

ENTRY = Path(__file__).with_name("entry.py")
CONFINED = (*UNSHARED, "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", "/var/tmp")
PLAIN_GIT = ("--no-replace-objects", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false")
# What every program keeps of the server's environment. `Home` adds what tools and agents need.
PASSED = {
    *("PATH", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ", "TERM", "USER", "LOGNAME", "SHELL"),
    *(name for kind in ("http", "https", "all", "no") for name in (f"{kind}_proxy", f"{kind.upper()}_PROXY")),
    *("NODE_USE_ENV_PROXY", *toolchains.CERTIFICATES),
}


@dataclass(frozen=True)
class WayIn:
    """How bubblewrap starts in a network: its further options, the command in front of it, and what it inherits."""

    options: Sequence[str]
    command: Sequence[str] = ()
    descriptors: Sequence[int] = ()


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
    # The workspace's own folder, for which an agent may have settings.
    workspace: Path | None = None
    # None shares the server's network.
    gate: Gate | None = field(default_factory=Gate)
    # What its programs reach besides what the gate allows.
    hosts: tuple[str, ...] = ()
    # For all sandboxes with this home together.
    limits: Limits = field(default_factory=Limits)
    # The package cache that a new home starts from.
    packages: Path | None = None
    # Its programs only read these, although those of the task's other sandboxes write them.
    frozen: tuple[Path, ...] = ()

    def read_only(self) -> "Sandbox":
        """Return one whose programs cannot change the folder, nor the git data that belongs to it."""
        return replace(self, frozen=(self.folder, *(share.path for share in self.shares if share.private)))

    def sharing(self, *shares: Share) -> "Sandbox":
        return replace(self, shares=(*self.shares, *shares))

    def reaching(self, *urls: str) -> "Sandbox":
        return replace(self, hosts=(*self.hosts, *(each.authority for each in map(Target.of_url, urls) if each)))

    async def spawn(
        self, command: Sequence[str], folder: Path, token: str, env: Mapping[str, str], **streams: Any
    ) -> asyncio.subprocess.Process:
        await asyncio.to_thread(require_sandbox)
        if not shutil.which(folder / command[0] if "/" in command[0] else command[0], path=env.get("PATH")):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        agent = known_agent(command)
        if Path(command[0]).name == "npx":
            command = await installed_command(command, folder, token, await asyncio.to_thread(self._safe_outside, env))
        home = await asyncio.to_thread(self._furnish_home, agent, command, token, env)
        await logins.renew_and_copy(home.logins)
        variables = {"HOME": str(self.home), **home.variables, **processes.mark(token)}
        variables |= cache_variables(self.home, home.variables)
        home.mounts.freeze(self.frozen)
        options = [*CONFINED, *home.mounts.arguments(), "--chdir", str(folder)]
        allowance = Allowance.of(self.limits)
        entry = [sys.executable, "-I", "-S", str(ENTRY), str(self.home), str(allowance.fork_limit)]
        entry += home.entry_arguments()
        async with self._in_network(agent, home, token, _passed() | variables) as way_in:
            with (
                open_memory_file("info") as info,
                _kept_from_ps([*options, *way_in.options, "--info-fd", str(info.fileno())]) as file,
            ):
                process = await asyncio.create_subprocess_exec(
                    *(*way_in.command, find_bubblewrap(), "--args", str(file.fileno()), *entry, "--", *command),
                    env=processes.mark(token),
                    pass_fds=[file.fileno(), info.fileno(), *way_in.descriptors],
                    start_new_session=True,
                    **streams,
                )
                writable = [self.home, self.folder, *(share.path for share in self.shares if share.writable)]
                limit_watch.watch(process, info.fileno(), self.home, writable, allowance)
        logins.keep_fresh(home.logins, token, process)
        return process

    def open_socket(self, family: int) -> socket.socket:
        return networks.open_socket(self.home, self.gate, family) if self.gate else socket.socket(family)

    @asynccontextmanager
    async def published(self, port: int, name: str) -> AsyncIterator[bool]:
        if not self.gate:
            yield False
            return
        async with networks.join_network(self.home, self.gate, networks.Member(), find_bubblewrap()) as membership:
            try:
                await asyncio.to_thread(membership.network.listen, "app", port, name)
                yield True
            finally:
                await asyncio.to_thread(membership.network.stop_listening, "app", port)

    def missing_for(self, command: Sequence[str], env: Mapping[str, str], error: str) -> list[Missing]:
        """List what this agent has outside and lacks in here. `error` is what it said, if it did not start."""
        agent, token = known_agent(command), new_id()
        try:
            home = self._furnish_home(agent, command, token, env)
            home.variables = _passed() | home.variables
            return find_missing(home, agent, [*command, *error.split()])
        finally:
            shutil.rmtree(processes.scratch_folder(token), ignore_errors=True)

    def end(self, token: str, noted: Iterable[psutil.Process] = ()) -> None:
        # When bubblewrap ends, all inside are killed at once, and git would leave its locks behind.
        processes.end_family(token, noted, last="bwrap")

    def git(
        self, words: Sequence[str], folder: str, env: Mapping[str, str], **options: Any
    ) -> subprocess.CompletedProcess[bytes]:
        """Run git with no network, and no home."""
        require_sandbox()
        mounts = self._mounts(toolchains.system_for_git())
        self._protect_git_folders(mounts, cached=True)
        if self.git_settings:
            words = ["-c", f"include.path={self.git_settings}", *PLAIN_GIT, *words]
        # It dies with the server, so it needs none of the server's locks.
        options.pop("pass_fds", None)
        with _kept_from_ps(
            ["--unshare-net", *CONFINED, *mounts.arguments(), *_setting(_passed() | {"HOME": "/tmp", **env})]
        ) as file:
            command = [find_bubblewrap(), "--args", str(file.fileno()), "git", "-C", folder, *words]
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
        mounts = self._mounts([], with_tools=False)
        self._protect_git_folders(mounts, cached=True)
        # The tools' folders are slow to find, and only ever open what would be closed without them.
        offer_tools = cache(lambda: mounts.offer(toolchains.toolchains()))

        def access_to(path: Path) -> Access:
            if not mounts.shows(path):
                offer_tools()
            return mounts.access_to(path)

        return access_to

    @asynccontextmanager
    async def _in_network(
        self, agent: KnownAgent, home: Home, token: str, variables: Mapping[str, str]
    ) -> AsyncIterator["WayIn"]:
        if not self.gate:
            yield WayIn(_setting(variables))
            return
        if not (nsenter := shutil.which("nsenter")):
            raise SandboxUnavailable(sentences.NO_NSENTER)
        allowed = patterns(self.hosts) | await asyncio.to_thread(provider_hosts, agent, home)
        upstream = Upstream.of(os.environ, home.given)
        member = networks.Member(token, allowed, upstream, patterns(agent.telemetry), list(agent.errands))
        async with networks.join_network(self.home, self.gate, member, find_bubblewrap()) as joined:
            # Bubblewrap keeps that descriptor open for as long as the sandbox lives, and from its programs.
            options = ["--sync-fd", str(joined.descriptor), *_setting(with_proxy(variables, joined.proxy_port))]
            yield WayIn(options, [nsenter, *joined.network.entry_words()], [joined.descriptor])

    def _safe_outside(self, env: Mapping[str, str]) -> dict[str, str]:
        """Drop each variable that names a place which the sandbox can write, such as a home with its own .npmrc."""
        access_to = self.access()
        return {
            name: value
            for name, value in env.items()
            if not any(
                access_to(real(Path(path))) == Access.WRITE for path in value.split(os.pathsep) if path[:1] == "/"
            )
        }

    def _furnish_home(self, agent: KnownAgent, command: Sequence[str], token: str, env: Mapping[str, str]) -> Home:
        scratch = processes.scratch_folder(token)
        scratch.mkdir(parents=True, exist_ok=True)
        make_home(self.home, self.packages)
        whole = self.sharing(Share(self.home, writable=True, private=True), Share(scratch))
        whole = whole.sharing(Share(self.packages)) if self.packages else whole
        program = toolchains.program_of(command, env.get("PATH"))
        mounts = whole._mounts([*toolchains.system(), *toolchains.own_python()], program)
        whole._protect_git_folders(mounts, cached=False)
        home = Home(mounts, env, scratch)
        home.add_tools(has_own_network=self.gate is not None)
        home.add_agent(agent, self.workspace)
        home.add_shares(logins.shares_without_logins(self.shares), self.hidden)
        return home

    def _protect_git_folders(self, mounts: Mounts, *, cached: bool) -> None:
        """Make the repositories in shared folders read-only, or an agent could move their branches and add hooks."""
        hidden = frozenset(path for path, access in mounts.access.items() if access == Access.NONE)
        for folder in {real(share.path) for share in self.shares if share.writable and not share.private}:
            for path in git_folders_in(folder, hidden, cached=cached):
                if path.is_symlink():
                    raise SandboxUnavailable(sentences.SHARED_LINK % path)
                if mounts.access_to(path) == Access.WRITE:
                    mounts.share(path, Access.READ)

    def _mounts(self, system: list[Path], program: Sequence[Path] = (), *, with_tools: bool = True) -> Mounts:
        folder, own = real(self.folder), [*user_homes(), *data_folders()]
        if folder in {Path("/"), *own}:
            raise SandboxUnavailable(sentences.SANDBOX_HIDES_NOTHING % self.folder)
        mounts = Mounts()
        mounts.hide([*own, *self.hidden, *toolchains.private_settings()])
        private = [
            *toolchains.private_parts(tools := toolchains.toolchains()),
            *toolchains.private_parts(tuple(program)),
        ]
        mounts.hide(path for path in private if not real(path).is_relative_to(folder))
        mounts.share(self.folder, Access.WRITE)
        # Writable ones first, so that no link in one of them is followed.
        for share in sorted(
            logins.shares_without_logins(self.shares), key=lambda share: (not share.writable, share.path)
        ):
            mounts.share(share.path, Access.WRITE if share.writable else Access.READ)
        for path, source in self.stand_ins:
            mounts.replace(real(path.parent) / path.name, source)
        # The server runs what is in these, so they are read-only even inside the task's folder.
        for path in [*search_path(), *toolchains.own_python()]:
            if folder in path.parents:
                mounts.share(path, Access.READ)
        mounts.offer([*system, *(tools if with_tools else ()), *program])
        return mounts


def _passed() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name in PASSED}


def _setting(variables: Mapping[str, str]) -> list[str]:
    """Return options that set the variables. In bubblewrap's own environment, LD_PRELOAD would act outside."""
    return [word for name, value in variables.items() for word in ("--setenv", name, value)]


@contextmanager
def _kept_from_ps(words: list[str]) -> Iterator[IO[bytes]]:
    """Put the arguments in a file, since they hold the agent's keys."""
    if any("\0" in word for word in words):
        raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
    with open_memory_file("arguments") as file:
        file.write(b"".join(os.fsencode(word) + b"\0" for word in words))
        file.seek(0)
        yield file
