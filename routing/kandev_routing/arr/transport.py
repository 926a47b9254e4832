"""One HTTP exchange: no redirect, no retry, a capped body and a deadline for the whole call."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import requests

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
    from kandev_routing.arr.deadline import DeadlineAdapter

    # A Session would read the body of a redirect without a cap, and pick up proxies and .netrc.
    with contextlib.closing(DeadlineAdapter(seconds)) as adapter:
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
