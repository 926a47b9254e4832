"""The one place that locks task and session rows."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

from django.db import transaction

from kandev.core.prepared import Prepared
from kandev_sessions.identity import SessionIdentity, SessionNotFound
from kandev_sessions.models import Session
from kandev_tasks.models import Task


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
    task_ids = {*tasks, *(identity.task_id for identity in identities)}
    with transaction.atomic():
        locks = Locks({}, {})
        if task_ids:
            locks.tasks.update((task.pk, task) for task in _locker(Task, "pk", deleting)(*task_ids))
            locks.sessions.update((session.pk, session) for session in _locker(Session, "task", deleting)(*task_ids))
        for identity in identities:
            session = locks.sessions.get(identity.session_id)
            if session is None or session.identity != identity:
                raise SessionNotFound
        yield locks


@cache
def _locker(model: type[Task | Session], task_field: str, deleting: bool) -> Prepared[Any]:
    # A delete needs the stronger lock, which also holds back new child rows.
    rows = model.objects.order_by("pk").select_for_update(no_key=not deleting)
    return Prepared(lambda *task_ids: rows.filter(**{f"{task_field}__in": task_ids}))
