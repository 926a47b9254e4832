"""What happens when a queue's timer ends: a retry, a timed start or a budget. Each function takes a locked queue."""

from dataclasses import replace

from kandev.core.stored_text import to_columns
from kandev.core.text import fenced
from kandev_queue.holds import Reason, over_budget
from kandev_queue.models import QueueState
from kandev_queue.prompts import MAX_CHARACTERS, WORKFLOW, Prompt
from kandev_queue.session_queue import Queue
from kandev_queue.unfinished import queue_again, retryable_prompt

GO_ON = (
    "[Automatic] The turn for the prompt below was cut off before it finished. "
    "Check what has been done already, then go on from there. Repeat nothing that is done."
)
QUOTED_CHARACTERS = MAX_CHARACTERS // 4


def end_timer(queue: Queue) -> None:
    """Clear the timer, because it is due or a person will wait no longer. Queue its retry, if it has one."""
    if queue.state.resume_at:
        if queue.state.goes_on:
            queue_retry(queue, queue)
        # Only a start time turns Auto-run on. After a retry's timer, a stopped backlog stays paused.
        if queue.state.resume_reason == Reason.START_TIME:
            queue.set_auto_run(True)
        queue.lift_budget_hold()
        queue.clear_timer()


def update_budget_hold(queue: Queue) -> None:
    """Let a queue that a budget holds go on if it may, or else bring the hold's figures and its end up to date."""
    state, hold = queue.state, over_budget(queue)
    if hold is None or not queue.waiting.exists():
        queue.lift_budget_hold()
        return
    if state.paused_reason == QueueState.Pause.OVER_BUDGET:
        state.paused_detail, state.paused_detail_parts = to_columns(hold.detail)
    # A person's start time stays.
    if state.resume_reason in ("", Reason.OVER_BUDGET):
        state.resume_at, state.resume_reason = hold.until, Reason.OVER_BUDGET if hold.until else ""


def force_start(queue: Queue) -> None:
    """End the timer, and let the next prompt start even if its agent is at a usage limit."""
    end_timer(queue)
    queue.ignores_limit = True


def queue_retry(source: Queue, destination: Queue) -> None:
    """Queue a request to continue the unfinished prompt, at the head and whatever the capacity."""
    message = retryable_prompt(source, destination)
    if message is None:
        return
    prompt = Prompt.of_message(message, WORKFLOW)
    # A script or a command is run again as it is, and an earlier retry is not wrapped twice.
    if source.session.abilities.converses and not prompt.is_command and not prompt.content.startswith(GO_ON):
        prompt = replace(prompt, content=f"{GO_ON}\n\n{fenced(_shortened(prompt.content))}")
    queue_again(message, prompt, source, destination)


def _shortened(text: str) -> str:
    half = QUOTED_CHARACTERS // 2
    return text if len(text) <= QUOTED_CHARACTERS else f"{text[:half]}\n[…]\n{text[-half:]}"
