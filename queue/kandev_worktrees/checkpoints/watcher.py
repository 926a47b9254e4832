"""Takes snapshots of a task's files between its turns. Only `look` has to finish before the next turn is sent."""

import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from django.db.models import Exists, OuterRef

from kandev.core.rounds import failing_alone
from kandev_git.commands import Git
from kandev_git.snapshots import Index, Snapshot, read_index, snapshot_of
from kandev_queue.models import Turn
from kandev_sessions.identity import SessionIdentity
from kandev_tasks.models import Task
from kandev_worktrees.changes import changes_in
from kandev_worktrees.checkpoints.records import close_checkpoints, open_checkpoint, still_open
from kandev_worktrees.diff_status import (
    diff_status_of,
    has_entry_state,
    refresh_diff_status,
    save_diff_status,
    save_entry_state,
)
from kandev_worktrees.folders import git_in, is_repository
from kandev_worktrees.lookups import find_worktree
from kandev_worktrees.models import Checkpoint, Worktree
from kandev_worktrees.saved_files.details import Details, save_details
from kandev_worktrees.saved_files.store import save, save_with


@dataclass
class Look:
    files: Snapshot
    # None unless it is to be a checkpoint.
    details: dict[str, Details] | None
    stack: ExitStack
    taken_at: float = field(default_factory=time.monotonic)


class Watcher:
    """Takes one session's snapshots, in a git folder. Its methods block, and are called one at a time."""

    def __init__(self, identity: SessionIdentity, worktree: Worktree | None, git: Git) -> None:
        self.identity, self.worktree, self.git = identity, worktree, git
        self.saves = False
        self.own_index = git.own_folder() / "index"
        # A copy of that index, which is reused until the agent changes the real one.
        self.copy, self.stack = git, ExitStack()
        self.copy_of: tuple[int, ...] | None = None
        self.index: Index | None = None
        self.is_warm = False

    @classmethod
    def of(cls, identity: SessionIdentity) -> "Watcher | None":
        worktree = find_worktree(identity.task_id)
        if worktree and worktree.was_created:
            return cls(identity, worktree, git_in(worktree))
        if worktree and worktree.task and is_repository(worktree.task.workspace):
            return cls(identity, None, Git(worktree.task.workspace.path, executor=worktree.executor))
        return None

    def look_if_needed(self) -> Look | None:
        """Take a snapshot before a turn, if a checkpoint or the step needs one."""
        task = self._read_task()
        return self.look() if task and (self.saves or not has_entry_state(task)) else None

    def copy_index(self) -> None:
        """Copy the index, which is the part of a snapshot that can be done early."""
        signature = _signature(self.own_index)
        if signature != self.copy_of:
            self.stack.close()
            self.copy = self.stack.enter_context(self.git.on_spare_index())
            self.index, self.copy_of, self.is_warm = read_index(self.copy), signature, False

    def look(self) -> Look:
        self.copy_index()
        with ExitStack() as stack:
            files = stack.enter_context(snapshot_of(self.copy, keep=self.saves, index=self.index, plain=self.git))
            details = save_details(self.worktree, files) if self.saves and self.worktree else None
            return Look(files, details, stack.pop_all())

    def record(self, look: Look, ended: int | None = None, began: int | None = None) -> None:
        """Save the snapshot. `ended` and `began` are the generations of the turns before and after it, if any."""
        task_id = self.identity.task_id
        with look.stack:
            if look.details and self.worktree:
                saved, earlier = save_with(self.worktree, look.files, look.details), still_open(task_id)
                if began:
                    open_checkpoint(self.identity, began, saved)
                    earlier = earlier.exclude(session=self.identity.session_id, turn_generation=began)
                else:
                    # Another session's turn may have begun since.
                    earlier = earlier.filter(session=self.identity.session_id, turn_generation=ended)
                close_checkpoints(earlier, self.git, saved)
            if not began:
                save_diff_status(task_id, changes_in(self.worktree, look.files))
            elif task := self._read_task():
                save_entry_state(task, look.files.state)
        self._warm_up()

    def close(self) -> None:
        self.stack.close()

    def _read_task(self) -> Task | None:
        task = Task.objects.select_related("workspace").filter(pk=self.identity.task_id).first()
        self.saves = bool(self.worktree and task and task.workspace.use_checkpoints)
        return task

    def _warm_up(self) -> None:
        """Rewrite the index's copy, since git rereads each file that was changed in the second of the last write."""
        if not self.is_warm and self.copy_of and time.time_ns() // 10**9 > self.copy_of[-1] // 10**9:
            self.copy.attempt("update-index", "-q", "--refresh", "--force-write-index")
            self.is_warm = True


def _signature(index: Path) -> tuple[int, ...]:
    try:
        stat = index.lstat()
    except FileNotFoundError:
        return ()
    return stat.st_ino, stat.st_size, stat.st_ctime_ns, stat.st_mtime_ns


def notes_for_agent(task_id: str) -> dict[int, str]:
    """Return what was undone or discarded since an agent was last told, by checkpoint."""
    return dict(Checkpoint.objects.filter(task=task_id).exclude(note="").order_by("pk").values_list("pk", "note"))


def mark_told(checkpoint_ids: list[int]) -> None:
    Checkpoint.objects.filter(pk__in=checkpoint_ids).update(note="")


def close_interrupted_checkpoints() -> None:
    """Close the checkpoints of turns whose runner was killed. The sweep calls this."""
    left_open = Checkpoint.objects.filter(task=OuterRef("task"), kind=Checkpoint.Kind.TURN, after="")
    is_busy = Exists(Turn.objects.filter(task=OuterRef("task"), closed_at=None))
    for worktree in list(Worktree.objects.filter(Exists(left_open), ~is_busy, task__files_locked_for="")):
        task_id = worktree.task_id or ""
        # Only those of turns that had ended before the snapshot.
        cut_off = list(still_open(task_id).filter(~is_busy).values_list("pk", flat=True))
        with failing_alone("checkpoint"):
            if cut_off and worktree.task and worktree.is_on_disk:
                git, status = git_in(worktree), diff_status_of(worktree.task)
                with snapshot_of(git, keep=True) as files:
                    close_checkpoints(still_open(task_id).filter(pk__in=cut_off), git, save(worktree, files))
                    refresh_diff_status(status, changes_in(worktree, files))
