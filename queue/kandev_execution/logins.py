"""Keeps a sandboxed agent signed in. It gets a copy of its login with no refresh token, which is renewed outside.

Nothing is ever copied back, so nothing inside can change the user's own login.
"""

import asyncio
import atexit
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kandev.core.files import write_whole
from kandev_execution import processes, renewal
from kandev_execution.known_agents import KNOWN_AGENTS
from kandev_execution.shares import Share, real

POLL_SECONDS = 1
RETRY_SECONDS = 30
NETWORK_VARIABLE = re.compile(r"(?i).+_proxy|SSL_CERT_.+|" + "|".join(renewal.CERTIFICATES))
# Some agents refuse a file in which this member is missing or empty.
PLACEHOLDER = "kept-outside-the-sandbox"


@dataclass
class Login:
    # Its usual place below the home, which tells its format.
    name: str
    source: Path
    copy: Path
    # The profile's, for its proxy.
    env: Mapping[str, str]
    copied: Any = None

    def update_copy(self) -> None:
        """Copy what has changed. A file that is being written keeps its last copy."""
        with suppress(OSError, ValueError):
            login = json.loads(self.source.read_bytes()) if self.source.exists() else {}
            if login != self.copied:
                write_whole(self.copy, json.dumps(without_refresh_tokens(login)))
                self.copied = login

    @property
    def seconds_left(self) -> float:
        grant = renewal.GRANTS.get(self.name)
        return grant.expiry(self.copied) - time.time() if grant else float("inf")


@dataclass
class Renewal:
    process: subprocess.Popen[bytes]
    login: Any
    began: float = field(default_factory=time.monotonic)


# The latest for each file. They only spare the provider repeated calls: the renewal takes its own lock.
_renewals: dict[Path, Renewal] = {}
# By the token of the agent that has the copies.
_kept: dict[str, tuple[Sequence[Login], asyncio.Task[None]]] = {}


def without_refresh_tokens(value: Any) -> Any:
    if isinstance(value, list):
        return [without_refresh_tokens(each) for each in value]
    if not isinstance(value, dict):
        return value
    # OpenCode keeps a key that never expires under this name, as for GitHub Copilot.
    if value.get("expires") == 0:
        return value
    kept = {name: without_refresh_tokens(each) for name, each in value.items() if not name.endswith("efreshToken")}
    return kept | {name: PLACEHOLDER for name in ("refresh", "refresh_token") if value.get(name)}


def shares_without_logins(shares: Iterable[Share]) -> Iterator[Share]:
    """Share a folder that holds a login part by part. A file that covered the login would go with its next renewal."""
    home = real(Path.home())
    files = [f"{home}/{place}/" for agent in KNOWN_AGENTS.values() for place in agent.logins]
    for share in shares:
        if share.writable or not any(file.startswith(f"{share.path}/") for file in files):
            yield share
        elif share.path.is_dir():
            parts = (
                part for part in share.path.iterdir() if not part.is_symlink() and not part.name.startswith(".renewal")
            )
            yield from shares_without_logins(map(Share, parts))


async def renew_and_copy(logins: Sequence[Login]) -> None:
    """Wait only for a token that is all but spent. If it cannot be renewed, the agent says that it is signed out."""
    for login in logins:
        login.update_copy()
        if login.seconds_left < renewal.EARLY_SECONDS:
            process = _start_renewal(login)
            while process.poll() is None and login.seconds_left < 60:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            login.update_copy()


def keep_fresh(logins: Sequence[Login], token: str, agent: asyncio.subprocess.Process) -> None:
    """Follow the user's files for as long as the agent lives, since one turn can outlast a token."""

    async def follow() -> None:
        try:
            while agent.returncode is None:
                await renew_and_copy(logins)
                await asyncio.sleep(POLL_SECONDS)
        finally:
            if _kept.get(token, [None])[0] is logins:
                del _kept[token]

    if logins:
        _kept[token] = logins, asyncio.create_task(follow())


async def renew_before_prompt(token: str) -> None:
    """Renew the agent's logins now, since the machine may just have woken."""
    if token in _kept:
        await renew_and_copy(_kept[token][0])


@atexit.register
def wait_for_renewals() -> None:
    """Keep the server from ending first, since systemd and Docker then kill all that is left."""
    for attempt in _renewals.values():
        with suppress(subprocess.TimeoutExpired):
            attempt.process.wait(renewal.STALE_SECONDS)


def _start_renewal(login: Login) -> subprocess.Popen[bytes]:
    last = _renewals.get(login.source)
    if last and last.process.poll() is None:
        return last.process
    # A token that has expired since is worth a new try. One that merely has a short life is not.
    is_new = last is None or (last.login != login.copied and login.seconds_left < 60)
    if last and not is_new and time.monotonic() - last.began < RETRY_SECONDS:
        return last.process
    env = processes.inherited() | {name: value for name, value in login.env.items() if NETWORK_VARIABLE.fullmatch(name)}
    env.pop(processes.MARK, None)
    command = [sys.executable, "-P", "-m", renewal.__name__, login.name, str(login.source)]
    # Not asyncio's, which kills a process when its loop ends. A failure is told in the server's own output.
    process = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, start_new_session=True)
    _renewals[login.source] = Renewal(process, login.copied)
    return process
