"""An agent's process, as a stream of JSON-RPC messages.

It takes the place of the SDK's own transport, which reads lines of any length, never reads stderr and hides
output that is not JSON.
"""

import asyncio
import contextlib
import json
import os
import re
import secrets
import signal
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, cast

from kandev.core.stored_text import cleaned, joined
from kandev.core.terminal import plain
from kandev.core.text import storable, storable_json
from kandev_execution import processes
from kandev_execution.executors import Executor
from kandev_execution.shares import stored_shares
from kandev_runner import sentences
from kandev_runner.failures import Failure
from kandev_runner.profiles import split_variables

MAX_LINE_BYTES = 32 * 2**20
TAIL_BYTES = 2000
SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD")
SHELL_SYNTAX = re.compile(r"^~|\$[\w{(]|^(\d?[<>].*|[|&;]+|cd|export|source)$")
MESSAGE_START = re.compile(r'\{\s*"(?:jsonrpc|id|method|params|result|error)"\s*:')


class AgentError(Exception):
    """An agent's failure, with a text for a person that names the fix."""

    def __init__(self, *args: object, failure: Failure | None = None) -> None:
        super().__init__(*args)
        self.failure = failure

    def __str__(self) -> str:
        return cleaned(super().__str__(), plain)


class NotSignedIn(AgentError):
    pass


@dataclass(frozen=True)
class Launch:
    command: list[str]
    env: dict[str, str]
    mode: str = ""
    shares: list[dict[str, Any]] = field(default_factory=list)
    # With no mode named, it starts in the one that asks before it writes.
    asks: bool = False

    def expanded(self) -> "Launch":
        """Expand what people expect of a shell: variables before the program, and ~ at the start of its path."""
        variables, (program, *words) = split_variables(self.command)
        return replace(self, command=[os.path.expanduser(program), *words], env=self.env | variables)  # noqa: PTH111

    def with_advice(self, text: str) -> str:
        # After `sh -c` or `bash -lc`, a shell does run it.
        if not any(re.fullmatch("-l?c", word) for word in self.command):
            for word in filter(SHELL_SYNTAX.search, self.command):
                return joined(" ", text, sentences.NO_SHELL % word)
        return text


class Pipe:
    def __init__(self, process: asyncio.subprocess.Process, launch: Launch, token: str, executor: Executor) -> None:
        self.process, self.launch, self.token, self.executor = process, launch, token, executor
        self.tail = b""
        # Output that is not yet a whole line, and how much of it is known to have no line break.
        self.unread, self.searched = bytearray(), 0
        self.translate: Callable[[dict[str, Any]], dict[str, Any] | None] = lambda message: message
        self.translate_back: Callable[[dict[str, Any]], dict[str, Any]] = lambda message: message
        self.ended = self.overflowed = False
        self.printed_garbage = asyncio.Event()
        self.helpers = [asyncio.create_task(self._drain_stderr()), asyncio.create_task(self._watch_exit())]

    @classmethod
    async def open(cls, launch: Launch, folder: Path, token: str, executor: Executor) -> "Pipe":
        launch = launch.expanded()
        # OpenCode also listens on loopback, where any other user or task could drive it.
        launch = replace(launch, env={"OPENCODE_SERVER_PASSWORD": secrets.token_hex()} | launch.env)
        try:
            process = await executor.sharing(*stored_shares(launch.shares)).spawn(
                launch.command,
                folder,
                token,
                launch.env,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
            )
        except OSError as error:
            text = sentences.CANNOT_RUN % {"command": launch.command[0], "cause": error.strerror}
            raise AgentError(launch.with_advice(text)) from None
        return cls(process, launch, token, executor)

    async def send(self, message: dict[str, Any]) -> None:
        assert self.process.stdin
        self.process.stdin.write(json.dumps(self.translate_back(message)).encode() + b"\n")
        await self.process.stdin.drain()

    async def receive(self) -> dict[str, Any] | None:
        while line := await self._read_line():
            # Reading does not yield while there is data, and a flood would starve every socket.
            await asyncio.sleep(0)
            if message := parse_line(line):
                message = self.translate(message) or {}
                # The SDK would log a traceback for each of an agent's own kinds of notification.
                if "id" in message or message.get("method") in ("session/update", "$/cancel_request"):
                    return message
            elif line.strip():
                self._keep(line)
                self.printed_garbage.set()
        self.ended = True
        return None

    async def close(self) -> None:
        assert self.process.stdin
        # List its processes first: once the agent is gone, a child without its token cannot be traced.
        noted = await asyncio.to_thread(processes.family, self.token)
        self.process.stdin.close()
        await self._exit(within=1)
        await asyncio.to_thread(self.executor.end, self.token, noted)
        if self.overflowed and self.process.stdout:
            # asyncio keeps a pipe open until it has been read to its end.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.process.stdout.read(), 1)
        for helper in self.helpers:
            helper.cancel()

    async def why_it_ended(self) -> str:
        if self.overflowed:
            return str(sentences.MESSAGE_TOO_LARGE)
        await self._exit(within=1)
        code = self.process.returncode
        if code is None:
            text = str(sentences.OUTPUT_CLOSED)
        elif code < 0:
            text = sentences.AGENT_KILLED % signal.strsignal(-code)
        else:
            text = sentences.AGENT_EXITED % code
        return self.with_tail(text)

    @property
    def last_output(self) -> str:
        output = (self.tail + self.unread[-TAIL_BYTES:])[-TAIL_BYTES:]
        return self.without_secrets(plain(storable(output.decode(errors="replace"))).strip())

    def with_tail(self, text: str) -> str:
        text, tail = self.launch.with_advice(text), self.last_output
        return joined("\n\n", text, sentences.LAST_OUTPUT, tail) if tail else text

    def without_secrets(self, text: str) -> str:
        inherited = [value for name, value in os.environ.items() if SECRET_NAME.search(name)]
        for value in [*self.launch.env.values(), *inherited]:
            # Shorter values are switches such as "1" or "true".
            text = text.replace(value, "•••") if len(value) >= 8 else text
        return text

    async def _read_line(self) -> bytes:
        """Read a line of stdout. The stream's own readline would hide an unfinished line, such as a progress bar."""
        assert self.process.stdout
        while not (end := self.unread.find(b"\n", self.searched) + 1):
            end = self.searched = len(self.unread)
            if end > MAX_LINE_BYTES:
                self.overflowed = True
                return b""
            if not (output := await self.process.stdout.read(2**16)):
                break
            self.unread += output
        line, self.searched = bytes(self.unread[:end]), 0
        del self.unread[:end]
        return line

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
    """Parse a JSON-RPC message and make it storable in any database. Return None for anything else.

    A title or a progress bar may stand beside the message, having been printed with no line break.
    """
    text = line.decode(errors="replace")
    starts = [0] if text.startswith("{") else []
    for start in chain(starts, (found.start() for found in islice(MESSAGE_START.finditer(text, 1), 10))):
        with contextlib.suppress(ValueError, RecursionError):
            message, end = json.JSONDecoder().raw_decode(text, start)
            # One that is inside a line of JSON is being logged, not sent.
            if message.get("jsonrpc") == "2.0" and not text[end:].lstrip().startswith(("}", "]", ",")):
                return cast(dict[str, Any], storable_json(message))
    return None
