import asyncio
import os
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from django.core.files import File


async def read_in_pieces(file: "File[bytes]") -> AsyncIterator[bytes]:
    """Yield a file's bytes for a streaming response. Under ASGI, FileResponse would read the whole file first."""
    with file:
        while piece := await asyncio.to_thread(file.read, 2**18):
            yield piece


def write_whole(path: Path, text: str) -> None:
    """Write by renaming, so that no reader sees a part and no link in its place is followed. Only we can read it."""
    handle, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(os.fsencode(text))
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


def sync_to_disk(path: Path) -> None:
    """Make a file, or the names in a folder, outlast a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
