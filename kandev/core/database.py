"""Database work from the event loop."""

import asyncio
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import ParamSpec, TypeVar

from django.conf import settings
from django.db import connection
from django.db.transaction import TransactionManagementError

P = ParamSpec("P")
T = TypeVar("T")

LONGEST_REST_SECONDS = 0.5
REST_PER_WRITE_SECONDS = 0.025

# SQLite has one writer at a time, and queueing here is cheaper than its busy-wait.
executor = ThreadPoolExecutor(1 if connection.vendor == "sqlite" else 8, thread_name_prefix="database")
# For work that must not queue behind writes, which wait for minutes if another program holds the write lock.
side_executor = ThreadPoolExecutor(2, thread_name_prefix="side") if connection.vendor == "sqlite" else executor
# Every agent may be waiting for a checkout at once. In asyncio's small pool, that would hold up Stop.
slow_executor = ThreadPoolExecutor(settings.MAX_AGENTS + 8, thread_name_prefix="slow")
_writes_in_line: set[object] = set()


async def in_database(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Run one whole transaction on a database thread. Nothing slow belongs here: sockets and the runner share them."""
    with pending_write():
        return await _run(executor, partial(function, *args, **kwargs))


@contextmanager
def pending_write() -> Iterator[None]:
    """Count a pending write, so that background work backs off for it."""
    _writes_in_line.add(write := object())
    try:
        yield
    finally:
        _writes_in_line.remove(write)


async def ahead_of_writes(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Run a read, or a write under `lock_timeout`, on a thread that does not queue behind writes."""
    return await _run(side_executor, partial(function, *args, **kwargs))


async def _run(threads: ThreadPoolExecutor, function: Callable[[], T]) -> T:
    def call() -> T:
        try:
            return function()
        finally:
            # These threads last, so each keeps its SQLite connection. PostgreSQL's goes back to the pool.
            if connection.vendor != "sqlite":
                connection.close_if_unusable_or_obsolete()

    return await asyncio.get_running_loop().run_in_executor(threads, call)


async def in_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Run slow work that may use the database, away from the database threads."""

    def call() -> T:
        try:
            return function(*args, **kwargs)
        finally:
            _return_to_pool()

    return await asyncio.get_running_loop().run_in_executor(slow_executor, call)


async def give_way(began: float, at_least: float = 0) -> None:
    """Sleep after background work that began at this monotonic time: longer if it was slow or writes are pending."""
    busy = 8 * (time.monotonic() - began) + REST_PER_WRITE_SECONDS * len(_writes_in_line)
    await asyncio.sleep(min(at_least + busy, LONGEST_REST_SECONDS))


def release_connection() -> None:
    """Give a pooled connection back before slow outside work. Django would keep it until the request ends."""
    if connection.in_atomic_block:
        # Closing would silently roll the transaction back.
        raise TransactionManagementError("Slow work, such as git, must not run inside a transaction.")
    _return_to_pool()


def _return_to_pool() -> None:
    # An open SQLite connection holds nothing up, and a new one has to read the whole schema.
    if connection.vendor != "sqlite":
        connection.close()


@contextmanager
def consistent_read() -> Iterator[None]:
    """Read from one consistent snapshot, without locks. On SQLite, `atomic` would take the write lock."""
    if connection.in_atomic_block:
        yield
        return
    with connection.cursor() as cursor:
        sqlite = connection.vendor == "sqlite"
        cursor.execute("BEGIN DEFERRED" if sqlite else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        try:
            yield
        finally:
            connection.commit()


@contextmanager
def lock_timeout(seconds: float) -> Iterator[None]:
    """Limit how long SQLite waits for the write lock."""
    if connection.vendor != "sqlite":
        yield
        return

    def timeout(setting: str = "") -> int:
        with connection.cursor() as cursor:
            return int(cursor.execute(f"PRAGMA busy_timeout {setting}").fetchone()[0])

    before = timeout()
    timeout(f"= {min(before, round(seconds * 1000))}")
    try:
        yield
    finally:
        timeout(f"= {before}")
