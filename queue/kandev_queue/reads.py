"""The reads behind every `add`, status and turn."""

from django.db.models import Count, QuerySet

from kandev.core.prepared import Prepared
from kandev_queue.models import AutoMergeOverride, Entry, QueueSettings, QueueState, Receipt, Turn
from kandev_tasks.models import Task

WAITING, RESERVED = Entry.State.WAITING, Entry.State.RESERVED
PAGE = 1000


@Prepared
def membership(user_id: int, task_id: str) -> QuerySet[Task, tuple[str]]:
    return Task.objects.visible_to(user_id).filter(pk=task_id).values_list("pk")


@Prepared
def settings() -> QuerySet[QueueSettings]:
    return QueueSettings.objects.all()


@Prepared
def state(session_id: str) -> QuerySet[QueueState]:
    return QueueState.objects.filter(session=session_id)


@Prepared
def override(session_id: str) -> QuerySet[AutoMergeOverride]:
    return AutoMergeOverride.objects.filter(session=session_id)


@Prepared
def receipt(session_id: str, client_queue_id: str) -> QuerySet[Receipt]:
    return Receipt.objects.filter(session=session_id, client_queue_id=client_queue_id)


@Prepared
def open_turn(session_id: str) -> QuerySet[Turn]:
    return Turn.objects.filter(session=session_id, closed_at=None)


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
