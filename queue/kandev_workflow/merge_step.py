"""A step that merges the tasks which enter it, if their tests passed on exactly what would be merged."""

import hashlib
from contextlib import suppress

from django.conf import settings
from django.db.models import Exists, OuterRef, QuerySet
from filelock import FileLock

from kandev.core.errors import Conflict, NotFound
from kandev.core.events import Event, emit
from kandev.core.rounds import failing_alone
from kandev_queue.events import QueueEvent, publish
from kandev_queue.models import Entry
from kandev_queue.prompts import WORKFLOW
from kandev_queue.queues import Queues, locked_queues
from kandev_sessions.models import Message
from kandev_tasks.models import Task
from kandev_workflow import sentences
from kandev_workflow.dependencies import AT_WORK
from kandev_workflow.line_comments import conflict_prompt
from kandev_workflow.moves import try_move
from kandev_workflow.transitions import Move, apply_move
from kandev_workflow.turn_end import notify_if_idle
from kandev_worktrees.changes import changes_of
from kandev_worktrees.checkpoints.base_update import update_from_base
from kandev_worktrees.diff_status import diff_status_of, refresh_diff_status
from kandev_worktrees.hooks import HookRefused
from kandev_worktrees.lookups import worktree_of, worktrees_of
from kandev_worktrees.merges import BaseMoved, HookChangedFiles, MergeConflict, merge_task
from kandev_worktrees.models import Checkpoint
from kandev_worktrees.unmerged_work import find_work


def _due() -> QuerySet[Task]:
    waiting = Entry.objects.filter(session__task=OuterRef("pk"), session__is_current=True, state=Entry.State.WAITING)
    tasks = Task.objects.filter(merge_due=True, step__merges_on_entry=True, archived_at=None, files_locked_for="")
    return tasks.filter(~AT_WORK, ~Exists(waiting)).select_related("workspace", "step")


def merge_due_tasks() -> None:
    for task_id, workspace_id in list(_due().order_by("entered_at").values_list("pk", "workspace")):
        # Two runners would each act on what they saw before the other's merge. A crash frees the lock.
        with (
            failing_alone("merge"),
            FileLock(settings.WORKTREES / ".locks" / hashlib.sha256(workspace_id.encode()).hexdigest()),
        ):
            if task := _due().filter(pk=task_id).first():
                _merge_and_move(task)


def _merge_and_move(task: Task) -> None:
    """Merge the task with no queue locked, then record the outcome unless the task has changed meanwhile."""
    move, failure = None, ""
    try:
        move = _merge_or_send_back(task)
    except (Conflict, NotFound, OSError) as refusal:
        failure = str(refusal)
    with locked_queues(tasks=[task.pk]) as queues:
        for now in queues.locks.tasks.values():
            # A person may have moved it, or given it a prompt, while git ran.
            if now.transition_generation == task.transition_generation and not queues.busy(now):
                _record_outcome(queues, now, move, failure)


def _merge_or_send_back(task: Task) -> Move | None:
    """Merge the task and return None, or return the move that sends it back to be tested or mended."""
    if not find_work(worktrees_of(task.pk)):
        return None
    diff = diff_status_of(task)
    with changes_of(task) as changes:
        refresh_diff_status(diff, changes)
    test = diff.test_step
    if test and diff.test_passed and diff.test_state not in ("", diff.state) and _was_just_updated(task):
        return Move(test, WORKFLOW)
    if test is None or not diff.has_passed:
        raise Conflict(sentences.NOT_TESTED % diff.verdict.label)
    try:
        with suppress(BaseMoved):
            merge_task(task, None, state=diff.state, up_to_date=True)
            return None
        if update_from_base(worktree_of(task), None) is None:
            raise Conflict(Task.Attention.NOT_MERGED.label)
    except HookChangedFiles as changed:
        # Report it as a failure, so that the loop limit counts it.
        return Move(test, WORKFLOW, failure=str(changed))
    except (MergeConflict, HookRefused) as refusal:
        if test.on_failure is None:
            raise
        failure = conflict_prompt(task) if isinstance(refusal, MergeConflict) else str(refusal)
        return Move(test.on_failure, WORKFLOW, failure=failure)
    return Move(test, WORKFLOW)


def _was_just_updated(task: Task) -> bool:
    """Say whether the files last changed by an update from the base. A crash may have lost the move that follows."""
    return task.checkpoints.order_by("pk").values_list("kind", flat=True).last() == Checkpoint.Kind.UPDATE


def _record_outcome(queues: Queues, task: Task, move: Move | None, failure: str) -> None:
    step = task.step
    task.merge_due = False
    if failure:
        task.attention = Task.Attention.NOT_MERGED
        emit(Event.STUCK, task, Task.Attention.NOT_MERGED.label)
        if queue := queues.current(task):
            queue.record(Message(kind=Message.Kind.NOTICE, status="error", text=failure))
    elif move and not move.failure:
        # A retest follows another task's merge, so it is no loop. The task comes back here if it passes.
        apply_move(queues, task, move)
        task.automatic_moves.pop(step.pk, None)
        task.merge_due, task.merging_step = True, step
    elif move or step.on_done:
        try_move(queues, task, move or Move(step.on_done or step, WORKFLOW))
    task.save(update_fields=["merge_due", "merging_step", "attention", "automatic_moves"])
    publish(QueueEvent(task.workspace_id, task_id=task.pk))
    notify_if_idle(queues, task)
