"""Daphne's request and socket, bounded. Daphne itself holds in memory whatever either side is slow to take.

Daphne has no hooks for this, so these override its methods, and pyproject.toml pins its minor version. What each
override prevents is shown by test_guards.py, test_stalled_downloads.py and test_no_space.py in tests/kandev/.
"""

import asyncio
import contextlib
import io
import json
import time
from http import HTTPStatus
from typing import Any

from asgiref.sync import sync_to_async
from daphne.http_protocol import WebRequest
from daphne.ws_protocol import WebSocketProtocol
from django.conf import settings
from django.db import DatabaseError, connections

from kandev.core.database import ahead_of_writes
from kandev.core.errors import TooLarge
from kandev.core.outages import NoSpace, log_outage
from kandev.core.responses import Broadcast
from kandev.server.limits import MIB, body_limit, is_for_an_app, may_upload, stated_limit

Message = dict[str, Any]

# Django gives each request a thread. Further requests wait their turn here, which costs next to nothing.
AT_WORK = asyncio.Semaphore(64)
# A download that takes nothing for this long is dropped.
STALL_SECONDS = 60
# A client that is still sending when its connection closes gets a reset, and never sees why it was refused.
LINGER_SECONDS = 5
# How far a socket's reading may run ahead of its consumer.
BACKLOG_MESSAGES, BACKLOG_BYTES = 64, MIB
# A socket whose frames take longer than this to parse rests for ten times as long, so that others get their turn.
BUSY_SECONDS = 0.005
NO_ROOM = "The server's temporary folder has no room for this upload. Free some space, or set TMPDIR to a larger one."


class Outflow:
    """Twisted pauses this while the connection's send buffer is full."""

    def __init__(self) -> None:
        self.has_room = asyncio.Event()
        self.has_room.set()

    def pauseProducing(self) -> None:
        self.has_room.clear()

    def resumeProducing(self) -> None:
        self.has_room.set()

    stopProducing = resumeProducing

    async def room(self) -> None:
        # Another sender that woke with this one may have filled the buffer again.
        while not self.has_room.is_set():
            await self.has_room.wait()


class Request(WebRequest):
    content: Any

    def __init__(self, *args: Any, **options: Any) -> None:
        # Twisted would parse every form, uploads included, in memory and on the event loop.
        super().__init__(*args, **options | {"parsePOSTFormSubmission": False})
        self.outflow = Outflow()
        self.body: Any = io.BytesIO()
        self.arriving, self.received = True, 0
        self.at_work = False

    # While the body arrives

    def gotLength(self, length: int | None) -> None:
        """Check the request's size and credentials once its headers are complete. A chunked body has no length."""
        # Twisted tells the request its method and path only once the whole body is in.
        method, target = self.channel._command.decode("latin-1"), self.channel._path.decode("latin-1")
        # A task's app may have routes of the same names as our uploads.
        is_ours = not is_for_an_app((self.getHeader(b"Host") or b"").decode("latin-1"))
        self.route = method, target.partition("?")[0] if is_ours else ""
        self.limit = body_limit(*self.route)
        try:
            super().gotLength(length)
        except OSError:
            self.refuse_for_no_space()
        if length is not None and length > self.limit:
            self.refuse_as_too_large()
        elif self.limit > settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
            self.vetting = asyncio.ensure_future(self.refuse_anonymous())

    def handleContentChunk(self, data: bytes) -> None:
        if not self.arriving:
            return
        self.received += len(data)
        if self.received > self.limit:
            self.refuse_as_too_large()
            return
        try:
            self.content.write(data)
            self.content.flush()
        except OSError:
            # Closing tries the write once more.
            with contextlib.suppress(OSError):
                self.content.close()
            self.refuse_for_no_space()

    async def refuse_anonymous(self) -> None:
        credentials = [(self.getHeader(name) or b"").decode("latin-1") for name in (b"Authorization", b"Cookie")]
        try:
            if not await ahead_of_writes(may_upload, *credentials):
                self.refuse(401, "UNAUTHORIZED", "Sign in, or send a valid token as “Authorization: Bearer TOKEN”.")
        except DatabaseError:
            self.refuse(503, "UNAVAILABLE", "The database does not answer.")

    def refuse_as_too_large(self) -> None:
        text = f"A request to this route may be at most {stated_limit(*self.route) // MIB} MiB."
        self.refuse(TooLarge.status, TooLarge.code, text)

    def refuse_for_no_space(self) -> None:
        self.content = io.BytesIO()
        self.refuse(NoSpace.status, NoSpace.code, NO_ROOM)

    def refuse(self, status: int, code: str, text: str) -> None:
        if not self.arriving:
            return
        self.arriving = False
        # Or Twisted would go on to invite the body.
        self.requestHeaders.removeHeader(b"Expect")
        body = json.dumps({"error": text, "code": code})
        head = [
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}",
            "Content-Type: application/json",
            f"Content-Length: {len(body)}",
            "Connection: close",
        ]
        self.transport.write("\r\n".join([*head, "", body]).encode())
        self.channel.dataReceived = lambda data: None
        asyncio.get_running_loop().call_later(LINGER_SECONDS, self.transport.abortConnection)

    # Once it has arrived

    def process(self) -> None:
        if self.arriving:
            self.arriving = False
            if self.requestHeaders.hasHeader(b"Transfer-Encoding"):
                # Django and DRF read no further than Content-Length, so they would take a chunked body for none.
                self.requestHeaders.removeHeader(b"Transfer-Encoding")
                self.requestHeaders.setRawHeaders(b"Content-Length", [b"%d" % self.received])
            # Daphne would copy the whole body into its queue. It gets an empty one, whose end `receive` passes on.
            self.body, self.content = self.content, io.BytesIO()
            super().process()

    async def run(self, application: Any, scope: Message, inbox: asyncio.Queue[Message]) -> None:
        async def receive() -> Message:
            if not self.body.closed and (piece := self.body.read(MIB)):
                # Django copies the body without ever yielding.
                if len(piece) == MIB:
                    await asyncio.sleep(0)
                return {"type": "http.request", "body": piece, "more_body": True}
            # Django has its own copy now, and is about to make another of each file in it.
            self.body.close()
            return await inbox.get()

        with self.body:
            await AT_WORK.acquire()
            self.at_work = True
            try:
                if self.channel:
                    self.registerProducer(self.outflow, True)
                    # For the proxy to tasks' apps. ASGI has no messages for these.
                    extras = {"release_slot": self.release_slot, "abort": self.transport.abortConnection}
                    await application(scope | extras, receive, self.send)
            except OSError as error:
                # Django copies the body before any of its error handling is in place.
                if self.startedWriting or not log_outage(error):
                    raise
                headers = [(b"Content-Type", b"application/json")]
                await self.send({"type": "http.response.start", "status": NoSpace.status, "headers": headers})
                body = json.dumps({"error": NO_ROOM, "code": NoSpace.code}).encode()
                await self.send({"type": "http.response.body", "body": body})
            finally:
                self.release_slot()

    def release_slot(self) -> None:
        if self.at_work:
            self.at_work = False
            AT_WORK.release()

    async def send(self, message: Message) -> None:
        self.release_slot()
        if not self.outflow.has_room.is_set():
            # The request's thread would keep its connection for as long as a slow client takes.
            await sync_to_async(connections.close_all)()
            try:
                await asyncio.wait_for(self.outflow.room(), STALL_SECONDS)
            except TimeoutError:
                self.transport.abortConnection()
        await self.server.handle_reply(self, message)

    def finish(self) -> None:
        if self.producer:
            self.unregisterProducer()
        super().finish()

    def connectionLost(self, reason: Any) -> None:
        self.arriving = False
        self.outflow.stopProducing()
        super().connectionLost(reason)


class Socket(WebSocketProtocol, Outflow):
    """Reads only while its consumer keeps up and its client takes the answers, so TCP holds a flood back."""

    def __init__(self) -> None:
        WebSocketProtocol.__init__(self)
        Outflow.__init__(self)
        self.backlog_messages = self.backlog_bytes = self.since_last_message = 0
        self.resting = False

    def connectionMade(self) -> None:
        # This takes over from the HTTP channel that was upgraded.
        self.transport.unregisterProducer()
        self.transport.registerProducer(self, True)
        super().connectionMade()

    def dataReceived(self, data: bytes) -> None:
        # A client must wait for the handshake's answer. Daphne would start one more consumer for each early piece.
        is_early = self.state == self.STATE_CONNECTING and self.since_last_message > 0
        # Pings and empty fragments escape the cap on a message.
        self.since_last_message += len(data)
        if is_early or self.since_last_message > 2 * self.maxMessagePayloadSize:
            self.dropConnection(abort=True)
            return
        started = time.thread_time()
        super().dataReceived(data)
        if (spent := time.thread_time() - started) > BUSY_SECONDS:
            self.resting = True
            asyncio.get_running_loop().call_later(10 * spent, self.end_rest)
        self.regulate()

    def onMessage(self, payload: bytes, isBinary: bool) -> None:
        self.backlog_messages += 1
        self.backlog_bytes += len(payload)
        self.since_last_message = 0
        super().onMessage(payload, isBinary)

    def end_rest(self) -> None:
        self.resting = False
        self.regulate()

    def resumeProducing(self) -> None:
        super().resumeProducing()
        self.regulate()

    def regulate(self) -> None:
        behind = self.backlog_messages > BACKLOG_MESSAGES or self.backlog_bytes > BACKLOG_BYTES
        if behind or self.resting or not self.has_room.is_set():
            self.transport.pauseProducing()
        elif not self.transport.disconnected:
            self.transport.resumeProducing()

    async def run(self, application: Any, scope: Message, inbox: asyncio.Queue[Message]) -> None:
        async def receive() -> Message:
            if inbox.empty() and self.backlog_messages:
                self.backlog_messages = self.backlog_bytes = 0
                self.regulate()
            return await inbox.get()

        await application(scope, receive, self.send)

    async def send(self, message: Message) -> None:
        # A client that never makes room misses Daphne's next ping too, and is dropped for that.
        if message["type"] == "websocket.send":
            await self.room()
            # Autobahn would raise. Daphne learns of a close only once the connection is lost, which comes later.
            if self.state in (self.STATE_CLOSING, self.STATE_CLOSED):
                return
            if self.state == self.STATE_OPEN and isinstance(text := message.get("text"), Broadcast):
                text.framed = text.framed or self.factory.prepareMessage(text.encode(), doNotCompress=True)
                self.sendPreparedMessage(text.framed)
                return
        await self.server.handle_reply(self, message)

    def onClose(self, *details: Any) -> None:
        self.stopProducing()
        super().onClose(*details)
