"""Tells listeners that rows changed. A wake-up carries no data and may be lost, so every listener also polls."""

import asyncio
import contextlib
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from django.db import transaction

_listeners: defaultdict[str, set["Listener"]] = defaultdict(set)
_guard = threading.Lock()

# Somebody has lost a membership, or their whole account.
REMOVED_MEMBERS_TOPIC = "removed-members"

# The prefix of topics that are commands, used when a row cannot be written. Other wake-ups are safe to send spuriously.
ORDER = "order:"

# Each is called with the topics announced here, to pass them on to other processes.
relays: list[Callable[[Iterable[str]], None]] = []


class Listener:
    """Wake-ups that arrive between two waits collapse into one."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.woken = asyncio.Event()

    def wake(self) -> None:
        # A listener that is already woken has yet to read, so it will see this change too.
        if not self.woken.is_set():
            self.loop.call_soon_threadsafe(self.woken.set)

    async def wait(self, seconds: float | None) -> bool:
        """Return at the next wake-up, or after `seconds` without one. Say whether there was one."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.woken.wait()
        return self.take()

    def take(self) -> bool:
        """Clear the pending wake-up, and say whether there was one."""
        was_woken = self.woken.is_set()
        self.woken.clear()
        return was_woken

    async def wait_beside(self, task: asyncio.Future[Any], seconds: float) -> bool:
        """Wait for a wake-up, the timeout or the task's end. Return whether the task has ended."""

        def wake(task: asyncio.Future[Any]) -> None:
            self.woken.set()

        task.add_done_callback(wake)
        try:
            await self.wait(seconds)
        finally:
            task.remove_done_callback(wake)
        return task.done()


@contextlib.contextmanager
def listening(*topics: str) -> Iterator[Listener]:
    """Subscribe to these topics. Do so before the first read, or a change between the two is missed."""
    listener = Listener()
    with _guard:
        for topic in topics:
            _listeners[topic].add(listener)
    try:
        yield listener
    finally:
        with _guard:
            for topic in set(topics):
                _listeners[topic].remove(listener)
                if not _listeners[topic]:
                    del _listeners[topic]


def announce(*topics: str) -> None:
    """Wake these topics' listeners once the current transaction has committed."""

    def send() -> None:
        deliver(topics)
        for relay in relays:
            relay(topics)

    transaction.on_commit(send)


def deliver(topics: Iterable[str]) -> None:
    with _guard:
        for topic in topics:
            for listener in _listeners.get(topic, ()):
                listener.wake()


def deliver_all() -> None:
    """Wake every listener, after wake-ups are known to have been lost."""
    with _guard:
        topics = [topic for topic in _listeners if not topic.startswith(ORDER)]
    deliver(topics)


def account_topic(user_id: int) -> str:
    """Return the wake-up topic for changes to an account's credentials or memberships."""
    return f"account:{user_id}"
