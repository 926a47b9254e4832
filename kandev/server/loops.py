"""The background work that shares the server's event loop."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable

from django.utils.module_loading import import_string

logger = logging.getLogger(__name__)

# Each is an async function that runs until it is cancelled.
RUNNER_LOOPS = [
    "kandev_runner.supervisor.run_beside_server",
    "kandev_workflow.sweeping.keep_sweeping",
    "kandev_routing.automation.run_rules",
]
# These run in `kandev serve` alone. On several machines, `kandev transcriber` does their work.
TRANSCRIBER_LOOPS: list[str] = []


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
