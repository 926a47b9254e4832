"""What a socket is told without asking. A wake-up carries nothing, so each push is a fresh, authorized read."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any

from django.db import DatabaseError

from kandev.core.accounts import User
from kandev.core.database import ahead_of_writes, give_way
from kandev.core.errors import NotFound
from kandev.core.wakeups import Listener, listening
from kandev_queue import reads
from kandev_queue.actions import authorize, require
from kandev_queue.events import roster_topic, status_topic
from kandev_queue.status import Json
from kandev_queue.status_cache import current_status, status_cache_of
from kandev_sessions.identity import SessionIdentity, SessionNotFound
from kandev_sessions.messages import messages_topic
from kandev_tasks.models import Task, Workspace
from kandev_tasks.workspaces import workspace_topic

logger = logging.getLogger(__name__)

POLL_SECONDS = 20
# Changes that follow a push this closely collapse into the next one.
BURST_SECONDS = 0.1

Push = Callable[[str, Json], Awaitable[None]]


class Subscription:
    def __init__(self, user: User, push: Push) -> None:
        self.user, self.push = user, push
        self.cleanup = ExitStack()
        # Locked during the first reads, which a refresh on another thread would otherwise overtake.
        self.opening = asyncio.Lock()

    def close(self) -> None:
        self.cleanup.close()

    def follow(self, topic: str, refresh: Callable[[], Awaitable[None]], *, polls: bool = True) -> Listener:
        listener = self.cleanup.enter_context(listening(topic))

        async def loop() -> None:
            while True:
                await listener.wait(POLL_SECONDS if polls else None)
                async with self.opening:
                    began = time.monotonic()
                try:
                    await refresh()
                except NotFound:
                    await self.push_removal()
                    return self.close()
                except DatabaseError:
                    logger.exception("Cannot read for a subscriber", extra={"operation": topic})
                    await asyncio.sleep(2)
                    listener.wake()
                await give_way(began, BURST_SECONDS)

        self.cleanup.callback(asyncio.create_task(loop()).cancel)
        return listener

    async def open(self, key: str) -> Json:
        raise NotImplementedError

    async def push_removal(self) -> None:
        raise NotImplementedError


class SessionSubscription(Subscription):
    """Bound to the incarnation that the session has when it opens."""

    identity: SessionIdentity
    status: Json | None = None
    revision: int | None = None
    status_marks: list[Any] | None = None

    async def open(self, key: str) -> Json:
        self.identity = await ahead_of_writes(authorize, self.user, key)
        self.cache = status_cache_of(self.identity)
        # A status costs too much for every idle socket to poll. Polling the revisions finds lost wake-ups.
        self.queue_listener = self.follow(status_topic(self.identity), self.push_status, polls=False)
        self.follow(messages_topic(self.identity), self.push_revisions)
        async with self.opening:
            self.revision, *self.status_marks = await ahead_of_writes(self.read_revisions)
            self.status = await ahead_of_writes(current_status, self.identity)
        return asdict(self.identity) | {"revision": self.revision}

    async def push_status(self) -> None:
        status = await ahead_of_writes(lambda: current_status(require(self.user, self.identity)))
        if status != self.status:
            self.status = status
            await self.push("message.queue.status_changed", status)

    async def push_revisions(self) -> None:
        revision, *marks = await ahead_of_writes(self.read_revisions)
        if marks != self.status_marks or (self.status and not self.status["auto_merge_available"]):
            self.status_marks = marks
            self.queue_listener.wake()
        if revision != self.revision:
            self.revision = revision
            await self.push("session.messages_changed", asdict(self.identity) | {"revision": revision})

    def read_revisions(self) -> tuple[Any, ...]:
        row = reads.revisions.first(self.identity.session_id, self.identity.session_incarnation_id)
        if row is None:
            raise SessionNotFound
        return tuple(row)

    async def push_removal(self) -> None:
        await self.push("session.removed", asdict(self.identity))


class WorkspaceSubscription(Subscription):
    workspace_id: str
    task_ids: frozenset[str] = frozenset()

    async def open(self, key: str) -> Json:
        self.workspace_id = key
        self.follow(workspace_topic(key), lambda: self.push("workspace.changed", {"workspace_id": key}))
        self.follow(roster_topic(key), self.push_deleted_tasks)
        async with self.opening:
            self.task_ids = await ahead_of_writes(self.read_task_ids)
        return {"workspace_id": key}

    async def push_deleted_tasks(self) -> None:
        before, self.task_ids = self.task_ids, await ahead_of_writes(self.read_task_ids)
        for task_id in before - self.task_ids:
            await self.push("task.deleted", {"workspace_id": self.workspace_id, "task_id": task_id})

    def read_task_ids(self) -> frozenset[str]:
        if not Workspace.objects.visible_to(self.user).filter(pk=self.workspace_id).exists():
            raise NotFound
        return frozenset(Task.objects.filter(workspace=self.workspace_id).values_list("pk", flat=True))

    async def push_removal(self) -> None:
        await self.push("workspace.deleted", {"workspace_id": self.workspace_id})
