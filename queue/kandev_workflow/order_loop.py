"""The loop that merges due tasks and starts those that waited for them. Any number of processes may run it at once."""

from kandev.core.database import in_thread
from kandev.core.rounds import run_each
from kandev.core.wakeups import listening
from kandev_queue.events import ORDER_TOPIC
from kandev_workflow.dependencies import update_waits
from kandev_workflow.merge_step import merge_due_tasks

POLL_SECONDS = 60


async def run_order_loop() -> None:
    with listening(ORDER_TOPIC) as listener:
        while True:
            await in_thread(run_each, merge_due_tasks, update_waits)
            await listener.wait(POLL_SECONDS)
