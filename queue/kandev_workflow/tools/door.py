"""A port on loopback through which one session's agent reaches its tools."""

import asyncio
import contextlib
import importlib
import re
import sys
from collections.abc import AsyncIterator
from dataclasses import astuple
from types import ModuleType

from acp import schema
from django.conf import settings
from django.core.signing import Signer
from django.utils.crypto import constant_time_compare

from kandev_sessions.identity import SessionIdentity
from kandev_workflow.tools import relay

CREDENTIAL_SECONDS = 10
BEARER = re.compile(rb"^authorization: *bearer +(\S+)", re.IGNORECASE | re.MULTILINE)
FORBIDDEN = b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
# The last two are a line past the limit.
BAD_VISITS = (ConnectionError, TimeoutError, asyncio.IncompleteReadError, asyncio.LimitOverrunError, ValueError)


@contextlib.asynccontextmanager
async def open_door(identity: SessionIdentity) -> AsyncIterator[schema.McpServerStdio]:
    """Yields what to tell the agent. Other users of the machine can reach the port, so it asks for a credential."""
    credential = Signer(salt="kandev.tools").sign_object(astuple(identity))
    visits: set[asyncio.Task[None]] = set()

    async def visit(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(*BAD_VISITS):
            shown, http_head = await asyncio.wait_for(_read_credential(reader), CREDENTIAL_SECONDS)
            if not constant_time_compare(shown, credential):
                writer.write(FORBIDDEN if http_head else b"")
            elif http_head:
                await (await _load("web")).serve(identity, http_head, reader, writer)
            else:
                await (await _load("server")).serve(identity, reader, writer)

    def admit(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(visit(reader, writer))
        visits.add(task)
        task.add_done_callback(visits.discard)

    door = await asyncio.start_server(admit, "127.0.0.1", 0, limit=settings.DATA_UPLOAD_MAX_MEMORY_SIZE)
    variables = {relay.PORT: str(door.sockets[0].getsockname()[1]), relay.CREDENTIAL: credential}
    try:
        yield schema.McpServerStdio(
            name="kandev",
            command=sys.executable,
            args=["-I", "-S", relay.__file__],
            env=[schema.EnvVariable(name=name, value=value) for name, value in variables.items()],
        )
    finally:
        door.close()
        for task in visits:
            task.cancel()


def over_http(offer: schema.McpServerStdio) -> schema.HttpMcpServer:
    """The same door, for an agent that will not start the relay."""
    variables = {variable.name: variable.value for variable in offer.env}
    header = schema.HttpHeader(name="Authorization", value=f"Bearer {variables[relay.CREDENTIAL]}")
    url = f"http://127.0.0.1:{variables[relay.PORT]}/mcp"
    return schema.HttpMcpServer(type="http", name=offer.name, url=url, headers=[header])


async def _read_credential(reader: asyncio.StreamReader) -> tuple[bytes, bytes]:
    """The relay's is its first line. An HTTP request's comes with the head that it was read from."""
    line = await reader.readline()
    if not line.endswith(b" HTTP/1.1\r\n"):
        return line.strip(), b""
    head = line + await reader.readuntil(b"\r\n\r\n")
    bearer = BEARER.search(head)
    return bearer[1] if bearer else b"", head


async def _load(name: str) -> ModuleType:
    # The MCP library takes a second to import, which open sockets should not wait for.
    return await asyncio.to_thread(importlib.import_module, f"kandev_workflow.tools.{name}")
