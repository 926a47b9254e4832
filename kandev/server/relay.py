"""Carries wake-ups between processes through Redis. It has a thread of its own, so no write ever waits for Redis."""

import asyncio
import contextlib
import itertools
import logging
import threading
from collections.abc import Iterable
from typing import Any

from channels.layers import channel_layers

from kandev.core import wakeups
from kandev.core.text import new_id

logger = logging.getLogger(__name__)

# Not "default", or every consumer would open a channel of its own.
LAYER = "wakeups"
GROUP = "wakeups"
HEARTBEAT_SECONDS = 2
SILENCE_SECONDS = 10
RETRY_SECONDS = 1
# Past this many unsent topics, the others are told to look at everything.
MAX_PENDING = 10_000


class Relay:
    """Relays wake-ups in numbered messages. A receiver that has missed one wakes all of its listeners."""

    def __init__(self) -> None:
        self.name = new_id()
        self.numbers = itertools.count()
        self.expected: dict[str, int] = {}
        self.pending: set[str] = set()
        self.has_pending = asyncio.Event()
        self.connected = True
        self.loop = asyncio.new_event_loop()

    def start(self) -> None:
        wakeups.relays.append(self.announce)
        threading.Thread(target=self.loop.run_until_complete, args=[self.run()], name="relay", daemon=True).start()

    def announce(self, topics: Iterable[str]) -> None:
        self.loop.call_soon_threadsafe(self.enqueue, topics)

    def enqueue(self, topics: Iterable[str]) -> None:
        self.pending.update(topics)
        if len(self.pending) > MAX_PENDING:
            self.pending.clear()
            next(self.numbers)
        self.has_pending.set()

    async def run(self) -> None:
        layer = channel_layers[LAYER]
        while True:
            try:
                async with asyncio.TaskGroup() as group:
                    group.create_task(self.keep_receiving(layer))
                    group.create_task(self.keep_sending(layer))
            except* Exception:
                if self.connected:
                    logger.warning("Redis does not answer. Until it does, other processes' changes arrive by polling.")
                self.connected = False
            with contextlib.suppress(Exception):
                await layer.flush()
            await asyncio.sleep(RETRY_SECONDS)

    async def keep_sending(self, layer: Any) -> None:
        while True:
            topics, self.pending = self.pending, set()
            self.has_pending.clear()
            await layer.group_send(GROUP, {"sender": self.name, "number": next(self.numbers), "topics": list(topics)})
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(HEARTBEAT_SECONDS):
                    await self.has_pending.wait()

    async def keep_receiving(self, layer: Any) -> None:
        channel = await layer.new_channel()
        await layer.group_add(GROUP, channel)
        while True:
            # This process hears its own heartbeat, so silence means a dead connection.
            async with asyncio.timeout(SILENCE_SECONDS):
                self.receive(**await layer.receive(channel))

    def receive(self, sender: str, number: int, topics: list[str]) -> None:
        if not self.connected:
            logger.warning("Redis answers again.")
        self.connected = True
        if sender == self.name:
            return
        if number == self.expected.get(sender, 0):
            wakeups.deliver(topics)
        else:
            wakeups.deliver_all()
        self.expected[sender] = number + 1
