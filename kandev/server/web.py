"""Daphne, with background loops beside it."""

import asyncio
import contextvars
import errno
import gc
import socket
from importlib import import_module
from typing import Any

from kandev.core.imports import hiding
from kandev_execution.network.hosts import own_ports

# It would load these for TLS, coloured logs and WAMP, none of which Kandev uses. See tests/benchmarks/start.py.
with hiding("OpenSSL", "click", "cbor2"):
    # This installs the asyncio reactor, so it comes before Twisted.
    import daphne.server

from channels.routing import get_default_application
from daphne.http_protocol import HTTPFactory
from django.conf import settings
from django.core.management import CommandError
from twisted.internet import reactor as _reactor

from kandev.server.connections import Message, Request, Socket
from kandev.server.lifecycle import Job, until_signalled
from kandev.server.memory import Collector, tune_allocator
from kandev_execution.processes import end_orphans

reactor: Any = _reactor

# How long a shutdown waits for requests that are being answered.
DRAIN_SECONDS = 10
GOING_AWAY = 1001


def bind(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, OverflowError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise CommandError(f"Port {port} is taken. Stop what uses it, or choose another with --port.") from None
        raise CommandError(f"Cannot listen on {host}:{port} ({error}). Check --host and --port.") from None
    own_ports.add(listener.getsockname()[1])
    return listener


class Factory(HTTPFactory):
    """Uses Kandev's request class, for which Daphne has no setting."""

    def buildProtocol(self, address: Any) -> Any:
        channel = super().buildProtocol(address)
        channel.requestFactory = Request
        return channel


class Server(daphne.server.Server):
    """Serves until a signal, then lets requests finish and the background work clean up."""

    def __init__(self, listener: socket.socket, background: Job) -> None:
        application = get_default_application()
        # Now, or the first request would wait for the views to load.
        import_module(settings.ROOT_URLCONF)
        self.listener, self.background = listener, background
        # Daphne closes a socket on a message past its cap, so the cap sits above what the consumer refuses politely.
        cap = 4 * settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        super().__init__(
            application,
            endpoints=["adopted"],
            signal_handlers=False,
            ready_callable=self.start,
            websocket_max_message_size=cap,
            websocket_max_frame_size=cap,
        )
        # Daphne insists on an endpoint, but would only log a failure to bind one.
        self.endpoints: list[str] = []

    def start(self) -> None:
        tune_allocator()
        # What is loaded by now stays for good, so the collector need never pause to walk it.
        gc.freeze()
        gc.enable()
        self.collector = Collector()
        self.ws_factory.protocol = Socket
        self.life = asyncio.get_event_loop().create_task(until_signalled(self.listen, self.background))
        self.life.add_done_callback(lambda task: self.stop())

    def run(self) -> None:
        super().run()
        self.life.result()

    async def listen(self) -> None:
        with self.listener:
            self.listener.setblocking(False)
            port = reactor.adoptStreamPort(self.listener.fileno(), self.listener.family, Factory(self))
        try:
            await asyncio.Event().wait()
        finally:
            port.stopListening()
            await self.drain()

    def create_application(self, protocol: Request | Socket, scope: Message) -> asyncio.Queue[Message]:
        """Start the application with backpressure. Daphne's own `receive` and `send` never wait."""
        inbox: asyncio.Queue[Message] = asyncio.Queue()
        running = protocol.run(self.application, scope | {"asgi": {"version": "3.0"}}, inbox)
        # A pipelined request starts within the task of the one before, and would inherit its language and its thread.
        task = asyncio.get_event_loop().create_task(running, context=contextvars.Context())
        self.connections[protocol]["application_instance"] = task
        task.add_done_callback(lambda task: self.collector.collect_if_grown())
        return inbox

    def running(self) -> list[asyncio.Task[None]]:
        return [task for details in self.connections.values() if (task := details.get("application_instance"))]

    async def drain(self) -> None:
        for protocol in self.connections:
            if isinstance(protocol, Socket) and protocol.state == Socket.STATE_OPEN:
                protocol.sendCloseFrame(GOING_AWAY)
        answering = asyncio.gather(*self.running(), return_exceptions=True)
        if not (await asyncio.wait([answering], timeout=DRAIN_SECONDS))[0]:
            # An agent's Test would hold its thread, and so this process, for minutes.
            await asyncio.to_thread(end_orphans)
            answering.cancel()
            await asyncio.wait([answering])
        # One more turn of the loop writes the last answers out.
        await asyncio.sleep(0.05)
