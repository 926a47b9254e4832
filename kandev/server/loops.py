"""The background work that shares the server's event loop."""

import asyncio
import logging
import signal
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any

from django.utils.module_loading import import_string

logger = logging.getLogger(__name__)

# Each is an async function that runs until it is cancelled. These run wherever agents do, beside their supervisor.
RUNNER_LOOPS = [
    "kandev_workflow.sweeping.keep_sweeping",
    "kandev_routing.automation.run_rules",
    "kandev_schedules.running.keep_running",
    "kandev_notifications.sending.keep_sending",
]
# These run in `kandev serve` alone. On several machines, `kandev transcriber` does their work.
TRANSCRIBER_LOOPS = ["kandev_recordings.transcription.supervisor.supervise", "kandev_recordings.retention.sweep_hourly"]


async def run_loops(names: Iterable[str]) -> None:
    async with asyncio.TaskGroup() as group:
        for name in names:
            group.create_task(_keep_running(import_string(name)), name=name)


async def _keep_running(loop: Callable[[], Awaitable[None]]) -> None:
    """A loop outlives a database that is briefly away."""
    while True:
        try:
            await loop()
        except Exception:
            logger.exception("A background loop failed and will start again", extra={"operation": loop.__module__})
        await asyncio.sleep(2)


async def until_signalled(*jobs: Callable[[], Coroutine[Any, Any, None]]) -> None:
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
