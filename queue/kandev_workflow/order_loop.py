"""The slow part of keeping tasks in order, which runs git. Any number of processes may do so at once."""

from kandev.core.database import in_thread
from kandev.core.rounds import run_each
from kandev.core.wakeups import listening
from kandev_queue.events import ORDER_TOPIC
from kandev_workflow.dependencies import release_waiting
from kandev_workflow.merge_step import merge_due_tasks

POLL_SECONDS = 60


async def keep_order() -> None:
    with listening(ORDER_TOPIC) as listener:
        while True:
            await in_thread(run_each, merge_due_tasks, release_waiting)
            await listener.wait(POLL_SECONDS)
