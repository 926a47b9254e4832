"""Retrying a prompt after a usage limit or a passing fault. Each function takes a locked queue.

`kandev_runner/failure_kinds.py` says which failures those are.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils import timezone
from django.utils.functional import lazy

from kandev.core.events import Event, emit
from kandev.core.stored_text import translated
from kandev.core.wakeups import announce
from kandev_queue.events import CLOCK_TOPIC
from kandev_queue.holds import Reason
from kandev_queue.models import Limit, QueueState, Turn
from kandev_queue.prompts import WORKFLOW_NAME
from kandev_queue.session_queue import Queue
from kandev_queue.timers import queue_retry
from kandev_queue.unfinished import unfinished_prompt
from kandev_tasks.models import AgentProfile
from kandev_workflow import sentences
from kandev_workflow.handover import replace_author
from kandev_workflow.sessions import author_queue, get_or_create_queue

# The provider's clock may be behind ours.
AFTER_RESET = timedelta(seconds=10)
# For a limit that names no reset. It doubles each time.
FIRST_DELAY, LONGEST_DELAY = timedelta(minutes=1), timedelta(hours=1)
TRUSTED_RESETS = 2
FAULT_DELAYS = [timedelta(seconds=seconds) for seconds in (5, 30, 120)]


@dataclass(frozen=True)
class RetryableFailure:
    """A usage limit or a passing fault: the same prompt should work later."""

    is_limit: bool
    resets_at: datetime | None = None
    # A guessed reset may shorten the back-off, and never lengthens it.
    is_guess: bool = False

    @property
    def known_end(self) -> datetime | None:
        return self.resets_at + AFTER_RESET if self.resets_at and not self.is_guess else None


PASSING_FAULT = RetryableFailure(is_limit=False)


def update_retry_state(queue: Queue, turn: Turn, retryable: RetryableFailure | None) -> None:
    """Store when the turn's usage limit resets. After a completed turn, clear the retry count and the agent's limit."""
    queue.state.limit_resets_at = retryable.known_end if retryable else None
    if turn.outcome == Turn.Outcome.COMPLETED:
        queue.state.tries = 0
        limit = queue.surroundings.limit
        # A turn that began before the limit does not show that it is over.
        if limit and Limit.objects.filter(pk=limit.pk, hit_at__lt=turn.sent_at).delete()[0]:
            queue.queues.surroundings.clear()
            announce(CLOCK_TOPIC)


def retry_or_pause(queue: Queue, turn: Turn, retryable: RetryableFailure | None, reason: str) -> bool:
    """Schedule a retry of this closed turn, or pause the queue if it ran too long or has no retries left.

    Return False if it did neither, which leaves the failure to the task's step.
    """
    if turn.outcome == Turn.Outcome.FAILED and turn.cancel == Turn.Cancel.TOO_LONG:
        queue.pause(QueueState.Pause.TURN_TOO_LONG)
        return True
    if turn.outcome == Turn.Outcome.INTERRUPTED:
        retryable = PASSING_FAULT
    if retryable is None or turn.cancel or not _is_set_to_retry(queue):
        return False
    # A queue that is paused already gets no timer, so it has to say that this turn failed.
    if not _schedule_retry(queue, retryable) or (queue.state.paused_reason and not queue.state.resume_at):
        queue.pause(QueueState.Pause.TURN_FAILED if reason else QueueState.Pause.INTERRUPTED, reason)
    return True


def _is_set_to_retry(queue: Queue) -> bool:
    """Say whether this session's agent is set to retry. A step's script follows the setting of the task's agent."""
    if queue.session.abilities.converses:
        agent = queue.session.agent
    else:
        last, author = unfinished_prompt(queue), author_queue(queue.queues, queue.task)
        agent = author.session.agent if author and last and last.sender == WORKFLOW_NAME else None
    return agent is not None and agent.on_limit != AgentProfile.OnLimit.PAUSE


def _schedule_retry(queue: Queue, retryable: RetryableFailure) -> bool:
    """Hold the queue until the failure should have passed. Return False once the retries are used up."""
    if retryable.is_limit:
        assert queue.session.agent
        limit = _record_limit(queue.session.agent, retryable)
        queue.queues.surroundings.clear()
        # Do not notify again of the same limit, unless its reset is now much later.
        is_news = limit.repeats <= 1 or limit.until > limit.hit_at + LONGEST_DELAY
        if is_news and not _will_be_handed_over(queue, queue.session.agent):
            emit(Event.LIMIT, queue.task, until=limit.until)
        _set_retry_timer(queue, limit.until, Reason.USAGE_LIMIT)
    elif queue.state.tries < len(FAULT_DELAYS):
        _set_retry_timer(queue, timezone.now() + FAULT_DELAYS[queue.state.tries], Reason.PASSING_FAULT)
        queue.state.tries += 1
    else:
        queue.state.tries = 0
        return False
    return True


def _will_be_handed_over(queue: Queue, agent: AgentProfile) -> bool:
    """Say whether the clock will hand this queue over, which sends its own notification."""
    return queue.session.is_current and queue.state.auto_run and not queue.state.resume_at and bool(fallback_of(agent))


def _set_retry_timer(queue: Queue, until: datetime, reason: Reason) -> None:
    # A person's own Off or start time outranks the retry's timer.
    if queue.state.resume_at:
        queue.state.goes_on = True
    elif queue.state.auto_run:
        queue.set_timer(until, reason, goes_on=True)


def _record_limit(agent: AgentProfile, retryable: RetryableFailure) -> Limit:
    """Store the agent's usage limit, with its reset time or else an exponential back-off."""
    now = timezone.now()
    limit, _new = Limit.objects.select_for_update().get_or_create(agent=agent, defaults={"until": now})
    if limit.until <= now:
        # Sessions that fail together count once.
        limit.until = now + min(FIRST_DELAY * 2 ** min(limit.repeats, 10), LONGEST_DELAY)
        limit.repeats += 1
        if retryable.resets_at and retryable.is_guess:
            limit.until = min(limit.until, retryable.resets_at + AFTER_RESET)
    if end := retryable.known_end:
        # A provider may keep saying "in 20 seconds" all night, so the back-off takes over after a few.
        trusted = limit.repeats <= TRUSTED_RESETS
        limit.until = end if trusted else max(end, limit.until)
    limit.hit_at = now
    limit.save()
    return limit


def fallback_of(agent: AgentProfile) -> AgentProfile | None:
    """Return the agent to hand over to, unless that one is at its limit too."""
    if agent.on_limit != AgentProfile.OnLimit.HAND_OVER:
        return None
    return AgentProfile.objects.filter(pk=agent.fallback_agent_id).exclude(limit__until__gt=timezone.now()).first()


def hand_over_to_fallback(queue: Queue, fallback: AgentProfile) -> None:
    """Hand the task to the fallback agent, and say so in both conversations and in a notification."""
    successor = get_or_create_queue(queue.queues, queue.task, fallback)
    if queue.state.goes_on:
        queue_retry(queue, successor)
    replace_author(queue.queues, queue.task, fallback)
    text = sentences.TAKEN_OVER % {
        "old": queue.session.agent,
        "new": fallback,
    }
    for each in (queue, successor):
        each.record_notice(text)
    emit(Event.LIMIT, queue.task, lazy(translated, str)(text))
