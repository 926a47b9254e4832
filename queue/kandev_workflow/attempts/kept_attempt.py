"""Keeping one attempt, because a person chose it or because it has landed."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress

from django.db.models import QuerySet
from django.utils.translation import gettext as _
from filelock import Timeout

from kandev.core.database import release_connection
from kandev.core.errors import NotFound
from kandev.core.rounds import failing_alone
from kandev.core.spare_space import give_up_spare_space
from kandev.core.stale_edits import ChangedMeanwhile
from kandev.core.wakeups import announce
from kandev_queue.queues import Queues, locked_queues
from kandev_tasks.attempt_landings import claim_push, mark_kept
from kandev_tasks.models import Task
from kandev_tasks.workspaces import workspace_topic
from kandev_workflow.dependencies import pass_waits
from kandev_workflow.landings import leave_line
from kandev_workflow.removal import archive_locked, locked_attempts
from kandev_workflow.sessions import active_task
from kandev_worktrees.lock_paths import lock_on

# The purpose of the lock that a task holds while its push has no outcome. A crash frees it.
PUSH = "push"


def keep_attempt(task_id: str, attempt_ids: Collection[str] | None = None) -> None:
    """Choose this attempt, and archive the others with their work. `attempt_ids` are those that were shown as open."""
    with locked_attempts(task_id) as queues:
        task = active_task(queues, task_id)
        still_open = {key for key, each in queues.locks.tasks.items() if not each.archived_at}
        if attempt_ids is not None and not still_open <= {*attempt_ids}:
            raise ChangedMeanwhile(_("An attempt was added meanwhile, so none was kept. Compare them again first."))
        _keep(queues, task)


def archive_attempts(task_id: str) -> None:
    """Give up every attempt at this task. Each worktree stays if it has anything that exists nowhere else."""
    give_up_spare_space()
    with locked_attempts(task_id) as queues:
        still_open = [task for task in queues.locks.tasks.values() if not task.archived_at]
        # Only a card that stands for several offers this, so somebody has chosen since it was drawn.
        if len(still_open) == 1:
            raise ChangedMeanwhile(_("Only one attempt is left, so nothing was archived. Look at it again first."))
        for task in still_open:
            archive_locked(queues, task, heir=None)


@contextmanager
def claimed_push(task_id: str) -> Iterator[Callable[[], None]]:
    """Claim the task's push, and keep the task afterwards. Yield the function to call if it certainly sent nothing."""

    def withdraw() -> None:
        with locked_queues(tasks=[task_id]):
            Task.objects.filter(pk=task_id).update(is_pushed=was_pushed)

    release_connection()
    try:
        # One at a time, or a refused push could withdraw the claim of one that arrived.
        with lock_on(task_id, PUSH):
            with locked_attempts(task_id) as queues:
                was_pushed = (task := queues.task(task_id)).is_pushed
                claim_push(task)
            yield withdraw
    finally:
        keep_pushed_attempts()


def keep_pushed_attempts() -> None:
    """Keep each attempt whose push may have arrived, since that cannot be taken back."""
    pushed = Task.objects.filter(attempt_group__isnull=False, attempt_group__kept=None, is_pushed=True)
    for task_id in list(pushed.values_list("pk", flat=True)):
        with failing_alone("attempts"), suppress(NotFound, Timeout), lock_on(task_id, PUSH).acquire(blocking=False):
            _keep_if_among(pushed, task_id)


def keep_merged_attempts() -> None:
    """Keep each attempt that was merged before anybody chose one. A merge that fails chooses nothing."""
    undecided = Task.objects.filter(attempt_group__isnull=False, attempt_group__kept=None)
    merged = undecided.filter(merges__merged_at__isnull=False)
    for task_id in set(merged.values_list("pk", flat=True)):
        with failing_alone("attempts"), suppress(NotFound):
            _keep_if_among(merged, task_id)


def _keep_if_among(tasks: QuerySet[Task], task_id: str) -> None:
    with locked_attempts(task_id) as queues:
        # Another runner may have been here first.
        if tasks.filter(pk=task_id).exists():
            _keep(queues, queues.task(task_id))


def _keep(queues: Queues, task: Task) -> None:
    mark_kept(task)
    for other in queues.locks.tasks.values():
        if other is task:
            continue
        leave_line(other)
        if other.archived_at:
            pass_waits(other, task)
        else:
            archive_locked(queues, other, heir=task)
    announce(workspace_topic(task.workspace_id))
