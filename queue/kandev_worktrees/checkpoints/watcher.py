"""Takes snapshots of a task's files between its turns. Only `look` has to finish before the next turn is sent."""

import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from django.db.models import Exists, F, OuterRef, Q

from kandev.core.rounds import failing_alone
from kandev_git.byproducts import Byproducts, running_in
from kandev_git.checkpoints.detail_store import DetailStore
from kandev_git.checkpoints.details import Details, save_details
from kandev_git.checkpoints.store import save, save_with
from kandev_git.commands import Git
from kandev_git.file_names import display_name
from kandev_git.snapshots import Index, Snapshot, read_index, snapshot_of
from kandev_git.trusted import TrustedGit
from kandev_queue.models import Entry, Turn
from kandev_queue.prompts import WORKFLOW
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
from kandev_worktrees.folders import is_repository
from kandev_worktrees.ignored_files import begin_test, end_command, record_byproducts
from kandev_worktrees.lookups import find_worktree
from kandev_worktrees.models import Checkpoint, DiffStatus, Worktree
from kandev_worktrees.task_files import byproducts_of, files_of, reader_of

MOST_TOLD = 30
RAN_WITHOUT = (
    "The tests ran without the new files that git ignores, or that appeared during an earlier test, since no merge "
    "would take them. If the tests need one of these, stop git from ignoring it, and touch it:"
)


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
        # Kandev's own index is kept warm already.
        self.own_index = None if isinstance(git, TrustedGit) else git.own_folder() / "index"
        # A copy of that index, which is reused until the agent changes the real one.
        self.copy, self.stack = git, ExitStack()
        self.copy_of: tuple[int, ...] | None = None
        self.index: Index | None = None
        self.is_warm = False
        # While a test step's script runs, its record. While another step's does, the ignored files from before it.
        self.test: Byproducts | None = None
        self.ignored_before: set[str] | None = None
        self.set_aside: list[str] = []

    @classmethod
    def of(cls, identity: SessionIdentity) -> "Watcher | None":
        worktree = find_worktree(identity.task_id)
        if worktree and worktree.was_created:
            return cls(identity, worktree, reader_of(worktree))
        if worktree and worktree.task and is_repository(worktree.task.workspace):
            return cls(identity, None, Git(worktree.task.workspace.path, executor=worktree.executor))
        return None

    def look_if_needed(self) -> Look | None:
        """Take a snapshot before a turn, if a checkpoint or the step needs one."""
        task, worktree = self._read_task(), self.worktree
        self.test, self.ignored_before = None, None
        if worktree and worktree.stage == Worktree.Stage.READY:
            # What this turn makes must not count for a test that was cut off, or that runs beside it.
            end_command(worktree, byproducts_of(worktree))
        if not (task and worktree and self._runs_steps_script(task)):
            return self.look() if task and (self.saves or not has_entry_state(task)) else None
        look = self.look()
        if not task.step.is_test:
            self.ignored_before = {*look.files.every_ignored()}
        elif not Turn.objects.filter(task=task, closed_at=None).exclude(session=self.identity.session_id).exists():
            self.test = begin_test(worktree, look.files)
        return look

    def copy_index(self) -> None:
        """Copy the index, which is the part of a snapshot that can be done early."""
        if self.own_index and (signature := _signature(self.own_index)) != self.copy_of:
            self.stack.close()
            self.copy = self.stack.enter_context(self.git.on_spare_index())
            self.index, self.copy_of, self.is_warm = read_index(self.copy), signature, False

    def look(self) -> Look:
        self.copy_index()
        test, worktree = self.test, self.worktree
        if test:
            test.put_back()
        left, base = (byproducts_of(worktree), worktree.base_branch) if worktree else (None, "")
        with ExitStack() as stack:
            files = stack.enter_context(
                snapshot_of(self.copy, keep=self.saves, index=self.index, plain=self.git, byproducts=left, base=base)
            )
            if worktree and test and left and left.run == test.run:
                record_byproducts(worktree, left, files, files.every_ignored())
            elif left and self.ignored_before is not None:
                # As what a build step leaves for the test.
                left.spare({*files.every_ignored()} - self.ignored_before)
            self.set_aside = [display_name(name) for name in left.aside] if test and left else []
            details = save_details(worktree.path, files) if self.saves and worktree else None
            self.test, self.ignored_before = None, None
            return Look(files, details, stack.pop_all())

    def record(self, look: Look, ended: int | None = None, began: int | None = None) -> None:
        """Save the snapshot. `ended` and `began` are the generations of the turns before and after it, if any."""
        task_id = self.identity.task_id
        with look.stack:
            if look.details and self.worktree:
                saved, earlier = save_with(self.worktree.path, look.files, look.details), still_open(task_id)
                if began:
                    open_checkpoint(self.identity, began, saved)
                    earlier = earlier.exclude(session=self.identity.session_id, turn_generation=began)
                else:
                    # Another session's turn may have begun since.
                    earlier = earlier.filter(session=self.identity.session_id, turn_generation=ended)
                close_checkpoints(earlier, self.git, saved)
            if not began:
                save_diff_status(task_id, changes_in(self.worktree, look.files))
            elif (task := self._read_task()) and (self.test or not has_entry_state(task)):
                save_entry_state(task, changes_in(self.worktree, look.files).state)
        self._warm_up()

    def close(self) -> None:
        self.stack.close()

    def _read_task(self) -> Task | None:
        task = Task.objects.select_related("workspace", "step").filter(pk=self.identity.task_id).first()
        self.saves = bool(self.worktree and task and task.workspace.use_checkpoints)
        return task

    def _runs_steps_script(self, task: Task) -> bool:
        """Tell whether the next turn is the step's own script, and not an agent's or a command that a person typed."""
        reserved = Entry.objects.filter(session=self.identity.session_id, state=Entry.State.RESERVED)
        own = reserved.filter(Q(queued_by=WORKFLOW.name) | Q(content=task.step.prompt)).select_related("session")
        return bool(task.step.prompt.strip()) and any(entry.session.abilities.gives_verdicts for entry in own)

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
    """Return what was undone or discarded since an agent was told, by checkpoint, and what a failed test lacked."""
    notes = dict(Checkpoint.objects.filter(task=task_id).exclude(note="").order_by("pk").values_list("pk", "note"))
    failed = DiffStatus.objects.filter(task=task_id, test_passed=False, test_state=F("state")).values("task")
    for worktree in Worktree.objects.filter(task__in=failed).exclude(path=""):
        if names := ", ".join(map(display_name, byproducts_of(worktree).aside[:MOST_TOLD])):
            notes[0] = f"{RAN_WITHOUT} {names}"
    return notes


def mark_told(checkpoint_ids: list[int]) -> None:
    Checkpoint.objects.filter(pk__in=checkpoint_ids).update(note="")


def close_interrupted_checkpoints() -> None:
    """Close the checkpoints of turns whose runner was killed. The sweep calls this."""
    _end_interrupted_tests()
    left_open = Checkpoint.objects.filter(task=OuterRef("task"), kind=Checkpoint.Kind.TURN, after="")
    is_busy = Exists(Turn.objects.filter(task=OuterRef("task"), closed_at=None))
    for worktree in list(Worktree.objects.filter(Exists(left_open), ~is_busy, task__files_locked_for="")):
        task_id = worktree.task_id or ""
        # Only those of turns that had ended before the snapshot.
        cut_off = list(still_open(task_id).filter(~is_busy).values_list("pk", flat=True))
        with failing_alone("checkpoint"):
            if cut_off and worktree.task and worktree.is_on_disk:
                git, status = reader_of(worktree), diff_status_of(worktree.task)
                with files_of(worktree, keep=True, git=git) as files:
                    close_checkpoints(still_open(task_id).filter(pk__in=cut_off), git, save(worktree.path, files))
                    refresh_diff_status(status, changes_in(worktree, files))


def _end_interrupted_tests() -> None:
    for folder in list(running_in(DetailStore.root())):
        for worktree in Worktree.objects.filter(path__endswith=f"/{folder.name}", stage=Worktree.Stage.READY):
            with failing_alone("checkpoint"):
                # Read first, so that a test which begins after the look at the turns is left alone.
                left = byproducts_of(worktree)
                if worktree.is_on_disk and not Turn.objects.filter(task=worktree.task_id, closed_at=None).exists():
                    end_command(worktree, left)
