"""The background work that shares the server's event loop."""

import asyncio
import logging
import signal
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any

from django.utils.module_loading import import_string

from kandev_minutes.writing import keep_writing
from kandev_notifications.sending import keep_sending
from kandev_recordings.retention import sweep_hourly
from kandev_recordings.transcription.supervisor import supervise
from kandev_routing.automation import run_rules
from kandev_schedules import running as schedules
from kandev_workflow.clock import keep_time
from kandev_workflow.order.keeping import keep_order
from kandev_workflow.shipping.pull_requests import keep_following
from kandev_workflow.sweeping import keep_sweeping

logger = logging.getLogger(__name__)

# An async function that runs until it is cancelled.
Loop = Callable[[], Awaitable[None]]

# These run wherever agents do, beside their supervisor.
BESIDE_AGENTS: list[Loop] = [
    keep_sweeping,
    run_rules,
    schedules.keep_running,
    keep_sending,
    keep_time,
    keep_order,
    keep_following,
]
# These run in `kandev serve` alone. On several machines, `kandev transcriber` does their work.
FOR_RECORDINGS: list[Loop] = [supervise, sweep_hourly, keep_writing]


def _path(loop: Loop) -> str:
    return f"{loop.__module__}.{loop.__name__}"


# The same by dotted path, as release 1 had them.
RUNNER_LOOPS, TRANSCRIBER_LOOPS = list(map(_path, BESIDE_AGENTS)), list(map(_path, FOR_RECORDINGS))


async def run_loops(names: Iterable[Loop | str]) -> None:
    """Each is a loop, or its dotted path."""
    async with asyncio.TaskGroup() as group:
        for name in names:
            loop = import_string(name) if isinstance(name, str) else name
            group.create_task(_keep_running(loop), name=_path(loop))


async def _keep_running(loop: Loop) -> None:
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
