"""The tools over MCP's streamable HTTP: each request is answered in JSON, with no state in between."""

import contextlib
from collections.abc import AsyncIterator, MutableMapping
from pathlib import Path
from typing import Any

from aiohttp import web
from django.conf import settings
from django.utils.crypto import constant_time_compare
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from kandev_sessions.identity import SessionIdentity
from kandev_tools.server import server_for

Event = MutableMapping[str, Any]


@contextlib.asynccontextmanager
async def serving(caller: SessionIdentity, path: Path, credential: str) -> AsyncIterator[None]:
    async def post(request: web.Request) -> web.Response:
        if not constant_time_compare(request.headers.get("Authorization", ""), f"Bearer {credential}"):
            raise web.HTTPForbidden
        return await _answer(caller, request)

    # A GET asks for a stream of the server's own messages. There are none, so it gets 405.
    application = web.Application(client_max_size=settings.DATA_UPLOAD_MAX_MEMORY_SIZE)
    application.router.add_post("/mcp", post)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.UnixSite(runner, path).start()
        yield
    finally:
        await runner.cleanup()


async def _answer(caller: SessionIdentity, request: web.Request) -> web.Response:
    """Put a request to the MCP library, which speaks ASGI."""
    unread: list[Event] = [{"type": "http.request", "body": await request.read()}]
    sent: list[Event] = []

    async def receive() -> Event:
        return unread.pop() if unread else {"type": "http.disconnect"}

    async def send(event: Event) -> None:
        sent.append(event)

    headers = [(name.lower(), value) for name, value in request.raw_headers]
    scope = {"type": "http", "method": "POST", "path": request.path, "query_string": b"", "headers": headers}
    manager = StreamableHTTPSessionManager(
        server_for(caller),
        json_response=True,
        stateless=True,
        max_request_body_size=settings.DATA_UPLOAD_MAX_MEMORY_SIZE,
    )
    async with manager.run():
        await manager.handle_request(scope, receive, send)
    start, *pieces = sent
    return web.Response(
        status=start["status"],
        headers=[(name.decode(), value.decode()) for name, value in start["headers"]],
        body=b"".join(piece.get("body", b"") for piece in pieces),
    )
