"""A prompt that was sent and did not complete. Each function takes a locked queue."""

from kandev_queue import reads
from kandev_queue.models import Entry, Turn
from kandev_queue.prompts import WORKFLOW_NAME, Prompt, Sender
from kandev_queue.queues import Queue
from kandev_sessions.models import Message

CUT_OFF = (Turn.Outcome.FAILED, Turn.Outcome.INTERRUPTED)


def unfinished_prompt(queue: Queue) -> Message | None:
    """The last one sent, if it was cut off by something other than a person, and nobody has sent it again."""
    last = queue.session.messages.filter(kind=Message.Kind.PROMPT, turn_generation__isnull=False).last()
    return last if last and last.status in CUT_OFF and not last.data.get("resent") else None


def still_wanted(source: Queue, destination: Queue) -> Message | None:
    """The unfinished prompt, if it may go on there without anybody asking for it."""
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


def queue_again(message: Message, sender: Sender, source: Queue, destination: Queue) -> Entry:
    """At the head, whatever the capacity."""
    entry = destination.insert(Prompt.of_message(message, sender), first=True)
    message.data["resent"] = True
    source.record(message)
    return entry
