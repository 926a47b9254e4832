"""Responses of unbounded size."""

from collections.abc import AsyncIterator, Iterator

from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse

from kandev.core.database import in_thread

BATCH_BYTES = 2**20


def response_of(pieces: Iterator[str], content_type: str, headers: dict[str, str] | None = None) -> HttpResponseBase:
    """Build a response from pieces of text, streamed if it is long. Making a piece may use the database."""

    def batch() -> bytes:
        taken = bytearray()
        while len(taken) < BATCH_BYTES and (piece := next(pieces, None)) is not None:
            taken += piece.encode()
        return bytes(taken)

    # Under ASGI, Django would read a plain iterator to its end first.
    async def stream(data: bytes) -> AsyncIterator[bytes]:
        while data:
            yield data
            data = await in_thread(batch)

    first = batch()
    if len(first) < BATCH_BYTES:
        return HttpResponse(first, content_type, headers=headers)
    return StreamingHttpResponse(stream(first), content_type, headers=headers)


class Broadcast(str):
    """A message for many sockets. They share its bytes, where each would hold a copy until its client had read it."""

    # Set by the server, as it first sends this.
    framed: object = None
