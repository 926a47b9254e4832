"""A pseudo-terminal, for the event loop."""

import asyncio
import contextlib
import os
import sys
import termios
from typing import NamedTuple

from django.utils.translation import gettext as _

from kandev.core.errors import TooLarge

PIECE = 32 * 2**10
MAX_UNREAD = 2**20
INTERRUPT = b"\x03"
# Python names it from 3.13. Without it, Backspace in a plain prompt erases one byte of a character.
IUTF8 = 0x4000 if sys.platform in ("linux", "darwin") else 0


class Size(NamedTuple):
    columns: int
    rows: int


class Pty:
    """A pty that keeps the slave open too, so that one program can follow another and no read fails in between."""

    def __init__(self, size: Size) -> None:
        self.loop = asyncio.get_running_loop()
        self.master, self.slave = os.openpty()
        self.is_open = True
        self.unread = bytearray()
        os.set_blocking(self.master, False)
        input_flags, *rest = termios.tcgetattr(self.slave)
        termios.tcsetattr(self.slave, termios.TCSANOW, [input_flags | IUTF8, *rest])
        self.resize(size)

    def resize(self, size: Size) -> None:
        if self.is_open:
            termios.tcsetwinsize(self.master, (size.rows, size.columns))

    def read_pending(self) -> bytes:
        """Read about `PIECE` bytes at most of pending output, without blocking."""
        data = b""
        with contextlib.suppress(BlockingIOError):
            while self.is_open and len(data) < PIECE and (more := os.read(self.master, PIECE)):
                data += more
        return data

    async def read(self) -> bytes:
        readable = asyncio.Event()
        self.loop.add_reader(self.master, readable.set)
        try:
            await readable.wait()
        finally:
            self.loop.remove_reader(self.master)
        return self.read_pending()

    def write(self, data: bytes) -> None:
        if not self.is_open:
            return
        if data == INTERRUPT and termios.tcgetattr(self.master)[3] & termios.ISIG:
            # It would wait behind a paste that nothing reads. The kernel drops that too, once it sees the key.
            self.unread.clear()
            termios.tcflush(self.slave, termios.TCIFLUSH)
        if len(self.unread) + len(data) > MAX_UNREAD:
            raise TooLarge(_("At most 1 MiB of input can wait for the terminal. This was left out."))
        self.unread += data
        self._flush()
        if self.unread:
            self.loop.add_writer(self.master, self._flush_more)

    def _flush(self) -> None:
        with contextlib.suppress(BlockingIOError):
            del self.unread[: os.write(self.master, self.unread[:PIECE])]

    def _flush_more(self) -> None:
        self._flush()
        if not self.unread:
            self.loop.remove_writer(self.master)

    def close(self) -> None:
        """Close both ends of the pty. No `read` may be waiting."""
        if self.is_open:
            self.is_open = False
            self.unread.clear()
            self.loop.remove_writer(self.master)
            os.close(self.master)
            os.close(self.slave)
