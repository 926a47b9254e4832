"""A port on loopback through which one session's agent reaches its tools."""

import asyncio
import contextlib
import importlib
import sys
from collections.abc import AsyncIterator
from dataclasses import astuple

from acp import schema
from django.conf import settings
from django.core.signing import Signer
from django.utils.crypto import constant_time_compare

from kandev_sessions.identity import SessionIdentity
from kandev_workflow.tools import relay

CREDENTIAL_SECONDS = 10


@contextlib.asynccontextmanager
async def open_door(identity: SessionIdentity) -> AsyncIterator[schema.McpServerStdio]:
    """Yields what to tell the agent. Other users of the machine can reach the port, so it asks for a credential."""
    credential = Signer(salt="kandev.tools").sign_object(astuple(identity))
    visits: set[asyncio.Task[None]] = set()

    async def visit(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # ValueError is a line past the limit.
        with contextlib.closing(writer), contextlib.suppress(ConnectionError, TimeoutError, ValueError):
            shown = await asyncio.wait_for(reader.readline(), CREDENTIAL_SECONDS)
            if constant_time_compare(shown.strip(), credential):
                # The MCP library takes a second to import, which open sockets should not wait for.
                server = await asyncio.to_thread(importlib.import_module, "kandev_workflow.tools.server")
                await server.serve(identity, reader, writer)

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
