"""An agent's process, as a stream of JSON-RPC messages.

It takes the place of the SDK's own transport, which reads lines of any length, never reads stderr and hides
output that is not JSON.
"""

import asyncio
import contextlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.utils.translation import gettext as _

from kandev.core.text import storable, storable_json
from kandev_execution import processes
from kandev_execution.executors import DIRECT, Executor

MAX_LINE_BYTES = 32 * 2**20
TAIL_BYTES = 2000
SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD")


class AgentError(Exception):
    """Its text is for a person, and names the fix."""


class NotSignedIn(AgentError):
    pass


@dataclass(frozen=True)
class Launch:
    command: list[str]
    env: dict[str, str]
    mode: str = ""


class Pipe:
    def __init__(
        self, process: asyncio.subprocess.Process, launch: Launch, token: str, executor: Executor = DIRECT
    ) -> None:
        self.process, self.launch, self.token, self.executor = process, launch, token, executor
        self.tail = b""
        self.ended = self.overflowed = False
        self.printed_garbage = asyncio.Event()
        self.helpers = [asyncio.create_task(self._drain_stderr()), asyncio.create_task(self._watch_exit())]

    @classmethod
    async def open(cls, launch: Launch, folder: Path, token: str, executor: Executor = DIRECT) -> "Pipe":
        try:
            process = await executor.spawn(
                launch.command,
                folder,
                token,
                launch.env,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                limit=MAX_LINE_BYTES,
            )
        except OSError as error:
            text = _("Cannot run “%(command)s”: %(cause)s. Install it, or correct the agent's command in Settings.")
            raise AgentError(text % {"command": launch.command[0], "cause": error.strerror}) from None
        return cls(process, launch, token, executor)

    async def send(self, message: dict[str, Any]) -> None:
        assert self.process.stdin
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        await self.process.stdin.drain()

    async def receive(self) -> dict[str, Any] | None:
        assert self.process.stdout
        try:
            while line := await self.process.stdout.readline():
                # readline does not yield while it has data, and a flood would starve every socket.
                await asyncio.sleep(0)
                if message := parse_line(line):
                    # The SDK would log a traceback for each of an agent's own kinds of notification.
                    if "id" in message or message.get("method") in ("session/update", "$/cancel_request"):
                        return message
                elif line.strip():
                    self._keep(line)
                    self.printed_garbage.set()
        except ValueError:
            self.overflowed = True
        self.ended = True
        return None

    async def close(self) -> None:
        assert self.process.stdin
        # Noted first: once the agent is gone, a child that dropped the mark cannot be traced to it.
        noted = await asyncio.to_thread(processes.family, self.token)
        self.process.stdin.close()
        await self._exit(within=1)
        await asyncio.to_thread(self.executor.end, self.token, noted)
        for helper in self.helpers:
            helper.cancel()

    async def why_it_ended(self) -> str:
        if self.overflowed:
            return _("The agent sent a message larger than 32 MiB. Ask it for less output at a time.")
        await self._exit(within=1)
        text = _("The agent exited (code %s). Check its command in Settings with Test.") % self.process.returncode
        return self.with_tail(text)

    def with_tail(self, text: str) -> str:
        tail = self.without_secrets(storable(self.tail.decode(errors="replace")).strip())
        return "\n\n".join([text, _("Its last output:"), tail]) if tail else text

    def without_secrets(self, text: str) -> str:
        inherited = [value for name, value in os.environ.items() if SECRET_NAME.search(name)]
        for value in [*self.launch.env.values(), *inherited]:
            # Shorter values are switches such as "1" or "true".
            text = text.replace(value, "•••") if len(value) >= 8 else text
        return text

    def _keep(self, output: bytes) -> None:
        self.tail = (self.tail + output[-TAIL_BYTES:])[-TAIL_BYTES:]

    async def _drain_stderr(self) -> None:
        assert self.process.stderr
        while output := await self.process.stderr.read(2**16):
            self._keep(output)

    async def _exit(self, within: float) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.process.wait(), within)

    async def _watch_exit(self) -> None:
        # A child that inherited stdout would hide the agent's exit, from `receive` and from `wait` alike.
        while self.process.returncode is None:
            await self._exit(within=1)
        await asyncio.to_thread(self.executor.end, self.token)


def parse_line(line: bytes) -> dict[str, Any] | None:
    """A JSON-RPC message that any database can store, or None for anything else."""
    try:
        message = storable_json(json.loads(line.decode(errors="replace")))
    except (ValueError, RecursionError):
        return None
    return message if isinstance(message, dict) and message.get("jsonrpc") == "2.0" else None
