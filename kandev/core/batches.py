"""Writes that wait for SQLite's one thread at the same time share a commit, a third of a small write's cost."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, ParamSpec, TypeVar

from django.db import DatabaseError, connection, transaction

from kandev.core import database
from kandev.core.database import in_database, pending_write

P = ParamSpec("P")
T = TypeVar("T")

# So that the write lock is soon free for others.
MAX_CALLS = 16


class _Batch:
    def __init__(self, first: Callable[[], Any]) -> None:
        self.calls = [first]
        self.guard, self.has_begun = threading.Lock(), False
        self.outcomes = asyncio.get_running_loop().run_in_executor(database.executor, self._run)

    def join(self, call: Callable[[], Any]) -> int | None:
        """Add a call to the batch and return its index, or None if the batch has begun or is full."""
        with self.guard:
            if self.has_begun or len(self.calls) == MAX_CALLS:
                return None
            self.calls.append(call)
            return len(self.calls) - 1

    def _run(self) -> list[Future[Any]]:
        with self.guard:
            self.has_begun = True
        calls, self.calls = self.calls, []
        # If the shared transaction fails, nothing of it is stored, and each call is retried alone.
        return (_commit_together(calls) if len(calls) > 1 else []) or [_attempt(call) for call in calls]


_latest: _Batch | None = None


async def in_batch(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Run a write in a shared commit. It must write only inside `atomic`, and be safe to retry after a rollback."""
    global _latest
    if connection.vendor != "sqlite":
        return await in_database(function, *args, **kwargs)
    call = partial(function, *args, **kwargs)
    if _latest is None or (place := _latest.join(call)) is None:
        _latest, place = _Batch(call), 0
    with pending_write():
        # Cancelling one caller must not cancel the others.
        result: T = (await asyncio.shield(_latest.outcomes))[place].result()
    return result


def _commit_together(calls: list[Callable[[], Any]]) -> list[Future[Any]]:
    """Run the calls in one transaction. Return their outcomes if it commits, or else an empty list."""
    committed: list[Future[Any]] = []
    with contextlib.suppress(DatabaseError), transaction.atomic():
        transaction.on_commit(lambda: committed.extend(outcomes))
        outcomes = [_attempt(call) for call in calls if not transaction.get_rollback()]
    return committed


def _attempt(call: Callable[[], T]) -> Future[T]:
    outcome: Future[T] = Future()
    try:
        outcome.set_result(call())
    except Exception as error:
        outcome.set_exception(error)
    return outcome
