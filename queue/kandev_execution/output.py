"""A command's output, read as it comes."""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from kandev.core.terminal import plain
from kandev.core.text import storable

TAIL_BYTES = 4000
# All that a pipe can hold.
PIECE = 2**20
# So endless output gets little of the event loop.
BETWEEN_READS = 0.01


class Output:
    def __init__(self, show: Callable[[bytes], None]) -> None:
        self.show: Callable[[bytes], None] | None = show
        self.kept = b""

    @property
    def tail(self) -> str:
        return plain(storable(self.kept.decode(errors="replace"))).strip()

    @contextmanager
    def piped(self) -> Iterator[int]:
        """Yield a pipe for the command to write to. What its background jobs write afterwards is dropped."""
        reading, writing = os.pipe()
        os.set_blocking(reading, False)
        self._read_when_ready(reading)
        try:
            yield writing
        finally:
            self._read(reading)
            self.show = None
            os.close(writing)

    def _read_when_ready(self, pipe: int) -> None:
        def on_ready() -> None:
            loop.remove_reader(pipe)
            if self._read(pipe):
                loop.call_later(BETWEEN_READS, loop.add_reader, pipe, on_ready)
            else:
                os.close(pipe)

        loop = asyncio.get_running_loop()
        loop.add_reader(pipe, on_ready)

    def _read(self, pipe: int) -> bool:
        """Read what is pending, and return whether more may come."""
        with suppress(BlockingIOError):
            if not (data := os.read(pipe, PIECE)):
                return False
            if self.show:
                self.kept = (self.kept + data)[-TAIL_BYTES:]
                self.show(data)
        return True
