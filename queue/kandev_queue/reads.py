"""The reads behind every `add`, status and turn. Only those that decide their speed are prepared."""

from typing import Any, NamedTuple

from django.db.models import Count, Q, QuerySet, Subquery

from kandev.core.prepared import Joined, Prepared
from kandev_queue.models import AutoMergeOverride, Entry, Limit, QueueSettings, QueueState, Receipt
from kandev_sessions.models import Message, Session
from kandev_tasks.models import AgentProfile, Step, Task, Workspace

WAITING, RESERVED = Entry.State.WAITING, Entry.State.RESERVED
PAGE = 1000


@Prepared
def membership(user_id: int, task_id: str) -> QuerySet[Task, tuple[str]]:
    return Task.objects.visible_to(user_id).filter(pk=task_id).values_list("pk")


def may_send(user_id: int, workspace_id: str) -> QuerySet[Workspace, tuple[str]]:
    return Workspace.objects.filter(pk=workspace_id, members=user_id, members__is_active=True).values_list("pk")


@Prepared
def policy(session_id: str) -> QuerySet[QueueSettings, Any]:
    """Read a session's own Auto-merge switch and its revision, or None for both, then the install's settings."""
    own = AutoMergeOverride.objects.filter(session=session_id)
    switch = [Subquery(own.values(name)) for name in ("enabled", "revision")]
    return QueueSettings.objects.values_list(*switch, *(field.name for field in QueueSettings._meta.fields))


@Prepared
def state(session_id: str) -> QuerySet[QueueState]:
    return QueueState.objects.filter(session=session_id)


@Prepared
def receipt(session_id: str, client_queue_id: str) -> QuerySet[Receipt]:
    return Receipt.objects.filter(session=session_id, client_queue_id=client_queue_id)


@Prepared
def counts(session_id: str) -> QuerySet[Entry, tuple[str, int]]:
    live = Entry.objects.filter(session=session_id, state__in=[WAITING, RESERVED])
    return live.order_by().values_list("state").annotate(Count("state"))


@Prepared
def head(session_id: str) -> QuerySet[Entry, tuple[str]]:
    return Entry.objects.filter(session=session_id, state=WAITING).values_list("pk")[:1]


@Prepared
def tail(session_id: str) -> QuerySet[Entry]:
    return Entry.objects.filter(session=session_id, state=WAITING).reverse()[:1]


@Prepared
def reserved(session_id: str) -> QuerySet[Entry]:
    return Entry.objects.filter(session=session_id, state=RESERVED)


@Prepared
def first_page(session_id: str) -> QuerySet[Entry]:
    return Entry.objects.filter(session=session_id, state=WAITING)[:PAGE]


def _install_marks() -> list[Subquery]:
    shown = ("max_per_session", "merge_enabled", "auto_merge_revision")
    return [Subquery(QueueSettings.objects.values(name)) for name in shown]


@Prepared
def status_marks(task_id: str, session_id: str, incarnation_id: str) -> QuerySet[Session, Any]:
    """Read the values that tell whether a cached status is valid. They miss only holds from outside the session."""
    session = Session.objects.filter(task=task_id, pk=session_id, queue_incarnation_id=incarnation_id)
    standing = ("state", "is_current", "task__archived_at", "task__files_locked_for", "task__is_waiting")
    return session.values_list("queue_state__status_generation", *standing, "task__held_for", *_install_marks())


@Prepared
def revisions(session_id: str, incarnation_id: str) -> QuerySet[Session, Any]:
    """Read the conversation's revision, then values of which at least one changes whenever the status does."""
    session = Session.objects.filter(pk=session_id, queue_incarnation_id=incarnation_id)
    return session.values_list("message_revision", "queue_state__status_generation", *_install_marks())


@Prepared
def messages_to_close(session_id: str, generation: int) -> QuerySet[Message]:
    """Read a turn's prompt, its open permission requests and its usage report."""
    wanted = Q(kind__in=[Message.Kind.PROMPT, Message.Kind.USAGE]) | Q(kind=Message.Kind.PERMISSION, status="pending")
    return Message.objects.filter(wanted, session=session_id, turn_generation=generation)


class Surroundings(NamedTuple):
    """The rows outside a queue that say whether its next turn may start, and how."""

    workspace: Workspace
    step: Step
    agent: AgentProfile
    # The agent's usage limit, unless it is set to pause at one.
    limit: Limit | None


_surroundings = Joined(
    lambda session_id: Session.objects.filter(pk=session_id),
    ("task__workspace", Workspace),
    ("task__step", Step),
    ("agent", AgentProfile),
    ("agent__limit", Limit),
)


def surroundings(session_id: str) -> Surroundings:
    [(workspace, step, agent, limit)] = _surroundings(session_id)
    return Surroundings(workspace, step, agent, None if agent.on_limit == AgentProfile.OnLimit.PAUSE else limit)
