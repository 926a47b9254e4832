"""A worker's way to the database: every call checks the lease, and first saves the agent's buffered output."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from django.db import Error, InterfaceError, OperationalError

from kandev.core.database import ahead_of_writes, give_way, in_database
from kandev_queue.controls import stop
from kandev_queue.session_queue import Queue
from kandev_runner.leases import Claim, leased_queue
from kandev_runner.permissions import update_permission_state
from kandev_runner.recorder import Recorder
from kandev_sessions.models import Message

logger = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")

BATCH_SECONDS = 0.15
# A growing message is rewritten whole, so batches come less often as it grows.
CHARACTERS_PER_SECOND = 200_000
RETRY_SECONDS = 1
# PostgreSQL ended a transaction in which this process had frozen.
IDLE_TOO_LONG = "25P03"


class Writer:
    def __init__(self, claim: Claim) -> None:
        self.claim = claim
        self.changed = asyncio.Event()
        self.recorder = Recorder(self.changed.set)
        self.in_use = asyncio.Lock()
        self.retries = True
        self.last_batch_size = 0
        self.stop_pending = False

    def queue_stop(self) -> None:
        """Have the next write record a Stop first, so that no prompt is sent after it."""
        self.stop_pending = True
        self.changed.set()

    async def do(self, work: Callable[Concatenate[Queue, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call `work` with the leased queue, in one transaction. Retry while the database is unavailable."""
        task = asyncio.create_task(self._do(lambda queue: work(queue, *args, **kwargs)))
        # If the caller is cancelled, the worker's last call meets the same error, so this one need not be logged.
        task.add_done_callback(lambda task: task.cancelled() or task.exception())
        # A transaction cannot be cancelled, so its bookkeeping must not be either.
        return await asyncio.shield(task)

    async def _do(self, work: Callable[[Queue], T]) -> T:
        async with self.in_use:
            drafts = self.recorder.drain()
            self.changed.clear()
            while True:
                messages = [draft.as_message() for draft in drafts]
                stopping = self.stop_pending
                try:
                    result = await in_database(self._transact, messages, work, stopping)
                    break
                except Error as error:
                    await self._wait_out(error)
            self.stop_pending &= not stopping
            for draft, message in zip(drafts, messages, strict=True):
                draft.saved = message
            self.last_batch_size = sum(len(message.text) for message in messages)
            return result

    async def read(self, work: Callable[[Claim], T]) -> T:
        """Call `work`, which only reads, with no lock. Retry while the database is unavailable."""
        while True:
            try:
                return await ahead_of_writes(work, self.claim)
            except Error as error:
                await self._wait_out(error)

    async def _wait_out(self, error: Error) -> None:
        # The agent works on through a database restart or a full disk, and its output waits here.
        if not (self.retries and _is_transient(error)):
            raise error
        context = {"session_id": self.claim.identity.session_id, "operation": "run"}
        logger.error("Will retry", exc_info=error, extra=context)
        await asyncio.sleep(RETRY_SECONDS)

    def _transact(self, messages: list[Message], work: Callable[[Queue], T], stopping: bool) -> T:
        if stopping:
            stop(self.claim.identity)
        with leased_queue(self.claim) as queue:
            if messages:
                queue.record(*messages)
            if any(message.kind == Message.Kind.PERMISSION and message.status == "pending" for message in messages):
                update_permission_state(queue)
            return work(queue)

    async def flush(self) -> None:
        await self.do(lambda queue: None)

    async def keep_writing(self) -> None:
        while True:
            await self.changed.wait()
            await asyncio.sleep(BATCH_SECONDS + self.last_batch_size / CHARACTERS_PER_SECOND)
            if self.changed.is_set():
                began = time.monotonic()
                await self.flush()
                await give_way(began)


def _is_transient(error: Error) -> bool:
    lost = isinstance(error, OperationalError | InterfaceError)
    return lost or getattr(error.__cause__, "sqlstate", None) == IDLE_TOO_LONG
