"""A prompt that was sent and did not complete. Each function takes a locked queue."""

from kandev_queue import reads
from kandev_queue.models import Entry, Turn
from kandev_queue.prompts import WORKFLOW_NAME, Prompt
from kandev_queue.session_queue import Queue
from kandev_sessions.models import Message

CUT_OFF = (Turn.Outcome.FAILED, Turn.Outcome.INTERRUPTED)


def unfinished_prompt(queue: Queue) -> Message | None:
    """Return the last prompt sent, if it failed or was interrupted, and has not been sent again."""
    last = queue.session.messages.filter(kind=Message.Kind.PROMPT, turn_generation__isnull=False).last()
    return last if last and last.status in CUT_OFF and not last.data.get("resent") else None


def retryable_prompt(source: Queue, destination: Queue) -> Message | None:
    """Return the unfinished prompt, if its sender may still run it in the destination."""
    message = unfinished_prompt(source)
    if message is None:
        return None
    if message.account_id:
        wanted = bool(reads.may_send(message.account_id, source.task.workspace_id))
    elif message.sender == WORKFLOW_NAME:
        # The task may have left the step whose prompt it was.
        wanted = message.created_at >= source.task.entered_at
    else:
        wanted = not destination.refuses_agents
    return message if wanted else None


def queue_again(message: Message, prompt: Prompt, source: Queue, destination: Queue) -> Entry:
    """Queue this prompt at the head, whatever the capacity, and mark the message that it repeats as sent again."""
    entry = destination.insert(prompt, first=True)
    message.data["resent"] = True
    source.record(message)
    return entry
