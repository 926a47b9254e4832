"""The one place that locks task and session rows."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from django.db import transaction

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
        # A delete needs the stronger lock, which also holds back new child rows.
        task_rows = Task.objects.filter(pk__in=task_ids).order_by("pk").select_for_update(no_key=not deleting)
        locks = Locks({task.pk: task for task in task_rows}, {})
        session_rows = Session.objects.filter(task__in=task_ids).order_by("pk").select_for_update(no_key=not deleting)
        locks.sessions.update((session.pk, session) for session in session_rows)
        for identity in identities:
            session = locks.sessions.get(identity.session_id)
            if session is None or session.identity != identity:
                raise SessionNotFound
        yield locks
