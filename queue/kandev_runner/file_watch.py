"""A worker's snapshots of the task's files, for checkpoints and test results. A failure here never stops a turn."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from django.db import DatabaseError
from django.db.models import Exists, QuerySet

from kandev.core.database import in_thread
from kandev.core.errors import Conflict
from kandev.core.prepared import Prepared
from kandev_git.file_names import first_few
from kandev_git.sentences import REWRITES_REVERTED, TESTED_WITH_ORIGINALS, TESTED_WITHOUT
from kandev_queue.models import Entry, Turn
from kandev_queue.session_queue import Queue
from kandev_runner import sentences
from kandev_runner.leases import Claim, LeaseLost
from kandev_runner.models import Lease
from kandev_runner.writer import Writer
from kandev_sessions.identity import SessionNotFound
from kandev_worktrees.checkpoints.watcher import Look, Watcher, mark_told, notes_for_agent
from kandev_worktrees.models import DiffStatus

T = TypeVar("T")

PATIENCE_SECONDS = 20
RETRIES = 2
# For this long, the snapshot after one turn also serves as the one before the next.
FRESH_SECONDS = 1


class FileWatch:
    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self.watcher: Watcher | None = None
        # The snapshot that has yet to be recorded, and the generation of the turn that ended before it.
        self.look: Look | None = None
        self.ended: int | None = None
        self.recording: asyncio.Task[None] | None = None
        self.notes: dict[int, str] = {}
        self.told: list[int] = []
        self.is_failing = False

    async def start(self) -> None:
        """Start watching the task's folder, once that is ready."""
        await self.record_pending()
        self.close()
        self.watcher = await self._try(Watcher.of, self.writer.claim.identity)
        if self.watcher:
            # Copy git's index while the agent starts.
            self.recording = asyncio.create_task(self._try(self.watcher.copy_index))

    def close(self) -> None:
        """Stop watching. The sweep closes a checkpoint that this leaves open."""
        if self.recording:
            self.recording.cancel()
        if self.look:
            self.look.stack.close()
        if self.watcher:
            self.watcher.close()
        self.watcher = self.look = self.recording = None

    async def before_turn(self, *, can_be_told: bool) -> str:
        """Snapshot the files, and return any notes about an undo that the agent must get before its prompt."""
        if self.watcher and not (self.look and self.ended and time.monotonic() - self.look.taken_at < FRESH_SECONDS):
            await self.record_pending()
            self.notes = await self.writer.read(_read_notes)
            self.look = await self._try(self.watcher.look_if_needed) if self.watcher else None
        self.told = list(self.notes) if can_be_told else []
        return "\n\n".join(f"[{self.notes[key]}]" for key in self.told)

    def turn_sent(self, generation: int) -> None:
        """Record the snapshot in the background, while the agent works."""
        look, ended, self.look, self.ended = self.look, self.ended, None, None
        if self.watcher and look:
            self.recording = asyncio.create_task(self._try(self.watcher.record, look, ended, generation))

    async def after_turn(self, generation: int, outcome: Turn.Outcome) -> None:
        await self.record_pending()
        # An agent may forget a turn that failed.
        if self.told and outcome == Turn.Outcome.COMPLETED:
            await self.writer.do(lambda queue: mark_told(self.told))
            self.notes = {}
        if not (watcher := self.watcher):
            return
        asking = asyncio.create_task(self.writer.read(_has_more_to_do))
        early = await self._try(_look_patiently, watcher) if watcher.saves else None
        goes_on = await asking and outcome == Turn.Outcome.COMPLETED
        if watcher.saves or not goes_on:
            self.look, self.ended = early if watcher.saves else await self._try(_look_patiently, watcher), generation
        if watcher.reverted:
            await self.writer.do(Queue.record_notice, REWRITES_REVERTED % first_few(watcher.reverted))
        if outcome == Turn.Outcome.FAILED and watcher.set_aside:
            await self.writer.do(Queue.record_notice, TESTED_WITHOUT % first_few(watcher.set_aside))
        if outcome == Turn.Outcome.FAILED and watcher.swapped:
            await self.writer.do(Queue.record_notice, TESTED_WITH_ORIGINALS % first_few(watcher.swapped))
        if not goes_on:
            await self.record_pending()

    async def record_pending(self) -> None:
        """Record the pending snapshot now, since no turn follows at once."""
        if self.recording:
            await asyncio.shield(self.recording)
        look, ended, self.look, self.ended, self.recording = self.look, self.ended, None, None, None
        if self.watcher and look and ended:
            await self._try(self.watcher.record, look, ended)
        elif look:
            look.stack.close()

    async def _try(self, work: Callable[..., T], *arguments: Any) -> T | None:
        try:
            result = await asyncio.wait_for(in_thread(work, *arguments), PATIENCE_SECONDS)
        except TimeoutError:
            # Its thread is still running, and each further snapshot would delay a turn as long.
            self.watcher, cause = None, str(sentences.CHECKPOINT_TIMED_OUT)
        except (Conflict, OSError, DatabaseError) as error:
            cause = str(error)
        except SessionNotFound:
            return None
        else:
            self.is_failing = False
            return result
        # The worker's own next write raises the same error.
        with suppress(LeaseLost, SessionNotFound):
            await self.writer.do(_record_failure, "" if self.is_failing else cause)
        self.is_failing = True
        return None


def _look_patiently(watcher: Watcher) -> Look:
    """Take a snapshot. One can fail by chance, as when a file goes while git reads it, and a test's result needs it."""
    for _try in range(RETRIES):
        with suppress(Conflict, OSError):
            return watcher.look()
    return watcher.look()


def _read_notes(claim: Claim) -> dict[int, str]:
    # The look that follows may move files, which only the lease's holder may do.
    if _outlook.first(claim.identity.session_id, claim.token) is None:
        raise LeaseLost
    return notes_for_agent(claim.identity.task_id)


def _has_more_to_do(claim: Claim) -> bool:
    """Say whether the next turn can record this one's files. Not in a test step, whose result is tied to them."""
    row = _outlook.first(claim.identity.session_id, claim.token)
    if row is None:
        raise LeaseLost
    auto_run, has_waiting, is_test = row
    return bool(auto_run and has_waiting and not is_test)


@Prepared
def _outlook(session_id: str, token: str) -> QuerySet[Lease, Any]:
    waiting = Exists(Entry.objects.filter(session=session_id, state=Entry.State.WAITING))
    lease = Lease.objects.filter(session=session_id, token=token)
    return lease.values_list("session__queue_state__auto_run", waiting, "session__task__step__is_test")


def _record_failure(queue: Queue, cause: str) -> None:
    # The files are unknown now, so no test counts for them.
    DiffStatus.objects.filter(task=queue.task).update(state="")
    if cause:
        queue.record_notice(sentences.NO_CHECKPOINT % cause)
