"""The end of a turn. It all happens in the caller's one transaction, so no crash or racing `add` falls in between."""

from kandev.core.events import Event, tell
from kandev.core.wakeups import announce
from kandev_queue.events import ORDER_TOPIC
from kandev_queue.models import QueueState, Turn
from kandev_queue.plans import is_answered, note_plan
from kandev_queue.queues import Queue, Queues
from kandev_queue.turns import close_turn, open_turn_of, withdraw
from kandev_sessions.models import Message
from kandev_tasks.models import Task
from kandev_workflow.auto_moves import own_move, record_test, works_on_step
from kandev_workflow.handover import carry_unfinished, heir_of
from kandev_workflow.moves import take_pending_move, try_move
from kandev_workflow.retries import Setback, note_ending, sees_to
from kandev_workflow.step_prompts import FAILURE_CHARACTERS
from kandev_workflow.transitions import Move, TransitionToken, note_unsent

PAUSES = {Turn.Outcome.FAILED: QueueState.Pause.TURN_FAILED, Turn.Outcome.INTERRUPTED: QueueState.Pause.INTERRUPTED}


def finish_turn(
    queue: Queue,
    generation: int,
    outcome: Turn.Outcome,
    reason: str = "",
    output: str = "",
    setback: Setback | None = None,
    *,
    plan_is_open: bool = False,
) -> TransitionToken | None:
    """Close a sent turn and decide what comes next. `reason` says why it failed, and `output` is what it last said."""
    turn = open_turn_of(queue, generation)
    if turn is None:
        return None
    outcome, reason = _outcome_of(turn, outcome, reason)
    _record_ending(queue, turn, outcome, reason, setback)
    if turn.cancel == Turn.Cancel.SEND_NOW:
        queue.open_turn(list(queue.reserved.values_list("pk", flat=True)), by_send_now=True)
        return None
    if outcome == Turn.Outcome.COMPLETED:
        return _go_on_after_completion(queue, made_plan=plan_is_open)
    return _go_on_after_failure(queue, turn, reason, output, setback)


def _outcome_of(turn: Turn, reported: Turn.Outcome, reason: str) -> tuple[Turn.Outcome, str]:
    """Name the cause of a turn that Kandev ended, however the agent then let go."""
    if turn.cancel in (Turn.Cancel.STOP, Turn.Cancel.SEND_NOW):
        return Turn.Outcome.STOPPED, ""
    if turn.cancel == Turn.Cancel.TOO_LONG and reported != Turn.Outcome.COMPLETED:
        return Turn.Outcome.FAILED, str(QueueState.Pause.TURN_TOO_LONG.label)
    return reported, reason


def _record_ending(queue: Queue, turn: Turn, outcome: Turn.Outcome, reason: str, setback: Setback | None) -> None:
    if reason:
        queue.record(Message(kind=Message.Kind.NOTICE, status="error", text=reason, turn_generation=turn.generation))
    close_turn(queue, turn, outcome)
    note_ending(queue, turn, setback)
    if works_on_step(queue):
        record_test(queue, turn.generation, outcome)


def _go_on_after_completion(queue: Queue, *, made_plan: bool) -> TransitionToken | None:
    """Wait for a plan's approval, or make the move that was asked for, or else the step's own."""
    asked, heir = take_pending_move(queue.queues, queue.task), heir_of(queue)
    # A person who has handed the task over, moved it or lined up a prompt has answered the plan already.
    needs_approval = made_plan and not (heir or (asked and asked.sender.is_person) or is_answered(queue))
    if note_plan(queue, is_new=needs_approval):
        move = _drop_unless_from_person(queue, asked)
    else:
        move = asked or own_move(heir or queue, Turn.Outcome.COMPLETED, "")
    token = _try(queue, move)
    tell_if_at_rest(queue.queues, queue.task)
    return token


def _go_on_after_failure(
    queue: Queue, turn: Turn, reason: str, output: str, setback: Setback | None
) -> TransitionToken | None:
    """Try the prompt again, or let the step handle the failure, or else pause. A move that was asked for is made."""
    outcome, asked = Turn.Outcome(turn.outcome), take_pending_move(queue.queues, queue.task)
    plan_waits = note_plan(queue, is_new=False)
    if plan_waits:
        asked = _drop_unless_from_person(queue, asked)
    # Neither a hand-over, a guard nor a setback says anything about the step's work.
    if _carry_to_heir(queue) or sees_to(queue, turn, setback, reason):
        return _try(queue, asked)
    failure = f"{output}\n{reason}".strip()[-FAILURE_CHARACTERS:]
    own = None if asked or plan_waits else own_move(heir_of(queue) or queue, outcome, failure)
    if token := _try(queue, own):
        tell_if_at_rest(queue.queues, queue.task, failed=True)
        return token
    if outcome in PAUSES:
        queue.pause(PAUSES[outcome], reason)
    return _try(queue, asked)


def _carry_to_heir(queue: Queue) -> bool:
    """Give the prompt to the agent that the task was handed over to while this turn ran, if there is one."""
    heir = heir_of(queue)
    return heir is not None and heir.session.pk == queue.task.briefing_for and carry_unfinished(queue, heir)


def _drop_unless_from_person(queue: Queue, move: Move | None) -> Move | None:
    """Keep an agent from approving its own plan by moving on."""
    if move and not move.sender.is_person:
        note_unsent(queue, move.prompt)
        return None
    return move


def _try(queue: Queue, move: Move | None) -> TransitionToken | None:
    return try_move(queue.queues, queue.task, move) if move else None


def fail_to_start(queue: Queue, generation: int, reason: str) -> None:
    """The agent could not be made ready for this turn, so its entries go back to their places."""
    if open_turn_of(queue, generation):
        withdraw(queue)
        queue.pause(QueueState.Pause.AGENT_UNAVAILABLE, reason)
        queue.record(Message(kind=Message.Kind.NOTICE, status="error", text=reason))


def abandon_turn(queue: Queue) -> None:
    """For a turn whose runner is gone or going. An unsent prompt will run once; a sent one is never sent again."""
    turn = queue.turn()
    if turn and turn.sent_at:
        finish_turn(queue, turn.generation, Turn.Outcome.INTERRUPTED)
    elif turn and not turn.by_send_now:
        # What Send Now chose stays reserved, or it would lose its place at the front.
        withdraw(queue)


def tell_if_at_rest(queues: Queues, task: Task, *, failed: bool = False) -> None:
    """Call it after a turn and the move that follows. `failed` is for a failure that a step took, with no pause."""
    current = queues.current(task)
    if task.merge_due or task.step.is_done:
        announce(ORDER_TOPIC)
    # A stopped loop has been told already, and a merge that is due will be.
    if task.attention or task.merge_due or queues.busy(task) or (current and current.tail()):
        return
    if failed:
        tell(Event.PAUSED, task, QueueState.Pause.TURN_FAILED.label)
    else:
        tell(Event.FINISHED if task.step.is_done else Event.REVIEW, task)
