"""Asking for a move. It happens at once, or waits as a pending move while a sent turn runs."""

from datetime import timedelta

from django.utils import timezone
from django.utils.translation import gettext as _

from kandev.core.errors import Conflict, Invalid, Refusal
from kandev.core.rounds import failing_alone
from kandev.core.stored_text import joined
from kandev_queue.events import QueueEvent, publish
from kandev_queue.models import PendingMove
from kandev_queue.prompts import Sender
from kandev_queue.queues import Queues, locked_queues
from kandev_sessions.identity import SessionIdentity
from kandev_sessions.models import Session
from kandev_tasks.loop_limit import count_automatic_move
from kandev_tasks.models import Step, Task
from kandev_tasks.resumption import resume_task
from kandev_workflow.sessions import active_task, author_queue
from kandev_workflow.transitions import (
    Move,
    TransitionToken,
    apply_move,
    check_prompt,
    drop_moves,
    record_unsent,
    switch_back_to_agent,
)

PENDING_FOR = timedelta(hours=24)


def request_move(task_id: str, step_id: str, sender: Sender, prompt: str = "", *asker: SessionIdentity) -> bool:
    """Move the task, or store a pending move, and return whether the move is still to come.

    An agent that asks passes its own identity, for the lock to check.
    """
    with locked_queues(*asker, tasks=[task_id]) as queues:
        task = active_task(queues, task_id)
        move = Move(step_of(task, step_id), sender, prompt if prompt.strip() else "")
        check_prompt(queues, task, move)
        if sender.is_person:
            resume_task(task)
        busy = queues.busy(task)
        turn = busy and busy.turn()
        if busy and turn and turn.sent_at:
            drop_moves(queues, task, PendingMove.objects.all())
            pending = PendingMove(
                session=busy.session, from_step_id=task.step_id, to_step=move.step, prompt=move.prompt
            )
            pending.session_incarnation_id, pending.sender = busy.identity.session_incarnation_id, sender
            pending.save()
            publish(QueueEvent(task.workspace_id, task_id=task.pk))
            return True
        allowed = try_move(queues, task, move)
    # Raised outside the transaction, so that the task's attention flag is committed.
    if not allowed:
        raise Conflict(Task.Attention.MOVE_LOOP.label)
    # The merge line makes the move once the task has landed.
    return task.step != move.step


def step_of(task: Task, step_id: str) -> Step:
    step = Step.objects.filter(workspace=task.workspace_id, pk=step_id).select_related("agent").first()
    if step is None:
        raise Invalid(_("The task's workspace has no such step."))
    return step


def try_move(queues: Queues, task: Task, move: Move) -> TransitionToken | None:
    """Apply the move, or return None if the loop limit stops it."""
    if move.sender.is_person or count_automatic_move(task, move.step):
        return apply_move(queues, task, move)
    if queue := author_queue(queues, task):
        record_unsent(queue, move.prompt)
    # A person will answer the stopped loop in words, which must not go to Shell.
    if (current := queues.current(task)) and not current.has_work:
        switch_back_to_agent(queues, task)
    return None


def withdraw_move(task_id: str, step_id: str = "") -> None:
    """Delete the task's pending move. With `step_id`, refuse unless a move to that step is still pending."""
    with locked_queues(tasks=[task_id]) as queues:
        task = active_task(queues, task_id)
        pending = PendingMove.objects.filter(session__task=task)
        if step_id and not pending.filter(to_step=step_id).exists():
            raise Conflict(_("That move is no longer pending. The task is in %s.") % task.step.name)
        pending.delete()
        publish(QueueEvent(task.workspace_id, task_id=task.pk))


def pop_pending_move(queues: Queues, task: Task) -> Move | None:
    """Remove the task's pending move, and return it if it still applies."""
    pending = PendingMove.objects.filter(session__task=task).order_by("-created_at").first()
    if pending is None:
        return None
    queue = queues[pending.session_id]
    if (
        pending.created_at <= timezone.now() - PENDING_FOR
        or pending.from_step_id != task.step_id
        or pending.session_incarnation_id != queue.identity.session_incarnation_id
    ):
        drop_moves(queues, task, PendingMove.objects.all())
        return None
    PendingMove.objects.filter(session__task=task).delete()
    publish(QueueEvent(task.workspace_id, task_id=task.pk))
    move = Move(pending.to_step, pending.sender, pending.prompt)
    try:
        check_prompt(queues, task, move)
    except Refusal as refusal:
        # The step was edited while the move waited.
        queue.record_notice(joined("\n\n", refusal.message, move.prompt), "error")
        return None
    return move


def sweep_moves() -> None:
    """Drop expired moves, and apply those whose turn was withdrawn or lost before it could end."""
    expired = PendingMove.objects.filter(created_at__lte=timezone.now() - PENDING_FOR)
    stranded = PendingMove.objects.filter(session__state=Session.State.IDLE)
    for task_id in set((expired | stranded).values_list("session__task", flat=True)):
        with failing_alone("moves"), locked_queues(tasks=[task_id]) as queues:
            for task in queues.locks.tasks.values():
                drop_moves(queues, task, expired)
                if not queues.busy(task) and (move := pop_pending_move(queues, task)):
                    try_move(queues, task, move)
