"""Locks tasks and opens their queues. Before the lock is let go, starts what may start and saves what changed."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from kandev.core.errors import NotFound
from kandev_queue import reads
from kandev_queue.session_queue import Queue
from kandev_sessions.identity import SessionIdentity
from kandev_sessions.locks import Locks, locked
from kandev_sessions.models import Session
from kandev_tasks.models import Task


class Queues:
    """The queues of the locked tasks."""

    def __init__(self, locks: Locks) -> None:
        self.locks = locks
        self.opened: dict[str, Queue] = {}
        # What the queues have read under this lock. Whoever writes such rows clears it.
        self.heads: dict[str, str | None] = {}
        self.surroundings: dict[tuple[str, str], reads.Surroundings] = {}
        self._inputs_as_read = self._status_inputs()

    def __getitem__(self, session_id: str) -> Queue:
        if session_id not in self.opened:
            self.opened[session_id] = Queue(self.locks.sessions[session_id], self)
        return self.opened[session_id]

    def task(self, task_id: str) -> Task:
        if task_id not in self.locks.tasks:
            raise NotFound
        return self.locks.tasks[task_id]

    def of(self, task: Task) -> list[Queue]:
        """List the task's queues, oldest session first."""
        return [self[session.pk] for session in sorted(self.locks.sessions_of(task.pk), key=lambda s: s.started_at)]

    def authors(self, task: Task) -> list[Queue]:
        return [queue for queue in self.of(task) if queue.session.is_author]

    def current(self, task: Task) -> Queue | None:
        return next((queue for queue in self.of(task) if queue.session.is_current), None)

    def active(self, task: Task) -> list[Queue]:
        """List the queues whose prompts start by themselves: the current session's, and each reviewer's."""
        return [queue for queue in self.of(task) if queue.session.is_current or not queue.session.is_author]

    def busy(self, task: Task) -> Queue | None:
        """Return the one queue of this task that has an open turn."""
        return next((queue for queue in self.of(task) if not queue.is_idle), None)

    def forget(self, queue: Queue) -> None:
        """Drop the queue of a session that is being deleted, so that nothing is saved for it."""
        del self.opened[queue.identity.session_id], self.locks.sessions[queue.identity.session_id]

    def start_and_save(self) -> None:
        """Start the next prompt of each task that changed, unless its queue is held, and save the changed queues."""
        moved = {pk for pk, now in self._status_inputs().items() if now != self._inputs_as_read.get(pk)}
        changed = {self[pk] for pk in moved} | {queue for queue in self.opened.values() if queue.changed}
        # A change to one session may let another start a prompt that is marked `aside`.
        for task in {queue.task for queue in changed}:
            siblings = self.of(task)
            if any(queue.start_next() for queue in siblings):
                changed.update(siblings)
            changed.update(queue for queue in siblings if queue.changed)
        for queue in changed:
            queue.save()

    def _status_inputs(self) -> dict[str, tuple[Any, ...]]:
        """Copy what each status depends on: the session's state, its task, and which sessions are current and busy."""
        sessions = self.locks.sessions.values()
        current = {each.task_id: each.pk for each in sessions if each.is_current}
        busy = {each.task_id: each.pk for each in sessions if each.state != Session.State.IDLE}
        return {
            each.pk: (
                each.state,
                current.get(each.task_id),
                busy.get(each.task_id),
                dict(vars(self.locks.tasks[each.task_id or ""])),
            )
            for each in sessions
        }


@contextmanager
def locked_queues(*identities: SessionIdentity, tasks: Iterable[str] = (), deleting: bool = False) -> Iterator[Queues]:
    with locked(*identities, tasks=tasks, deleting=deleting) as locks:
        queues = Queues(locks)
        yield queues
        queues.start_and_save()


@contextmanager
def locked_queue(identity: SessionIdentity) -> Iterator[Queue]:
    with locked_queues(identity) as queues:
        yield queues[identity.session_id]
