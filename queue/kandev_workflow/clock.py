"""The loop that resumes queues whose timers are due. Any number of processes may run it at once."""

from datetime import datetime

from django.db.models import Min, Q, QuerySet
from django.utils import timezone

from kandev.core.database import in_thread
from kandev.core.rounds import failing_alone, run_each
from kandev.core.stored_text import to_columns
from kandev.core.wakeups import listening
from kandev_queue.budgets import find_overrun
from kandev_queue.events import CLOCK_TOPIC
from kandev_queue.holds import Reason
from kandev_queue.models import Limit, QueueState
from kandev_queue.queues import locked_queues
from kandev_queue.timers import end_timer, update_budget_hold
from kandev_tasks.models import AgentProfile, Workspace
from kandev_workflow.retries import fallback_of, hand_over_to_fallback
from kandev_workflow.slots import assign_slots

POLL_SECONDS = 30


def run_due_timers() -> datetime | None:
    """Resume the queues that are due, hand over those with a fallback and assign slots. Return when the next is due."""
    began = timezone.now()
    run_each(_update_budget_holds, _resume_due, _hand_over_limited, assign_slots)
    later = QueueState.objects.filter(resume_at__gt=began)
    soonest: datetime | None = later.aggregate(soonest=Min("resume_at"))["soonest"]
    return soonest


def _update_budget_holds() -> None:
    """Resume the queues whose budget was raised, was removed or has rolled over, oldest session first."""
    held = QueueState.objects.filter(
        Q(paused_reason=QueueState.Pause.OVER_BUDGET) | Q(resume_reason=Reason.OVER_BUDGET)
    )
    for workspace in Workspace.objects.filter(pk__in=held.values("session__task__workspace")):
        states = held.filter(session__task__workspace=workspace)
        if overrun := find_overrun(workspace):
            states = states.exclude(resume_at=overrun.until, paused_detail=to_columns(overrun.figures)[0])
        for task_id, session_id in list(states.order_by("session__started_at").values_list("session__task", "session")):
            with failing_alone("clock"), locked_queues(tasks=[task_id]) as queues:
                # A person may have stopped it, or turned Auto-run off, since the read.
                if held.filter(session=session_id).exists():
                    update_budget_hold(queues[session_id])


def _resume_due() -> None:
    # A limit also ends early, once a prompt that a person started has completed.
    lifted = Q(resume_reason=Reason.USAGE_LIMIT) & ~Q(session__agent__in=Limit.objects.values("agent"))
    _resume(QueueState.objects.filter(Q(resume_at__lte=timezone.now()) | lifted, resume_at__isnull=False))


def _hand_over_limited() -> None:
    limited = QueueState.objects.filter(resume_at__isnull=False, resume_reason=Reason.USAGE_LIMIT)
    for agent in AgentProfile.objects.filter(on_limit=AgentProfile.OnLimit.HAND_OVER, limit__isnull=False):
        if fallback := fallback_of(agent):
            _resume(limited.filter(session__agent=agent, session__is_current=True, auto_run=True), fallback)


def _resume(states: QuerySet[QueueState], fallback: AgentProfile | None = None) -> None:
    for task_id, session_id in list(states.order_by("session__started_at").values_list("session__task", "session")):
        with failing_alone("clock"), locked_queues(tasks=[task_id]) as queues:
            # Another runner may have been here first, or a person may have changed the time.
            if not states.filter(session=session_id).exists():
                continue
            if fallback:
                hand_over_to_fallback(queues[session_id], fallback)
            else:
                end_timer(queues[session_id])


async def run_clock() -> None:
    with listening(CLOCK_TOPIC) as listener:
        while True:
            soonest = await in_thread(run_due_timers)
            await listener.wait(
                min((soonest - timezone.now()).total_seconds(), POLL_SECONDS) if soonest else POLL_SECONDS
            )
