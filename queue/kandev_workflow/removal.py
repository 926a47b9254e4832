"""Archiving and deleting. Rows go in one transaction; a runner that finds its session gone ends the agent.

Where a worktree has anything that exists nowhere else, `confirm` must be the value from the refusal that named it.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from django.utils import timezone

from kandev.core.spare_space import give_up_spare_space
from kandev.core.wakeups import announce
from kandev_queue.budgets import save_deleted_costs
from kandev_queue.events import MERGE_LOOP_TOPIC, SWEEP_TOPIC, QueueEvent, publish, roster_topic, status_topic
from kandev_queue.models import PendingMove
from kandev_queue.prompts import WORKFLOW_NAME
from kandev_queue.queues import Queues, locked_queues
from kandev_queue.removed_members import move_to_unsent
from kandev_queue.session_queue import Queue
from kandev_queue.turns import halt
from kandev_sessions.identity import SessionIdentity
from kandev_tasks.attempt_landings import attempts_of, drop_failed_claim
from kandev_tasks.models import AttemptGroup, Task
from kandev_tasks.workspaces import locked_workspace, workspace_topic
from kandev_workflow.dependencies import pass_waits
from kandev_workflow.sessions import author_queue, switch_to
from kandev_workflow.sources import claim_source, pass_source, return_guards
from kandev_workflow.transitions import drop_moves
from kandev_worktrees.lookups import worktrees_of
from kandev_worktrees.models import Worktree
from kandev_worktrees.unmerged_work import Work, confirmed_work


@contextmanager
def locked_attempts(task_id: str, *, deleting: bool = False) -> Iterator[Queues]:
    """Lock the task with all of its attempts. The workspace's lock keeps another from being added."""
    own = Task.objects.filter(pk=task_id)
    with locked_workspace(own.values_list("workspace", flat=True).first() or ""):
        task_ids = [key for task in own.only("attempt_group") for key in attempts_of(task).values_list("pk", flat=True)]
        with locked_queues(tasks=task_ids, deleting=deleting) as queues:
            yield queues


def archive_task(task_id: str, confirm: str = "") -> None:
    """Stop the task's agents and empty its queues. Its worktree is removed, unless it has unmerged work."""
    give_up_spare_space()
    ignored = [name for work in confirmed_work(worktrees_of(task_id), confirm) for name in work.ignored]
    with locked_attempts(task_id) as queues:
        task = queues.task(task_id)
        archive_locked(queues, task, ignored, heir=_open_rival(queues, task))


def archive_locked(queues: Queues, task: Task, given_up: Sequence[str] = (), *, heir: Task | None) -> None:
    """Archive a locked task. Its worktree stays if it has any ignored file that is not `given_up`."""
    _pass_on(task, heir)
    task.write(archived_at=task.archived_at or timezone.now())
    worktrees_of(task.pk).update(release=Worktree.Release.IF_MERGED, given_up_files=list(given_up))
    drop_moves(queues, task, PendingMove.objects.all())
    for queue in queues.of(task):
        halt(queue)
        move_to_unsent(queue, queue.waiting.exclude(queued_by=WORKFLOW_NAME), archived=True)
        # Removed entries too, so that Undo brings nothing back after unarchiving.
        queue.entries.delete()
        queue.wake_agent()
    publish(QueueEvent(task.workspace_id, task_id=task.pk))
    announce(SWEEP_TOPIC, MERGE_LOOP_TOPIC)


def _open_rival(queues: Queues, task: Task) -> Task | None:
    return next((each for each in queues.locks.tasks.values() if each is not task and not each.archived_at), None)


def _pass_on(task: Task, heir: Task | None) -> None:
    """Give another attempt the waits for this one, and its issue."""
    if heir:
        pass_waits(task, heir)
        pass_source(task, heir)


def unarchive_task(task_id: str) -> None:
    with locked_attempts(task_id) as queues:
        task = queues.task(task_id)
        for guard in return_guards if task.archived_at else ():
            guard(task)
        if task.archived_at and task.source:
            task.holds_source = _open_rival(queues, task) is None
            if task.holds_source:
                claim_source(task.workspace_id, task.source)
        task.archived_at = None
        task.save(update_fields=["archived_at", "holds_source"])
        publish(QueueEvent(task.workspace_id, task_id=task_id))
        # Those that wait for it are no longer abandoned.
        announce(MERGE_LOOP_TOPIC)


def delete_session(identity: SessionIdentity) -> None:
    with locked_queues(identity, deleting=True) as queues:
        queue = queues[identity.session_id]
        _prepare_deletion([queue])
        queue.session.delete()
        if rest := queues.authors(queue.task):
            # Shell comes last: a prompt that was meant for an agent would run there as a script.
            switch_to(queues.current(queue.task) or author_queue(queues, queue.task) or rest[-1])
        publish(QueueEvent(queue.task.workspace_id, task_id=identity.task_id))


def delete_task(task_id: str, confirm: str = "") -> None:
    give_up_spare_space()
    given_up = confirmed_work(worktrees_of(task_id), confirm, deleting=True)
    with locked_attempts(task_id, deleting=True) as queues:
        task = queues.task(task_id)
        _pass_on(task, _open_rival(queues, task))
        _prepare_deletion(queues.of(task))
        _mark_for_removal(given_up)
        drop_failed_claim(task)
        task.delete()
        if task.attempt_group_id and len(queues.locks.tasks) == 1:
            AttemptGroup.objects.filter(pk=task.attempt_group_id).delete()
        publish(QueueEvent(task.workspace_id, task_id=task_id))
        announce(roster_topic(task.workspace_id))


def delete_workspace(workspace_id: str, confirm: str = "") -> None:
    """Delete the workspace with its tasks and worktrees. Never touch its own folder."""
    give_up_spare_space()
    given_up = confirmed_work(Worktree.objects.filter(task__workspace=workspace_id), confirm, deleting=True)
    with (
        locked_workspace(workspace_id) as workspace,
        locked_queues(tasks=workspace.tasks.values_list("pk", flat=True), deleting=True) as queues,
    ):
        _prepare_deletion([queues[session_id] for session_id in queues.locks.sessions])
        _mark_for_removal(given_up)
        workspace.delete()
        announce(roster_topic(workspace_id), workspace_topic(workspace_id))


def _mark_for_removal(works: list[Work]) -> None:
    for work in works:
        work.worktree.write(release=Worktree.Release.DISCARD if work.is_unmerged else "", given_up_files=work.ignored)


def _prepare_deletion(queues: Iterable[Queue]) -> None:
    """Save the costs of sessions that are about to be deleted, and wake their runners and subscribers."""
    for queue in queues:
        save_deleted_costs(queue)
        queue.queues.forget(queue)
        queue.wake_agent()
        # Each subscriber then finds the session gone, and sends `session.removed`.
        announce(status_topic(queue.identity))
    announce(SWEEP_TOPIC, MERGE_LOOP_TOPIC)
