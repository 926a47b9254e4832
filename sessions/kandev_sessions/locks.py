"""The lock order: a workspace if it is needed (`locked_workspace`), then tasks, then their sessions, each in id order.

Only `access.locked_session` locks a session without its task, and no task is locked after it.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from django.db import connection, transaction

from kandev.core.database import consistent_read
from kandev.core.prepared import Joined, Prepared
from kandev_sessions.identity import SessionIdentity, SessionNotFound
from kandev_sessions.models import Session
from kandev_tasks.models import Task

Purpose = Literal["read", "write", "delete"]


@dataclass(frozen=True)
class Locks:
    """The locked rows, by id. A function that takes one of them may assume that its lock is held."""

    tasks: dict[str, Task]
    sessions: dict[str, Session]

    def sessions_of(self, task_id: str) -> list[Session]:
        return [session for session in self.sessions.values() if session.task_id == task_id]


@contextmanager
def locked(*identities: SessionIdentity, tasks: Iterable[str] = (), deleting: bool = False) -> Iterator[Locks]:
    """Open a transaction, lock these tasks and then all their sessions, each in id order, and check every identity.

    SQLite has no row locks: there the transaction itself holds the database's one write lock.
    """
    with transaction.atomic():
        yield _checked(identities, tasks, "delete" if deleting else "write")


@contextmanager
def viewed(*identities: SessionIdentity) -> Iterator[Locks]:
    """Read and check the same rows as `locked`, from one snapshot and without locking."""
    with consistent_read():
        yield _checked(identities, (), "read")


def _checked(identities: Sequence[SessionIdentity], tasks: Iterable[str], purpose: Purpose) -> Locks:
    task_ids = {*tasks, *(identity.task_id for identity in identities)}
    locks = Locks({}, {})
    if task_ids and (purpose == "read" or not connection.features.has_select_for_update):
        # With no row lock to wait for, no session can come or go between the two reads, so one does for both.
        for task, each in _tasks_with_sessions(*task_ids):
            locks.tasks[task.pk] = task
            locks.sessions.update({each.pk: each} if each else {})
    elif task_ids:
        locks.tasks.update((task.pk, task) for task in _reader(Task, "pk", purpose)(*task_ids))
        locks.sessions.update((session.pk, session) for session in _reader(Session, "task", purpose)(*task_ids))
    for identity in identities:
        session = locks.sessions.get(identity.session_id)
        if session is None or session.identity != identity:
            raise SessionNotFound
    return locks


@cache
def _reader(model: type[Task | Session], task_field: str, purpose: Purpose) -> Prepared[Any]:
    # A delete needs the stronger lock, which also holds back new child rows.
    rows = model.objects.order_by("pk").select_for_update(no_key=purpose == "write")
    return Prepared(lambda *task_ids: rows.filter(**{f"{task_field}__in": task_ids}))


_tasks_with_sessions = Joined(
    lambda *ids: Task.objects.filter(pk__in=ids).order_by("pk", "sessions__pk"), ("", Task), ("sessions", Session)
)
