"""The one interface for running things, and the implementation that runs them as the server's own user."""

import asyncio
import socket
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Protocol

import psutil

from kandev_execution import processes
from kandev_execution.mounts import Access
from kandev_execution.shares import Share

# A server that was started from a git hook has these, and they outrank the folder.
GIT_LOCATIONS = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"}


class Executor(Protocol):
    """Two that compare equal run things alike, so an agent that one has started suits the other."""

    async def spawn(
        self, command: Sequence[str], folder: Path, token: str, env: Mapping[str, str], **streams: Any
    ) -> asyncio.subprocess.Process:
        """Start a program, as one of this token's family. `streams` are those of `create_subprocess_exec`."""

    def end(self, token: str, noted: Iterable[psutil.Process] = ()) -> None:
        """End the token's whole family, and wait until it is gone."""

    def git(
        self, words: Sequence[str], folder: str, env: Mapping[str, str], **options: Any
    ) -> subprocess.CompletedProcess[bytes]:
        """Run git to its end. `options` are those of `subprocess.run`."""

    def sharing(self, *shares: Share) -> "Executor":
        """Return an executor whose programs can also reach these paths."""

    def reaching(self, *urls: str) -> "Executor":
        """Return an executor whose programs can also reach the hosts of these addresses."""

    def open_socket(self, family: int) -> socket.socket:
        """Return a new socket in the network of its running programs."""

    def published(self, port: int, name: str) -> AbstractAsyncContextManager[bool]:
        """Open its programs' port on the server's loopback, under this name. Yield whether that takes a relay."""

    def open(self, path: Path) -> IO[bytes]:
        """Open a file that its programs may have written. One that they could not read is not found."""

    def access(self) -> Callable[[Path], Access]:
        """Return a function that tells what its programs may do at a path that has no link in it."""


@dataclass(frozen=True)
class Direct:
    async def spawn(
        self, command: Sequence[str], folder: Path, token: str, env: Mapping[str, str], **streams: Any
    ) -> asyncio.subprocess.Process:
        marked = processes.environment(token, {"PWD": str(folder), **env})
        return await asyncio.create_subprocess_exec(*command, cwd=folder, env=marked, start_new_session=True, **streams)

    def end(self, token: str, noted: Iterable[psutil.Process] = ()) -> None:
        processes.end_family(token, noted)

    def git(
        self, words: Sequence[str], folder: str, env: Mapping[str, str], **options: Any
    ) -> subprocess.CompletedProcess[bytes]:
        inherited = {name: value for name, value in processes.inherited().items() if name not in GIT_LOCATIONS}
        return subprocess.run(["git", "-C", folder, *words], env={**inherited, **env}, **options)

    def sharing(self, *shares: Share) -> "Direct":
        return self

    def reaching(self, *urls: str) -> "Direct":
        return self

    def open_socket(self, family: int) -> socket.socket:
        return socket.socket(family)

    def published(self, port: int, name: str) -> AbstractAsyncContextManager[bool]:
        return nullcontext(enter_result=False)

    def open(self, path: Path) -> IO[bytes]:
        return path.open("rb")

    def access(self) -> Callable[[Path], Access]:
        return lambda path: Access.WRITE


DIRECT: Executor = Direct()
