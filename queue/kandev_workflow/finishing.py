"""The end of a turn. It all happens in the caller's one transaction, so no crash or racing `add` falls in between."""

from kandev_queue.models import QueueState, Turn
from kandev_queue.plans import is_answered, note_plan
from kandev_queue.queues import Queue
from kandev_queue.turns import close_turn, open_turn_of, withdraw
from kandev_sessions.models import Message
from kandev_workflow.going_on import Setback, note_ending, sees_to
from kandev_workflow.handing_over import carry_unfinished, heir_of
from kandev_workflow.moves import take_pending_move, try_move
from kandev_workflow.own_moves import own_move, works_on_step
from kandev_workflow.resting import tell_if_at_rest
from kandev_workflow.step_prompts import FAILURE_CHARACTERS
from kandev_workflow.transitions import TransitionToken, note_unsent
from kandev_workflow.verdicts import record_test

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
    if turn.cancel == Turn.Cancel.TOO_LONG and outcome != Turn.Outcome.COMPLETED:
        outcome, reason = Turn.Outcome.FAILED, str(QueueState.Pause.TURN_TOO_LONG.label)
    elif turn.cancel in (Turn.Cancel.STOP, Turn.Cancel.SEND_NOW):
        # However the agent then let go, a person ended this turn.
        outcome, reason = Turn.Outcome.STOPPED, ""
    if reason:
        queue.record(Message(kind=Message.Kind.NOTICE, status="error", text=reason, turn_generation=generation))
    close_turn(queue, turn, outcome)
    note_ending(queue, turn, setback)
    if works_on_step(queue):
        record_test(queue, generation, outcome)
    if turn.cancel == Turn.Cancel.SEND_NOW:
        queue.open_turn(list(queue.reserved.values_list("pk", flat=True)), by_send_now=True)
        return None

    move = take_pending_move(queue.queues, queue.task)
    heir = heir_of(queue)
    # The task was handed over while this turn ran, so the new agent gets its try.
    carried = heir and heir.session.pk == queue.task.briefing_for and carry_unfinished(queue, heir)
    failure = f"{output}\n{reason}".strip()[-FAILURE_CHARACTERS:]
    # Neither a guard nor a setback says anything about the step's work.
    is_cut_off = not carried and sees_to(queue, turn, setback, reason)
    is_new_plan = plan_is_open and outcome == Turn.Outcome.COMPLETED
    is_new_plan = is_new_plan and not (heir or (move and move.sender.is_person) or is_answered(queue))
    plan_is_open = note_plan(queue, is_new=is_new_plan)
    # An agent cannot approve its own plan by moving on.
    if plan_is_open and move and not move.sender.is_person:
        note_unsent(queue, move.prompt)
        move = None
    own = None if move or carried or is_cut_off or plan_is_open else own_move(heir or queue, outcome, failure)
    # A failure that the step handles does not pause the queue.
    if own and (token := try_move(queue.queues, queue.task, own)):
        tell_if_at_rest(queue.queues, queue.task, failed=outcome == Turn.Outcome.FAILED)
        return token
    if outcome in PAUSES and not is_cut_off:
        queue.pause(PAUSES[outcome], reason)
    token = try_move(queue.queues, queue.task, move) if move else None
    if outcome == Turn.Outcome.COMPLETED:
        tell_if_at_rest(queue.queues, queue.task)
    return token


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
