"""What Home and the task list show."""

from collections.abc import Iterator
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce
from django.urls import reverse
from django.utils.translation import gettext as _

from kandev.core.accounts import User
from kandev.core.attention import Need
from kandev.core.stored_text import translated
from kandev_queue.models import Entry, QueueState, Turn
from kandev_queue.status import with_prompt_counts
from kandev_recordings.display import attention as recordings
from kandev_routing import attention as routing
from kandev_sessions.models import Message, Session
from kandev_tasks.models import Task
from kandev_workflow import attention as workflow

# Of each kind, on Home.
MOST_ROWS = 20
RECENT_TASKS = 8

HAS_BACKLOG = Exists(Entry.objects.filter(session=OuterRef("pk"), state=Entry.State.WAITING))
PAUSED = Q(HAS_BACKLOG, queue_state__resume_at=None, queue_state__paused_reason__in=QueueState.Pause.values)
HELD = Q(
    HAS_BACKLOG,
    queue_state__resume_at=None,
    state=Session.State.IDLE,
    queue_state__auto_run=False,
    queue_state__paused_reason="",
)
ASKING = Q(state=Session.State.NEEDS_PERMISSION)
WORKING = ~Q(state=Session.State.IDLE)


def open_tasks(user: User) -> QuerySet[Task]:
    return Task.objects.visible_to(user).filter(archived_at=None)


def with_activity(tasks: QuerySet[Task]) -> QuerySet[Task]:
    """Annotate tasks with `needs_person`, `is_working` and `queued_prompt_count`."""
    sessions = Session.objects.filter(task=OuterRef("pk"))
    needs_person = (
        Exists(sessions.filter(ASKING | PAUSED | HELD))
        | Q(attention__in=Task.Attention.values)
        | workflow.ABANDONED
        | workflow.FAILED
        | workflow.IN_REVIEW
    )
    return with_prompt_counts(tasks).annotate(needs_person=needs_person, is_working=Exists(sessions.filter(WORKING)))


def session_url(session: Session) -> str:
    return reverse("task", args=[session.task_id], query=None if session.is_current else {"session": session.pk})


def needing_attention(user: User) -> list[Need]:
    return [
        *_task_needs(user),
        *workflow.needing_attention(open_tasks(user), MOST_ROWS),
        *recordings.needing_attention(user, MOST_ROWS),
        *routing.needing_attention(user, MOST_ROWS),
    ]


def _task_needs(user: User) -> Iterator[Need]:
    sessions = Session.objects.filter(task__in=open_tasks(user)).select_related("task").order_by("-started_at")
    for session in sessions.filter(ASKING)[:MOST_ROWS]:
        request = session.messages.filter(kind=Message.Kind.PERMISSION, status="pending").last()
        yield Need(
            f"task-{session.task_id}",
            "shield",
            _("Asks a question") if request and "fields" in request.data else _("Needs permission"),
            session.channel,
            request.text if request else "",
            session_url(session),
        )
    for session in sessions.filter(PAUSED).select_related("queue_state")[:MOST_ROWS]:
        state = session.queue_state
        reason = f"{state.get_paused_reason_display()} {translated(state.coded_detail)}"
        yield Need(f"task-{session.task_id}", "pause", _("Paused"), session.channel, reason, session_url(session))
    for session in sessions.filter(HELD)[:MOST_ROWS]:
        reason = _("Auto-run is off, so these prompts wait.")
        yield Need(f"task-{session.task_id}", "queue", _("Held"), session.channel, reason, session_url(session))
    loops = [Task.Attention.MOVE_LOOP, Task.Attention.MESSAGE_LOOP]
    for task in open_tasks(user).filter(attention__in=loops).order_by("-created_at")[:MOST_ROWS]:
        url = reverse("task", args=[task.pk])
        yield Need(f"task-{task.pk}", "refresh", _("Loop stopped"), task.title, task.get_attention_display(), url)


def running_tasks(user: User) -> list[Any]:
    """List the tasks whose agent is working, each with its agent's name and its state."""
    busy = Session.objects.filter(WORKING & ~ASKING, task=OuterRef("pk"))
    tasks = open_tasks(user).annotate(
        agent_name=Subquery(busy.values("agent__name")[:1]), state=Subquery(busy.values("state")[:1])
    )
    found = with_prompt_counts(tasks).filter(Exists(busy)).select_related("workspace").order_by("created_at")
    return [(task, Session.State(task.state).label) for task in found]  # type: ignore[attr-defined]


def recent_tasks(user: User) -> QuerySet[Task]:
    """Select idle tasks, last active first, with their last turn's outcome and the time at which they resume."""
    last_turn = Turn.objects.filter(session__task=OuterRef("pk"), session__is_current=True).order_by("-generation")
    queue = QueueState.objects.filter(session__task=OuterRef("pk"), session__is_current=True)
    tasks = with_activity(open_tasks(user)).annotate(
        resume_at=Subquery(queue.values("resume_at")[:1]),
        active_at=Coalesce(Subquery(last_turn.values("closed_at")[:1]), "created_at"),
        outcome=Subquery(last_turn.values("outcome")[:1]),
    )
    resting = tasks.filter(Q(needs_person=False, is_working=False))
    return resting.select_related("workspace", "step").order_by("-active_at")[:RECENT_TASKS]
