"""Going on without a person, after a usage limit or a passing fault. Each function takes a locked queue."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils import timezone
from django.utils.translation import gettext as _

from kandev.core.events import Event, tell
from kandev.core.wakeups import announce
from kandev_queue import reads
from kandev_queue.events import CLOCK_TOPIC
from kandev_queue.holds import Reason
from kandev_queue.models import Limit, QueueState, Turn
from kandev_queue.prompts import WORKFLOW_NAME
from kandev_queue.queues import Queue
from kandev_queue.timers import ask_to_go_on
from kandev_queue.unfinished import unfinished_prompt
from kandev_sessions.models import Message
from kandev_tasks.models import AgentProfile
from kandev_workflow.handover import pass_task
from kandev_workflow.sessions import conversation, queue_for

# The provider's clock may be behind ours.
AFTER_RESET = timedelta(seconds=10)
# For a limit that names no reset. It doubles each time.
FIRST_DELAY, LONGEST_DELAY = timedelta(minutes=1), timedelta(hours=1)
TRUSTED_RESETS = 2
FAULT_DELAYS = [timedelta(seconds=seconds) for seconds in (5, 30, 120)]


@dataclass(frozen=True)
class Setback:
    """A failure that time will mend."""

    is_limit: bool
    resets_at: datetime | None = None
    # A guessed reset may shorten the back-off, and never lengthens it.
    is_guess: bool = False

    @property
    def known_end(self) -> datetime | None:
        return self.resets_at + AFTER_RESET if self.resets_at and not self.is_guess else None


PASSING_FAULT = Setback(is_limit=False)


def note_ending(queue: Queue, turn: Turn, setback: Setback | None) -> None:
    queue.state.limit_resets_at = setback.known_end if setback else None
    if turn.outcome == Turn.Outcome.COMPLETED:
        queue.state.tries = 0
        limit = reads.limit.first(queue.session.agent_id or "")
        # A turn that began before the limit does not show that it is over.
        if limit and Limit.objects.filter(pk=limit.pk, hit_at__lt=turn.sent_at).delete()[0]:
            announce(CLOCK_TOPIC)


def sees_to(queue: Queue, turn: Turn, setback: Setback | None, reason: str) -> bool:
    """If a guard or a setback ended this closed turn, pause the queue or set its timer, and say so."""
    if turn.outcome == Turn.Outcome.FAILED and turn.cancel == Turn.Cancel.TOO_LONG:
        queue.pause(QueueState.Pause.TURN_TOO_LONG)
        return True
    if turn.outcome == Turn.Outcome.INTERRUPTED:
        setback = PASSING_FAULT
    if setback is None or turn.cancel or not _waits_out(queue):
        return False
    # A queue that is paused already gets no timer, so it has to say that this turn failed.
    if not _wait_out(queue, setback) or (queue.state.paused_reason and not queue.state.resume_at):
        queue.pause(QueueState.Pause.TURN_FAILED if reason else QueueState.Pause.INTERRUPTED, reason)
    return True


def _waits_out(queue: Queue) -> bool:
    """Whether this session's agent is set to go on by itself. A step's script follows the task's agent."""
    if queue.session.abilities.converses:
        agent = queue.session.agent
    else:
        last, talker = unfinished_prompt(queue), conversation(queue.queues, queue.task)
        agent = talker.session.agent if talker and last and last.sender == WORKFLOW_NAME else None
    return agent is not None and agent.on_limit != AgentProfile.OnLimit.PAUSE


def _wait_out(queue: Queue, setback: Setback) -> bool:
    """False once a passing fault has had its tries."""
    if setback.is_limit:
        assert queue.session.agent
        limit = _note_limit(queue.session.agent, setback)
        # A try that meets the same limit is no news, unless it brings a much later reset.
        if limit.repeats <= 1 or limit.until > limit.hit_at + LONGEST_DELAY:
            tell(Event.LIMIT, queue.task, until=None if fallback_of(queue.session.agent) else limit.until)
        _hold(queue, limit.until, Reason.USAGE_LIMIT)
    elif queue.state.tries < len(FAULT_DELAYS):
        _hold(queue, timezone.now() + FAULT_DELAYS[queue.state.tries], Reason.PASSING_FAULT)
        queue.state.tries += 1
    else:
        queue.state.tries = 0
        return False
    return True


def _hold(queue: Queue, until: datetime, reason: Reason) -> None:
    # A person who turned Auto-run off, or chose a time, has said when the work goes on.
    if queue.state.resume_at:
        queue.state.goes_on = True
    elif queue.state.auto_run:
        queue.set_timer(until, reason, goes_on=True)


def _note_limit(agent: AgentProfile, setback: Setback) -> Limit:
    now = timezone.now()
    limit, _new = Limit.objects.select_for_update().get_or_create(agent=agent, defaults={"until": now})
    if limit.until <= now:
        # Sessions that fail together count once.
        limit.until = now + min(FIRST_DELAY * 2 ** min(limit.repeats, 10), LONGEST_DELAY)
        limit.repeats += 1
        if setback.resets_at and setback.is_guess:
            limit.until = min(limit.until, setback.resets_at + AFTER_RESET)
    if end := setback.known_end:
        # A quota that lasts may say "in 20 seconds" all night.
        trusted = limit.repeats <= TRUSTED_RESETS
        limit.until = end if trusted else max(end, limit.until)
    limit.hit_at = now
    limit.save()
    return limit


def fallback_of(agent: AgentProfile) -> AgentProfile | None:
    """The agent to hand over to, unless that one is at its limit too."""
    if agent.on_limit != AgentProfile.OnLimit.HAND_OVER:
        return None
    return AgentProfile.objects.filter(pk=agent.fallback_agent_id).exclude(limit__until__gt=timezone.now()).first()


def fall_back(queue: Queue, fallback: AgentProfile) -> None:
    heir = queue_for(queue.queues, queue.task, fallback)
    if queue.state.goes_on:
        ask_to_go_on(queue, heir)
    pass_task(queue.queues, queue.task, fallback)
    text = _("%(old)s is at its usage limit, so %(new)s has taken over.") % {
        "old": queue.session.agent,
        "new": fallback,
    }
    for each in (queue, heir):
        each.record(Message(kind=Message.Kind.NOTICE, status="info", text=text))
