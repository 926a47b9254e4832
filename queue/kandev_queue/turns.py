"""A turn after it is reserved: sent, then closed; or withdrawn unsent. Each function takes a locked queue."""

from dataclasses import replace

from django.utils import timezone

from kandev.core.prepared import write
from kandev.core.wakeups import announce
from kandev_queue import reads
from kandev_queue.events import CLOCK_TOPIC, SWEEP_TOPIC
from kandev_queue.joined_prompts import join_all
from kandev_queue.models import Attachment, Entry, Receipt, Turn
from kandev_queue.prompts import Prompt
from kandev_queue.removed_members import unqueue_removed_members
from kandev_queue.session_queue import Queue
from kandev_queue.usage import apply_usage
from kandev_sessions.models import Message, Session


def open_turn_of(queue: Queue, generation: int) -> Turn | None:
    """Return the open turn of this generation, or None if it has been closed meanwhile."""
    turn = queue.turn()
    return turn if turn and turn.generation == generation else None


def reserved_prompt(queue: Queue) -> Prompt:
    """Join the turn's entries. What they leave open of the model and the effort is as the task was started."""
    prompt, task = join_all([entry.prompt for entry in reads.reserved(queue.session.pk)]), queue.task
    if queue.session.is_author and queue.session.agent_id == task.agent_id and prompt.model in ("", task.model):
        return replace(prompt, model=task.model, effort=prompt.effort or task.effort)
    return prompt


def mark_sent(queue: Queue, generation: int) -> bool:
    """Move the turn's text to the transcript. Write to the agent only after this has committed and said True."""
    turn = open_turn_of(queue, generation)
    if turn and not turn.sent_at:
        entries = reads.reserved(queue.session.pk)
        # The sweep also unqueues a removed member's prompts, but may not have run yet.
        senders = {entry.account_id for entry in entries if entry.account_id}
        if not all(reads.may_send(account_id, queue.task.workspace_id) for account_id in senders):
            withdraw(queue)
            unqueue_removed_members(queue)
            return False
        prompt = join_all([entry.prompt for entry in entries])
        queue.set_state(Session.State.RUNNING, prompt.as_message("sent", generation))
        if prompt.attachments:
            Attachment.objects.filter(entry__in=turn.entry_ids).update(sent_to=queue.session)
        Receipt.objects.filter(entry_id__in=turn.entry_ids).update(turn=turn)
        for entry in entries:
            queue.delete(entry)
        turn.sent_at = timezone.now()
        write(turn, "sent_at")
    return turn is not None


def close_turn(queue: Queue, turn: Turn, outcome: Turn.Outcome) -> None:
    """Store the turn's outcome and usage. To end a sent turn, call the workflow's `finish_turn`, which calls this."""
    turn.outcome, turn.closed_at = outcome, timezone.now()
    own = reads.messages_to_close(queue.session.pk, turn.generation)
    apply_usage(turn, queue.state, own)
    write(turn, "outcome", "closed_at", "context_used", "tokens", "cost", "currency")
    # The clock frees the task's slot later, since `start_and_save` may yet start its next prompt.
    if queue.task.slot or queue.surroundings.step.max_running is not None:
        announce(CLOCK_TOPIC)
    messages = [message for message in own if turn.sent_at and message.kind != Message.Kind.USAGE]
    for message in messages:
        message.status = outcome if message.kind == Message.Kind.PROMPT else "cancelled"
    queue.set_state(Session.State.IDLE, *messages)


def withdraw(queue: Queue) -> None:
    """Return whatever is reserved but unsent to its place. A sent turn is left to run."""
    turn = queue.turn()
    if turn is None:
        return
    queue.reserved.update(state=Entry.State.WAITING)
    if not turn.sent_at:
        close_turn(queue, turn, Turn.Outcome.WITHDRAWN)
        queue.wake_agent()
        announce(SWEEP_TOPIC)
    elif turn.cancel == Turn.Cancel.SEND_NOW:
        # With its entries back in the queue, a Send Now becomes a plain Stop.
        cancel_turn(queue, turn, Turn.Cancel.STOP)


def cancel_turn(queue: Queue, turn: Turn, why: Turn.Cancel) -> None:
    """Ask the runner to end a sent turn. The turn stays open until the agent has stopped."""
    turn.cancel = why
    write(turn, "cancel")
    queue.set_state(Session.State.STOPPING)
    queue.wake_agent()


def halt(queue: Queue) -> None:
    queue.clear_timer()
    withdraw(queue)
    if turn := queue.turn():
        cancel_turn(queue, turn, Turn.Cancel.STOP)
