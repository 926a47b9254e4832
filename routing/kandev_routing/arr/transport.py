"""Reads the JSON that Radarr, Sonarr and Seerr answer with. Each function raises `NoAnswer` if none came whole."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kandev.core import http

DEADLINES = {"GET": 10.0, "POST": 30.0, "PUT": 30.0}
MAX_BODY = 2 * 2**20
# A server's whole list takes about 6 KiB a movie.
LIST_DEADLINE = 120.0
MAX_LIST = 512 * 2**20


@dataclass(frozen=True)
class Answer:
    status: int
    # None for anything but JSON.
    body: Any


def exchange(request: http.Request) -> Answer:
    response = http.call(request, seconds=DEADLINES[request.method], max_bytes=MAX_BODY)
    try:
        return Answer(response.status, json.loads(response.body))
    except (ValueError, RecursionError):
        return Answer(response.status, None)


def exchange_list(request: http.Request, keep: Callable[[Any], Any]) -> Answer:
    """Send the request, and parse its JSON array as a stream. The body lists what `keep` returned for each item."""
    import ijson

    kept: list[Any] = []
    items, is_json = ijson.sendable_list(), True
    parser = ijson.items_coro(items, "item", use_float=True)

    def parse(piece: bytes | None) -> None:
        nonlocal is_json
        try:
            if is_json:
                parser.close() if piece is None else parser.send(piece)
        except ijson.JSONError:
            is_json = False
        kept.extend(map(keep, items))
        items.clear()

    status = http.call(request, seconds=LIST_DEADLINE, max_bytes=MAX_LIST, sink=parse).status
    parse(None)
    return Answer(status, kept if is_json else None)
