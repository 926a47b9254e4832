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
from kandev_forges.models import Forge, PullRequest
from kandev_forges.pull_requests import refresh_pull_request
from kandev_queue.events import SWEEP_TOPIC

State = PullRequest.State

# Threads are made as they are needed. They are not those of `in_thread`, which checkouts wait for.
MOST_AT_ONCE = 64


def _interval() -> timedelta:
    return timedelta(seconds=settings.FORGE_POLL_SECONDS)


def _ready() -> QuerySet[Forge]:
    return Forge.objects.exclude(retry_at__gt=timezone.now())


def _due_requests() -> QuerySet[PullRequest]:
    unfinished = Q(state=State.OPEN) | Q(state=State.MERGED, has_landed=False)
    return PullRequest.objects.filter(unfinished, task__archived_at=None, checked_at__lte=timezone.now() - _interval())


def due_forges() -> list[str]:
    has_request = Exists(_due_requests().filter(task__workspace=OuterRef("pk")))
    return list(_ready().filter(has_request).values_list("pk", flat=True))


def poll_forge(workspace_id: str) -> None:
    """Read what is due of one forge, the longest unread first, and stop if it has to be left alone."""
    due = _due_requests().filter(task__workspace=workspace_id)
    for task_id in list(due.order_by("checked_at").values_list("pk", flat=True)):
        if not _ready().filter(pk=workspace_id).exists():
            return
        # Another runner may have taken it.
        is_taken = due.filter(pk=task_id).update(checked_at=timezone.now())
        if is_taken and (row := PullRequest.objects.select_related("task").filter(pk=task_id).first()):
            with failing_alone("pull request"):
                refresh_pull_request(row)


def _poll_in_thread(workspace_id: str) -> None:
    try:
        poll_forge(workspace_id)
    finally:
        connection.close()


async def keep_polling() -> None:
    rounds: dict[str, Future[None]] = {}
    threads = ThreadPoolExecutor(MOST_AT_ONCE, thread_name_prefix="forge")
    try:
        with listening(SWEEP_TOPIC) as listener:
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
