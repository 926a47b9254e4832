"""One HTTP exchange: no redirect, no retry, a capped body and a deadline for the whole call."""

import contextlib
import json
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import requests
from requests.adapters import HTTPAdapter

DEADLINES = {"GET": 10.0, "POST": 30.0, "PUT": 30.0}
MAX_BODY = 2 * 2**20
# A server's whole list takes about 6 KiB a movie.
LIST_DEADLINE = 120.0
MAX_LIST = 512 * 2**20


class NoAnswer(Exception):
    """No whole answer came in time. The server may still have acted."""


@dataclass(frozen=True)
class Answer:
    status: int
    # None for anything but JSON.
    body: Any


def exchange(request: requests.Request) -> Answer:
    with _response_to(request, DEADLINES[str(request.method)]) as response:
        body = b"".join(_chunks(response, MAX_BODY))
    try:
        return Answer(response.status_code, json.loads(body))
    except (ValueError, RecursionError):
        return Answer(response.status_code, None)


def exchange_list(request: requests.Request, keep: Callable[[Any], Any]) -> Answer:
    """For an array too long to hold whole. The body is what `keep` made of each item."""
    import ijson

    with _response_to(request, LIST_DEADLINE) as response:
        items = ijson.items(ijson.from_iter(_chunks(response, MAX_LIST)), "item", use_float=True)
        try:
            return Answer(response.status_code, [keep(item) for item in items])
        except ijson.JSONError:
            return Answer(response.status_code, None)


@contextlib.contextmanager
def _response_to(request: requests.Request, seconds: float) -> Iterator[requests.Response]:
    # A Session would read the body of a redirect without a cap, and pick up proxies and .netrc.
    with contextlib.closing(_DeadlineAdapter(seconds)) as adapter:
        try:
            trusted = os.environ.get("REQUESTS_CA_BUNDLE") or True
            with adapter.send(request.prepare(), stream=True, timeout=seconds, verify=trusted) as response:
                yield response
        except (OSError, ValueError):
            # The cause may quote the server or the key.
            raise NoAnswer from None
        # A body without a length looks complete when the deadline cuts it.
        if adapter.seconds_left() <= 0:
            raise NoAnswer


def _chunks(response: requests.Response, limit: int) -> Iterator[bytes]:
    for chunk in response.iter_content(2**16):
        limit -= len(chunk)
        if limit < 0:
            raise NoAnswer
        yield chunk


class _DeadlineAdapter(HTTPAdapter):
    """Shuts the socket at the deadline. The timeout of requests is for each read, so a trickle would never meet it."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.deadline = time.monotonic() + seconds
        self.watches = contextlib.ExitStack()

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def get_connection_with_tls_context(self, *args: Any, **kwargs: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **kwargs)
        watch = self.watch

        class Connection(pool.ConnectionCls):  # type: ignore[misc]
            def _new_conn(self) -> socket.socket:
                return watch(super()._new_conn())

        pool.ConnectionCls = Connection
        return pool

    def watch(self, connected: socket.socket) -> socket.socket:
        # TLS takes the original object over, so the timer gets its own handle.
        handle = self.watches.enter_context(connected.dup())
        timer = threading.Timer(self.seconds_left(), _shut, [handle])
        timer.daemon = True
        timer.start()
        self.watches.callback(timer.join)
        self.watches.callback(timer.cancel)
        return connected

    def close(self) -> None:
        self.watches.close()
        super().close()


def _shut(connected: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connected.shutdown(socket.SHUT_RDWR)
