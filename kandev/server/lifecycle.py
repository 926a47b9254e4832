"""Keeps background loops running until the process is asked to end."""

import asyncio
import logging
import signal
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any

logger = logging.getLogger(__name__)

# A dozen loops' first rounds would take the interpreter from the requests that have waited through a restart.
HEAD_START_SECONDS = 0.1

# An async function that runs until it is cancelled.
Loop = Callable[[], Awaitable[None]]
Job = Callable[[], Coroutine[Any, Any, None]]


async def run_loops(loops: Iterable[Loop], later: Iterable[Loop] = ()) -> None:
    """Run these loops until cancelled. The `later` ones begin after a moment."""
    async with asyncio.TaskGroup() as group:
        for some in (loops, later):
            for loop in some:
                group.create_task(_keep_running(loop), name=f"{loop.__module__}.{loop.__name__}")
            await asyncio.sleep(HEAD_START_SECONDS)


async def _keep_running(loop: Loop) -> None:
    """Run a loop, and restart it after any error, such as a brief database outage."""
    while True:
        try:
            await loop()
        except Exception:
            logger.exception("A background loop failed and will start again", extra={"operation": loop.__module__})
        await asyncio.sleep(2)


async def until_signalled(*jobs: Job) -> None:
    """Run these until the process is asked to end, then cancel them and wait while they clean up."""
    asked = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Under nohup, a closed terminal is no reason to end.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, asked.set)
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(job()) for job in jobs]
        await asked.wait()
        for task in tasks:
            task.cancel()
