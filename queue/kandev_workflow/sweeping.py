"""Clears away what has expired. Any number of processes may do so at once."""

from kandev.core.database import in_thread
from kandev.core.wakeups import listening
from kandev_queue.attachments import delete_unused
from kandev_queue.editing import forget_removed
from kandev_queue.events import SWEEP_TOPIC
from kandev_workflow.moves import sweep_moves
from kandev_workflow.worktrees.merging import settle_merges
from kandev_workflow.worktrees.releasing import release_worktrees

EVERY_SECONDS = 60


def sweep() -> None:
    settle_merges()
    sweep_moves()
    forget_removed()
    delete_unused()
    release_worktrees()


async def keep_sweeping() -> None:
    with listening(SWEEP_TOPIC) as listener:
        while True:
            await in_thread(sweep)
            await listener.wait(EVERY_SECONDS)
