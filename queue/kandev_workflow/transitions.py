"""Applying a move to a locked task, and what follows its commit."""

from dataclasses import dataclass
from datetime import datetime

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from kandev.core.errors import Invalid
from kandev.core.events import Event, emit
from kandev.core.stored_text import joined
from kandev.core.wakeups import announce
from kandev_queue.errors import AgentsRefused
from kandev_queue.events import MERGE_LOOP_TOPIC, QueueEvent, publish
from kandev_queue.models import PendingMove
from kandev_queue.prompts import WORKFLOW, WORKFLOW_NAME, Prompt, Sender, checked
from kandev_queue.queues import Queues, locked_queues
from kandev_queue.session_queue import Queue
from kandev_queue.turns import withdraw
from kandev_reviews.requests import cancel_reviews, start_step_review
from kandev_sessions.identity import SessionIdentity
from kandev_tasks.models import Step, Task
from kandev_workflow import sentences
from kandev_workflow.landings import join_by_move, landing_of, leave_line
from kandev_workflow.models import StepChange
from kandev_workflow.sessions import agent_for, author_queue, get_or_create_queue, switch_to, switch_with_prompts
from kandev_workflow.step_prompts import step_prompt
from kandev_worktrees.diff_status import diff_status_of
from kandev_worktrees.lookups import worktrees_of


@dataclass(frozen=True)
class Move:
    step: Step
    sender: Sender
    prompt: str = ""
    failure: str = ""
    # Whether the step's prompt is queued. By default it is, unless someone asks for the step that the task is in.
    runs_step: bool | None = None
    # The merge line makes this move, so a merging step has nothing left to do.
    has_landed: bool = False


@dataclass(frozen=True)
class TransitionToken:
    """Names one committed move, and the sessions that were current before and after it."""

    task_id: str
    step_id: str
    generation: int
    # Tells this move from that of a task made again under the same id, whose generations start over.
    moved_at: datetime
    left: SessionIdentity | None
    entered: SessionIdentity | None

    def is_latest(self, queues: Queues) -> bool:
        """Say whether this is still the task's last move, and both of its sessions still exist."""
        task = queues.locks.tasks.get(self.task_id)
        alive = {session.identity for session in queues.locks.sessions.values()}
        return (
            task is not None
            and (task.step_id, task.transition_generation, task.entered_at)
            == (self.step_id, self.generation, self.moved_at)
            and {self.left, self.entered} - {None} <= alive
        )


def check_prompt(queues: Queues, task: Task, move: Move) -> None:
    """Refuse a move whose prompt would have nowhere to go."""
    if not move.prompt:
        return
    checked(Prompt(move.sender, move.prompt))
    fallback = author_queue(queues, task)
    agent = agent_for(task, move.step) or (fallback.session.agent if fallback else None)
    if agent is None:
        raise Invalid(sentences.NO_AGENT_FOR_PROMPT)
    if not agent.abilities.converses:
        raise Invalid(sentences.PROMPT_INTO_SHELL)
    if move.sender.is_agent and agent.approve_all:
        raise AgentsRefused


def apply_move(queues: Queues, task: Task, move: Move) -> TransitionToken:
    """Put the task in the step and queue the step's prompt. The task must have no sent turn open.

    The queue's capacity does not apply, since a move must not half happen. A task that has to land before it is done
    only joins the merge line, which makes the move later.
    """
    left, origin = queues.current(task), task.step
    drop_moves(queues, task, PendingMove.objects.all())
    if _update_line(task, move) and move.step.is_done and worktrees_of(task.pk).exclude(path="").exists():
        _stay_until_landed(queues, task, move)
        return _token(task, left, left)
    task.step, task.entered_at = move.step, timezone.now()
    task.transition_generation += 1
    if origin != move.step:
        task.slot, task.rank = "", 0
    # An agent must not publish its own work, nor a failure that was sent here.
    task.push_due = move.step.opens_pull_request and not (move.sender.is_agent or move.failure or move.has_landed)
    task.save(update_fields=["step", "entered_at", "transition_generation", "slot", "rank", "push_due"])
    if task.push_due or move.step.is_done:
        announce(MERGE_LOOP_TOPIC)
    StepChange.objects.create(
        task=task,
        generation=task.transition_generation,
        from_step=origin.name,
        to_step=move.step.name,
        moved_by=move.sender.name,
        failure=move.failure,
        moved_at=task.entered_at,
    )
    # Asking for the step that a task is in only delivers the prompt. The workflow may re-enter it, to retry.
    entering = origin != move.step or move.sender == WORKFLOW or bool(move.runs_step)
    if entering:
        _drop_steps_prompts(queues, task)
    runs_step = entering and move.runs_step is not False
    _queue_work(queues, task, move, entering=runs_step and not move.step.reviews)
    if runs_step and move.step.reviews and not _is_approved(task):
        # A withdrawal stays on record, or the reviewer's approval would put the task back in line.
        if landing_of(task):
            leave_line(task)
        start_step_review(queues, task)
    if move.step.abilities.converses and not origin.abilities.converses:
        switch_back_to_agent(queues, task)

    token = _token(task, left, queues.current(task))
    transaction.on_commit(lambda: finish_move(token), robust=True)
    return token


def _update_line(task: Task, move: Move) -> bool:
    """Put the task in the merge line, or take it out, as this move asks. Return whether it has yet to land."""
    if move.has_landed or move.runs_step is False:
        return False
    if not (move.step.merges_on_entry or (move.step.is_done and landing_of(task))):
        if move.sender != WORKFLOW and move.step != task.step:
            leave_line(task)
        return False
    if not move.sender.is_agent:
        join_by_move(task, move.step, move.sender)
    elif not landing_of(task):
        task.write(attention=Task.Attention.NOT_MERGED)
        emit(Event.STUCK, task, Task.Attention.NOT_MERGED.label)
    return True


def _is_approved(task: Task) -> bool:
    """Say whether a person has approved these very files, as one may during their test."""
    landing = landing_of(task)
    return bool(landing and landing.approved_by_id and diff_status_of(task).state in landing.states)


def _stay_until_landed(queues: Queues, task: Task, move: Move) -> None:
    landing = landing_of(task)
    if not (landing and landing.stage == landing.Stage.TESTING):
        _drop_steps_prompts(queues, task)
        switch_back_to_agent(queues, task)
    if move.prompt and (queue := author_queue(queues, task)):
        queue.insert(Prompt(move.sender, move.prompt), first=True)
    publish(QueueEvent(task.workspace_id, task_id=task.pk))


def _token(task: Task, left: Queue | None, entered: Queue | None) -> TransitionToken:
    return TransitionToken(
        task.pk, task.step_id, task.transition_generation, task.entered_at, _identity(left), _identity(entered)
    )


def drop_moves(queues: Queues, task: Task, moves: QuerySet[PendingMove]) -> None:
    for pending in moves.filter(session__task=task):
        record_unsent(queues[pending.session_id], pending.prompt)
        pending.delete()
        publish(QueueEvent(task.workspace_id, task_id=task.pk))


def record_unsent(queue: Queue, prompt: str) -> None:
    """Keep a dropped move's prompt in the conversation, since its sender may be away."""
    if prompt:
        text = joined("\n\n", sentences.MOVE_DROPPED, prompt)
        queue.record_notice(text)


def _identity(queue: Queue | None) -> SessionIdentity | None:
    return queue.identity if queue else None


def _drop_steps_prompts(queues: Queues, task: Task) -> None:
    """Remove the last step's prompt, which must not run in the next."""
    cancel_reviews(queues, task, step_generation__isnull=False)
    for queue in queues.of(task):
        withdraw(queue)
        queue.soft_delete(queue.waiting.filter(queued_by=WORKFLOW_NAME))


def _queue_work(queues: Queues, task: Task, move: Move, *, entering: bool) -> None:
    step = move.step
    target: Queue | None = None
    if (entering or move.prompt) and (agent := agent_for(task, step)):
        target = get_or_create_queue(queues, task, agent)
    elif move.prompt or (entering and step.prompt.strip()):
        target = author_queue(queues, task)
    if target is None:
        return
    # A pause with no prompts behind it would only block this step's prompt.
    target.lift_empty_pause()
    switch_with_prompts(target)
    if move.prompt:
        target.insert(Prompt(move.sender, move.prompt), first=True)
    text = step_prompt(step, task, move.failure, shell=not target.session.abilities.converses)
    if entering and text.strip():
        target.insert(Prompt(WORKFLOW, text), first=True)


def switch_back_to_agent(queues: Queues, task: Task) -> None:
    """Make the agent current again after a Shell step, or the next thing that a person typed would run as a script."""
    if queue := author_queue(queues, task):
        switch_to(queue)


def finish_move(token: TransitionToken) -> None:
    """Refresh the board, and end the agent that the task has left. Losing either to a crash loses no work."""
    with locked_queues(tasks=[token.task_id]) as queues:
        if not token.is_latest(queues):
            return
        task = queues.task(token.task_id)
        publish(QueueEvent(task.workspace_id, task_id=task.pk))
        left, current = token.left and queues[token.left.session_id], queues.current(task)
        # During a Shell step the agent keeps running, since a failed test comes back to it.
        if left and current and left is not current and current.session.abilities.converses:
            left.session.ended_at = timezone.now()
            left.session.save(update_fields=["ended_at"])
            left.wake_agent()
