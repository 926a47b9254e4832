"""A queue that is held until a time, and what happens then. Each function takes a locked queue."""

from dataclasses import replace

from kandev.core.text import fenced
from kandev_queue.holds import Reason
from kandev_queue.prompts import MAX_CHARACTERS, WORKFLOW, Prompt
from kandev_queue.queues import Queue
from kandev_queue.unfinished import still_wanted

GO_ON = (
    "[Automatic] The turn for the prompt below was cut off before it finished. "
    "Check what has been done already, then go on from there. Repeat nothing that is done."
)
QUOTED_CHARACTERS = MAX_CHARACTERS // 4


def end_wait(queue: Queue) -> None:
    """The time has come, or a person will wait no longer."""
    if queue.state.resume_at:
        if queue.state.goes_on:
            ask_to_go_on(queue, queue)
        # After any other wait, a backlog that Stop has held stays held.
        if queue.state.resume_reason == Reason.START_TIME:
            queue.set_auto_run(True)
        queue.clear_timer()


def try_now(queue: Queue) -> None:
    end_wait(queue)
    queue.tries_now = True


def ask_to_go_on(source: Queue, destination: Queue) -> None:
    """At the head, whatever the capacity."""
    message = still_wanted(source, destination)
    if message is None:
        return
    prompt = Prompt.of_message(message, WORKFLOW)
    # A script or a command can only be run again, and a request to go on is one already.
    if source.session.abilities.converses and not prompt.is_command and not prompt.content.startswith(GO_ON):
        prompt = replace(prompt, content=f"{GO_ON}\n\n{fenced(_shortened(prompt.content))}")
    destination.insert(prompt, first=True)
    message.data["resent"] = True
    source.record(message)


def _shortened(text: str) -> str:
    half = QUOTED_CHARACTERS // 2
    return text if len(text) <= QUOTED_CHARACTERS else f"{text[:half]}\n[…]\n{text[-half:]}"
