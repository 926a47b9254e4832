"""The runner's side of a Stop that the database could not record. The worker itself is then waiting to write."""

import asyncio
from typing import TYPE_CHECKING

from kandev.core.wakeups import listening
from kandev_queue.unrecorded_stops import stop_topic

if TYPE_CHECKING:
    from kandev_runner.worker import Worker


async def watch_unrecorded_stops(worker: "Worker") -> None:
    with listening(stop_topic(worker.claim.identity)) as listener:
        while True:
            await listener.wait(None)
            worker.writer.queue_stop()
            await asyncio.to_thread(worker.end_family, worker.claim.token)
