"""The loop that cleans up what has expired or was left half done. Any number of processes may run it at once."""

from kandev.core.database import in_thread
from kandev.core.rounds import failing_alone, run_each
from kandev.core.scratch import delete_abandoned
from kandev.core.spare_space import reserve_spare_space
from kandev.core.wakeups import REMOVED_MEMBERS_TOPIC, listening
from kandev_queue.attachments import delete_unused
from kandev_queue.entry_edits import delete_removed_entries
from kandev_queue.events import SWEEP_TOPIC
from kandev_queue.models import Entry, PendingMove
from kandev_queue.queues import locked_queues
from kandev_queue.removed_members import from_removed_members, unqueue_removed_members
from kandev_reviews.folders import delete_unused_copies
from kandev_workflow.moves import sweep_moves
from kandev_workflow.stale_diffs import refresh_diff_statuses
from kandev_workflow.transitions import drop_moves
from kandev_worktrees.checkpoints.restore import settle_restores
from kandev_worktrees.checkpoints.watcher import close_interrupted_checkpoints
from kandev_worktrees.cleanup import release_worktrees
from kandev_worktrees.merges import settle_merges
from kandev_worktrees.private_caches import delete_unused_package_caches, free_private_caches

EVERY_SECONDS = 60


def sweep() -> None:
    run_each(
        settle_merges,
        settle_restores,
        sweep_removed_members,
        sweep_moves,
        delete_removed_entries,
        delete_unused,
        release_worktrees,
        delete_unused_copies,
        free_private_caches,
        delete_unused_package_caches,
        close_interrupted_checkpoints,
        refresh_diff_statuses,
        delete_abandoned,
        reserve_spare_space,
    )


def sweep_removed_members() -> None:
    entries = from_removed_members(Entry.objects.filter(state=Entry.State.WAITING))
    moves = from_removed_members(PendingMove.objects.all())
    for task_id in {*entries.values_list("session__task", flat=True), *moves.values_list("session__task", flat=True)}:
        with failing_alone("removed_members"), locked_queues(tasks=[task_id]) as queues:
            for task in queues.locks.tasks.values():
                drop_moves(queues, task, moves)
                for queue in queues.of(task):
                    unqueue_removed_members(queue)


async def run_sweep_loop() -> None:
    with listening(SWEEP_TOPIC, REMOVED_MEMBERS_TOPIC) as listener:
        while True:
            await in_thread(sweep)
            await listener.wait(EVERY_SECONDS)
