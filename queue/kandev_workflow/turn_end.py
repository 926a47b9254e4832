"""The end of a turn: record it, then retry its prompt, pause the queue or move the task.

It all happens in the caller's one transaction, so no crash or racing `add` falls in between. The runner calls
`finish_turn`, `fail_to_start` or `abandon_turn`. `move_rules` has the rules for the step's own move.
"""

from django.db.models import Q

from kandev.core.events import Event, emit
from kandev.core.wakeups import announce
from kandev_queue.events import MERGE_LOOP_TOPIC
from kandev_queue.models import QueueState, Turn
from kandev_queue.plans import is_answered, update_plan_flag
from kandev_queue.prompts import WORKFLOW, Prompt
from kandev_queue.queues import Queues
from kandev_queue.session_queue import Queue
from kandev_queue.turns import close_turn, open_turn_of, withdraw
from kandev_reviews.sentences import NOT_APPROVED
from kandev_reviews.verdicts import APPROVALS
from kandev_sessions.models import Message
from kandev_tasks.models import Task
from kandev_workflow import sentences
from kandev_workflow.handover import requeue_unfinished, successor_of
from kandev_workflow.landings import Stage, landing_of, leave_line
from kandev_workflow.move_rules import decide_move, works_on_step
from kandev_workflow.moves import pop_pending_move, try_move
from kandev_workflow.retries import RetryableFailure, retry_or_pause, update_retry_state
from kandev_workflow.review_moves import end_reviewers_turn
from kandev_workflow.step_prompts import FAILURE_CHARACTERS, step_prompt
from kandev_workflow.transitions import Move, TransitionToken, record_unsent
from kandev_worktrees.lookups import worktrees_of
from kandev_worktrees.models import DiffStatus

PAUSES = {Turn.Outcome.FAILED: QueueState.Pause.TURN_FAILED, Turn.Outcome.INTERRUPTED: QueueState.Pause.INTERRUPTED}
# One run for a formatter to settle, one to see what the command writes each time, and one that changes nothing.
MOST_RUNS_TO_SETTLE = 3


def finish_turn(
    queue: Queue,
    generation: int,
    outcome: Turn.Outcome,
    reason: str = "",
    output: str = "",
    retryable: RetryableFailure | None = None,
    *,
    plan_is_open: bool = False,
) -> TransitionToken | None:
    """Close a sent turn and decide what comes next. `reason` says why it failed, and `output` is what it last said."""
    turn = open_turn_of(queue, generation)
    if turn is None:
        return None
    outcome, reason = _outcome_of(turn, outcome, reason)
    _record_ending(queue, turn, outcome, reason, retryable)
    if turn.cancel == Turn.Cancel.SEND_NOW:
        queue.open_turn(list(queue.reserved.values_list("pk", flat=True)), by_send_now=True)
        return None
    if outcome == Turn.Outcome.COMPLETED:
        return _continue_after_completion(queue, made_plan=plan_is_open and queue.session.is_author)
    return _continue_after_failure(queue, turn, reason, output, retryable)


def fail_to_start(
    queue: Queue, generation: int, reason: str, pause: QueueState.Pause = QueueState.Pause.AGENT_UNAVAILABLE
) -> None:
    """Put the turn's entries back and pause the queue, because its agent could not be started."""
    if open_turn_of(queue, generation):
        withdraw(queue)
        queue.pause(pause, reason)
        queue.record_notice(reason, "error")


def abandon_turn(queue: Queue) -> None:
    """Close a turn whose runner is gone or going. An unsent prompt will run once; a sent one counts as interrupted."""
    turn = queue.turn()
    if turn and turn.sent_at:
        finish_turn(queue, turn.generation, Turn.Outcome.INTERRUPTED)
    elif turn and not turn.by_send_now:
        # What Send Now chose stays reserved, or it would lose its place at the front.
        withdraw(queue)


def _outcome_of(turn: Turn, reported: Turn.Outcome, reason: str) -> tuple[Turn.Outcome, str]:
    """Return the outcome and its reason. For a turn that Kandev cancelled, ignore what the agent reported."""
    if turn.cancel in (Turn.Cancel.STOP, Turn.Cancel.SEND_NOW):
        return Turn.Outcome.STOPPED, ""
    if turn.cancel == Turn.Cancel.TOO_LONG and reported != Turn.Outcome.COMPLETED:
        return Turn.Outcome.FAILED, str(QueueState.Pause.TURN_TOO_LONG.label)
    return reported, reason


def _record_ending(
    queue: Queue, turn: Turn, outcome: Turn.Outcome, reason: str, retryable: RetryableFailure | None
) -> None:
    if reason:
        queue.record(Message(kind=Message.Kind.NOTICE, status="error", text=reason, turn_generation=turn.generation))
    close_turn(queue, turn, outcome)
    update_retry_state(queue, turn, retryable)
    if not queue.session.is_author:
        end_reviewers_turn(queue, outcome)
    elif works_on_step(queue):
        _record_test(queue, turn.generation, outcome)
    if outcome != Turn.Outcome.COMPLETED and landing_of(queue.task):
        announce(MERGE_LOOP_TOPIC)


def _record_test(queue: Queue, generation: int, outcome: Turn.Outcome) -> None:
    """Store the outcome of a test step's script as the task's test result. A command that a person typed is no test."""
    step = queue.task.step
    if not step.is_test or outcome not in (Turn.Outcome.COMPLETED, Turn.Outcome.FAILED):
        return
    runs = queue.session.messages.filter(Q(sender=WORKFLOW.name) | Q(text=step.prompt), kind=Message.Kind.PROMPT)
    if step.prompt.strip() and not runs.filter(turn_generation=generation).exists():
        return
    diff, _new = DiffStatus.objects.get_or_create(task=queue.task)
    # If the look after the test failed, the files are known by the look before it.
    before = diff.entered_state if diff.entered_generation == queue.task.transition_generation else ""
    # A pass is for the files that a run began with. Those of the last run come back when its rewriting is reverted.
    tested = (before, diff.test_state if diff.test_passed and diff.test_step_id == step.pk else before)
    diff.test_passed, diff.test_state, diff.test_step = outcome == Turn.Outcome.COMPLETED, diff.state or before, step
    if diff.test_passed and before and diff.test_state not in tested and _is_watched(queue):
        diff.test_state = before
        passes = runs.filter(status=Turn.Outcome.COMPLETED, created_at__gte=queue.task.entered_at)
        _discount_pass(queue, runs_again=passes.count() < MOST_RUNS_TO_SETTLE)
    diff.passed_states[step.pk] = diff.test_state if diff.test_passed else ""
    diff.save(update_fields=["test_passed", "test_state", "test_step", "passed_states"])
    if not diff.test_passed:
        leave_line(queue.task, Stage.RETURNED)


def _is_watched(queue: Queue) -> bool:
    """Say whether what this test makes is kept out of the task's changes, as it is for a script in a worktree."""
    is_script = queue.session.abilities.gives_verdicts and bool(queue.task.step.prompt.strip())
    return is_script and worktrees_of(queue.task.pk).exclude(path="").exists()


def _discount_pass(queue: Queue, *, runs_again: bool) -> None:
    """Record that files changed during a passing test. Run it again, or take the task out of the merge line."""
    queue.record_notice(str(sentences.CHANGED_DURING_TEST))
    if runs_again:
        queue.insert(Prompt(WORKFLOW, step_prompt(queue.task.step, queue.task, "", shell=True)), first=True)
    else:
        leave_line(queue.task, Stage.RETURNED)


def _continue_after_completion(queue: Queue, *, made_plan: bool) -> TransitionToken | None:
    """Wait for a plan's approval, or make the move that was asked for, or else the step's own."""
    asked, successor = pop_pending_move(queue.queues, queue.task), successor_of(queue)
    # A person who has handed the task over, moved it or lined up a prompt has answered the plan already.
    needs_approval = made_plan and not (successor or (asked and asked.sender.is_person) or is_answered(queue))
    if update_plan_flag(queue, is_new=needs_approval):
        move = _drop_unless_from_person(queue, asked)
    else:
        move = asked or decide_move(successor or queue, Turn.Outcome.COMPLETED, "")
    token = _try_move(queue, move)
    notify_if_idle(queue.queues, queue.task)
    return token


def _continue_after_failure(
    queue: Queue, turn: Turn, reason: str, output: str, retryable: RetryableFailure | None
) -> TransitionToken | None:
    """Try the prompt again, or let the step handle the failure, or else pause. A move that was asked for is made."""
    outcome, asked = Turn.Outcome(turn.outcome), pop_pending_move(queue.queues, queue.task)
    plan_waits = update_plan_flag(queue, is_new=False)
    if plan_waits:
        asked = _drop_unless_from_person(queue, asked)
    if turn.cancel == Turn.Cancel.OVER_LIMIT:
        queue.pause(QueueState.Pause.OVER_LIMIT, reason)
        return _try_move(queue, asked)
    # A turn that is handed over, retried or ended for its length says nothing about the step's work.
    if _requeue_for_successor(queue) or retry_or_pause(queue, turn, retryable, reason):
        return _try_move(queue, asked)
    failure = f"{output}\n{reason}".strip()[-FAILURE_CHARACTERS:]
    own = None if asked or plan_waits else decide_move(successor_of(queue) or queue, outcome, failure)
    if token := _try_move(queue, own):
        notify_if_idle(queue.queues, queue.task, failed=True)
        return token
    if outcome in PAUSES:
        queue.pause(PAUSES[outcome], reason)
    return _try_move(queue, asked)


def _requeue_for_successor(queue: Queue) -> bool:
    """Give the prompt to the agent that the task was handed over to while this turn ran, if there is one."""
    successor = successor_of(queue)
    return (
        successor is not None
        and successor.session.pk == queue.task.briefing_for
        and requeue_unfinished(queue, successor)
    )


def _drop_unless_from_person(queue: Queue, move: Move | None) -> Move | None:
    """Keep an agent from approving its own plan by moving on."""
    if move and not move.sender.is_person:
        record_unsent(queue, move.prompt)
        return None
    return move


def _try_move(queue: Queue, move: Move | None) -> TransitionToken | None:
    return try_move(queue.queues, queue.task, move) if move else None


def notify_if_idle(queues: Queues, task: Task, *, failed: bool = False) -> None:
    """Notify people if the task has nothing left to run, after a turn and the move that followed it.

    `failed` is for a failure that moved the task, and so did not pause its queue.
    """
    is_in_line, has_prompts = landing_of(task) is not None, any(each.head() for each in queues.active(task))
    if is_in_line or task.step.is_done or task.step.opens_pull_request:
        announce(MERGE_LOOP_TOPIC)
    # A task that needs attention has sent its own notification, and the merge line or the push will send one.
    if task.attention or is_in_line or task.push_due or queues.busy(task) or has_prompts:
        return
    if failed:
        emit(Event.PAUSED, task, QueueState.Pause.TURN_FAILED.label)
    elif task.step.reviews and not APPROVALS.filter(task=task).exists():
        emit(Event.PAUSED, task, NOT_APPROVED)
    else:
        emit(Event.FINISHED if task.step.is_done else Event.REVIEW, task)
