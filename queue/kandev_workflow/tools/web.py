"""The tools over MCP's streamable HTTP: one request to a connection, answered in JSON, with no state in between."""

import asyncio
import contextlib
from collections.abc import MutableMapping
from typing import Any

import h11
from django.conf import settings
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from kandev_sessions.identity import SessionIdentity
from kandev_workflow.tools.server import server_for

Event = MutableMapping[str, Any]


class Exchange:
    """A connection, as the two ASGI callables that the library's transport takes."""

    def __init__(self, head: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.http, self.reader, self.writer = h11.Connection(h11.SERVER), reader, writer
        self.http.receive_data(head)

    async def receive(self) -> Event:
        with contextlib.suppress(h11.RemoteProtocolError, ConnectionError):
            while (event := self.http.next_event()) is h11.NEED_DATA:
                self.http.receive_data(await self.reader.read(2**16))
            if isinstance(event, h11.Data):
                return {"type": "http.request", "body": bytes(event.data), "more_body": True}
            if isinstance(event, h11.EndOfMessage):
                return {"type": "http.request"}
        return {"type": "http.disconnect"}

    async def send(self, event: Event) -> None:
        if event["type"] == "http.response.start":
            headers = [*event.get("headers", []), (b"connection", b"close")]
            self.writer.write(self.http.send(h11.Response(status_code=event["status"], headers=headers)))
        else:
            self.writer.write(self.http.send(h11.Data(event.get("body", b""))))
            if not event.get("more_body"):
                self.writer.write(self.http.send(h11.EndOfMessage()))


async def serve(
    caller: SessionIdentity, head: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    exchange = Exchange(head, reader, writer)
    try:
        request = exchange.http.next_event()
    except h11.RemoteProtocolError:
        return
    assert isinstance(request, h11.Request)
    if request.method != b"POST":
        # A GET asks for a stream of the server's own messages, and there are none.
        writer.write(
            b"HTTP/1.1 405 Method Not Allowed\r\nAllow: POST\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
        )
        return
    scope = {"type": "http", "method": "POST", "path": "/mcp", "query_string": b"", "headers": list(request.headers)}
    manager = StreamableHTTPSessionManager(
        server_for(caller),
        json_response=True,
        stateless=True,
        max_request_body_size=settings.DATA_UPLOAD_MAX_MEMORY_SIZE,
    )
    async with manager.run():
        await manager.handle_request(scope, exchange.receive, exchange.send)
