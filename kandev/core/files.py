import asyncio
from collections.abc import AsyncIterator

from django.core.files import File


async def read_in_pieces(file: "File[bytes]") -> AsyncIterator[bytes]:
    """For a streaming response. Under ASGI, FileResponse would read the whole file first."""
    with file:
        while piece := await asyncio.to_thread(file.read, 2**18):
            yield piece
