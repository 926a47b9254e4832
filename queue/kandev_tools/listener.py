"""The Unix sockets through which one session's agent reaches its tools, even from a sandbox with no network."""

import asyncio
import contextlib
import importlib
import secrets
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from subprocess import PIPE
from types import ModuleType

from acp import schema
from django.conf import settings
from django.utils.crypto import constant_time_compare

from kandev.core.scratch import socket_folder
from kandev.core.text import new_id
from kandev_execution.executors import Executor
from kandev_execution.shares import Share
from kandev_sessions.identity import SessionIdentity
from kandev_tools import relay

NAME = "kandev"
RELAY = [sys.executable, "-I", "-S", relay.__file__]
CREDENTIAL_SECONDS = 10
# ValueError is raised for a line that is longer than the limit.
CONNECTION_ERRORS = (ConnectionError, TimeoutError, ValueError)


class ToolListener:
    """One session's tool sockets. Each connection needs a credential, since others may reach the port or the folder."""

    def __init__(self, identity: SessionIdentity, folder: Path) -> None:
        self.identity, self.folder, self.credential = identity, folder, secrets.token_urlsafe(32)
        # What the agent's executor must be given.
        self.share = Share(folder)
        self.connections: set[asyncio.Task[None]] = set()
        self.http = contextlib.AsyncExitStack()

    def over_stdio(self) -> schema.McpServerStdio:
        variables = {relay.SOCKET: str(self.folder / "stdio"), relay.CREDENTIAL: self.credential}
        env = [schema.EnvVariable(name=name, value=value) for name, value in variables.items()]
        return schema.McpServerStdio(name=NAME, command=RELAY[0], args=RELAY[1:], env=env)

    async def start_http(self, executor: Executor, folder: Path) -> schema.HttpMcpServer:
        """Open a port in the executor's own network, in place of any earlier, for an agent that starts no relay."""
        await self.http.aclose()
        path, token = self.folder / "http", new_id()
        await self.http.enter_async_context((await _load("web")).serving(self.identity, path, self.credential))
        self.http.push_async_callback(asyncio.to_thread, executor.end, token)
        process = await executor.spawn([*RELAY, str(path)], folder, token, {}, stdin=PIPE, stdout=PIPE)
        assert process.stdin
        assert process.stdout
        self.http.callback(process.stdin.close)
        url = f"http://127.0.0.1:{int(await process.stdout.readline())}/mcp"
        header = schema.HttpHeader(name="Authorization", value=f"Bearer {self.credential}")
        return schema.HttpMcpServer(type="http", name=NAME, url=url, headers=[header])

    def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._serve(reader, writer))
        self.connections.add(task)
        task.add_done_callback(self.connections.discard)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(*CONNECTION_ERRORS):
            shown = await asyncio.wait_for(reader.readline(), CREDENTIAL_SECONDS)
            if constant_time_compare(shown.strip(), self.credential):
                await (await _load("server")).serve(self.identity, reader, writer)


@contextlib.asynccontextmanager
async def open_tool_listener(identity: SessionIdentity) -> AsyncIterator[ToolListener]:
    with socket_folder() as folder:
        tools = ToolListener(identity, folder)
        server = await asyncio.start_unix_server(
            tools.accept, folder / "stdio", limit=settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        )
        try:
            yield tools
        finally:
            server.close()
            for task in tools.connections:
                task.cancel()
            await tools.http.aclose()


async def _load(name: str) -> ModuleType:
    # The MCP library takes a second to import, which open sockets should not wait for.
    return await asyncio.to_thread(importlib.import_module, f"kandev_tools.{name}")
