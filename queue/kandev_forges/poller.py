"""The loop that asks forges for news. Each has a thread of its own, so that one that hangs holds up no other."""

import asyncio
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import timedelta

from django.conf import settings
from django.db import connection
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from kandev.core.database import ahead_of_writes
from kandev.core.rounds import failing_alone
from kandev.core.wakeups import listening
from kandev_forges.follow_ups import advance, due_pushes
from kandev_forges.labelled_issues import watch_issues
from kandev_forges.models import Forge, PullRequest
from kandev_forges.standing import AT_REST
from kandev_queue.events import MERGE_LOOP_TOPIC, SWEEP_TOPIC
from kandev_queue.models import Turn
from kandev_tasks.models import Task

# Threads are made as they are needed. They are not those of `in_thread`, which checkouts wait for.
MOST_AT_ONCE = 64
# A closed request is seldom reopened.
CLOSED_INTERVALS = 10


def _interval() -> timedelta:
    return timedelta(seconds=settings.FORGE_POLL_SECONDS)


def _ready() -> QuerySet[Forge]:
    return Forge.objects.exclude(retry_at__gt=timezone.now())


def _due_requests() -> QuerySet[PullRequest]:
    followed = PullRequest.objects.followed() | PullRequest.objects.filter(done_due=True)
    # The end of a turn may end a round, or leave work that is not pushed.
    has_worked = Exists(Turn.objects.filter(task=OuterRef("task"), closed_at__gt=OuterRef("checked_at")))
    is_due = (
        Q(~Q(state=PullRequest.State.CLOSED), checked_at__lte=timezone.now() - _interval())
        | Q(checked_at__lte=timezone.now() - CLOSED_INTERVALS * _interval())
        | Q(has_worked, task__in=Task.objects.filter(AT_REST))
    )
    return followed.filter(is_due, task__archived_at=None, task__workspace__in=_ready().values("pk"))


def _due_watches() -> QuerySet[Forge]:
    return _ready().exclude(watch_label="").exclude(watched_at__gt=timezone.now() - _interval())


def due_forges() -> list[str]:
    """List the workspaces that have something due. One with no forge is among them if a task there should be pushed."""
    reads = _due_requests().values_list("task__workspace", flat=True)
    return sorted(
        {*reads, *_due_watches().values_list("pk", flat=True), *due_pushes().values_list("workspace", flat=True)}
    )


def poll_forge(workspace_id: str) -> None:
    """Do what is due of one forge: issues, pushes, then requests, the longest unread first, unless it backs off."""
    # First, since a closed issue holds its task's push. A failure here neither starts a back-off nor lasts long.
    is_taken = _due_watches().filter(pk=workspace_id).update(watched_at=timezone.now())
    if is_taken and (forge := Forge.objects.filter(pk=workspace_id).first()):
        with failing_alone("issues"):
            watch_issues(forge)
    pushes = due_pushes().filter(workspace=workspace_id).order_by("entered_at")
    for task_id in list(pushes.values_list("pk", flat=True)):
        PullRequest.objects.filter(task=task_id).update(checked_at=timezone.now())
        with failing_alone("push"):
            advance(task_id)
    due = _due_requests().filter(task__workspace=workspace_id)
    for task_id in dict.fromkeys(due.order_by("checked_at").values_list("task", flat=True)):
        # Another runner may have taken it.
        if _due_requests().filter(task=task_id).update(checked_at=timezone.now()):
            with failing_alone("pull request"):
                advance(task_id)


def _poll_in_thread(workspace_id: str) -> None:
    try:
        poll_forge(workspace_id)
    finally:
        connection.close()


async def keep_polling() -> None:
    rounds: dict[str, Future[None]] = {}
    threads = ThreadPoolExecutor(MOST_AT_ONCE, thread_name_prefix="forge")
    try:
        with listening(SWEEP_TOPIC, MERGE_LOOP_TOPIC) as listener:
            while True:
                for workspace_id in [key for key, each in rounds.items() if each.done()]:
                    # Raises a database outage, which the server's loops know how to wait out.
                    await asyncio.wrap_future(rounds.pop(workspace_id))
                for workspace_id in await ahead_of_writes(due_forges):
                    if workspace_id not in rounds:
                        rounds[workspace_id] = threads.submit(_poll_in_thread, workspace_id)
                await listener.wait(settings.FORGE_POLL_SECONDS / 4)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
