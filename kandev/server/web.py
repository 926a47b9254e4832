"""Daphne, with background loops beside it."""

import asyncio
import contextlib
import errno
import socket
from collections.abc import Callable, Coroutine
from typing import Any

from daphne.server import Server  # isort: skip (installs the asyncio reactor, so it comes before Twisted)
from django.conf import settings
from django.core.management import CommandError
from twisted.internet import reactor as _reactor
from twisted.internet.defer import Deferred

reactor: Any = _reactor


def bind(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, OverflowError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise CommandError(f"Port {port} is taken. Stop what uses it, or choose another with --port.") from None
        raise CommandError(f"Cannot listen on {host}:{port} ({error}). Check --host and --port.") from None


def serve(listener: socket.socket, background: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Serve until SIGINT or SIGTERM, then let the background work clean up."""
    from kandev.asgi import application

    def start() -> None:
        listener.setblocking(False)
        reactor.adoptStreamPort(listener.fileno(), listener.family, server.http_factory)
        task = asyncio.get_event_loop().create_task(background())
        reactor.addSystemEventTrigger(
            "before", "shutdown", lambda: Deferred.fromFuture(task.get_loop().create_task(_end(task)))
        )

    # Daphne closes a socket on a message past its cap, so the cap sits above what the consumer refuses politely.
    cap = 4 * settings.DATA_UPLOAD_MAX_MEMORY_SIZE
    server = Server(
        application,
        endpoints=["adopted"],
        ready_callable=start,
        request_buffer_size=2**16,
        websocket_max_message_size=cap,
        websocket_max_frame_size=cap,
    )
    # Daphne insists on an endpoint, but would only log a failure to bind one.
    server.endpoints = []
    server.run()


async def _end(task: asyncio.Task[None]) -> None:
    task.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await task
