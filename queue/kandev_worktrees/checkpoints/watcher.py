"""Takes snapshots of a task's files between its turns. Only `look` has to finish before the next turn is sent."""

import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from django.db.models import Exists, F, OuterRef, Q

from kandev.core.rounds import failing_alone
from kandev_git.byproducts import Byproducts, running_in
from kandev_git.checkpoints.detail_store import DetailStore
from kandev_git.checkpoints.details import Details, save_details
from kandev_git.checkpoints.store import Saved, save_with
from kandev_git.commands import Git
from kandev_git.file_names import display_name
from kandev_git.folder_names import key_of, task_folder_in
from kandev_git.rewrites import revert_repeated_rewrites, trees_of
from kandev_git.snapshots import Index, Snapshot, read_index, snapshot_of
from kandev_git.trusted import TrustedGit
from kandev_queue.models import Entry, Turn
from kandev_queue.prompts import WORKFLOW
from kandev_sessions.identity import SessionIdentity
from kandev_tasks.models import Task
from kandev_worktrees.changes import Changes, all_changes_in, changes_in
from kandev_worktrees.checkpoints.records import close_checkpoints, open_checkpoint, save_all, still_open
from kandev_worktrees.diff_status import (
    diff_status_of,
    has_entry_state,
    refresh_diff_status,
    save_diff_status,
    save_entry_state,
)
from kandev_worktrees.folders import is_repository
from kandev_worktrees.ignored_files import begin_test, end_command, record_byproducts
from kandev_worktrees.lookups import worktrees_of
from kandev_worktrees.models import Checkpoint, DiffStatus, Worktree
from kandev_worktrees.task_files import all_files_of, byproducts_of, reader_of
from kandev_worktrees.top_files import (
    begin_test_at_top,
    byproducts_at_top,
    differing_at_top,
    end_command_at_top,
    swapped_at_top,
)

MOST_TOLD = 30
RAN_WITHOUT = (
    "The tests ran without the new files that git ignores, or that appeared during an earlier test, since no merge "
    "would take them. If the tests need one of these, stop git from ignoring it, and touch it:"
)
RAN_WITH_ORIGINALS = (
    "No merge takes a change to a file outside the repositories, so the tests ran with the workspace's own files "
    "there. If they need a change to one of these, make it inside a repository, or ask the user to make it:"
)


@dataclass
class Look:
    # For each repository its files, and their details if it is to be a checkpoint.
    parts: list[tuple[Worktree | None, Snapshot, dict[str, Details] | None]]
    stack: ExitStack
    taken_at: float = field(default_factory=time.monotonic)

    def changes(self) -> Changes:
        return Changes([changes_in(worktree, files) for worktree, files, _details in self.parts])

    def save(self) -> Saved | None:
        own = ((worktree, files, details) for worktree, files, details in self.parts if worktree and details)
        saved = {worktree.prefix: save_with(worktree.path, files, details) for worktree, files, details in own}
        return Saved.joined(saved) if saved else None


class Watched:
    """One repository of the task's folder."""

    def __init__(self, worktree: Worktree | None, git: Git) -> None:
        self.worktree, self.git = worktree, git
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
        # The trees from before that test.
        self.tested: dict[str, str] = {}
        self.set_aside: list[str] = []
        self.reverted: list[str] = []

    def reset(self) -> None:
        self.test, self.ignored_before = None, None
        if self.worktree and self.worktree.stage == Worktree.Stage.READY:
            # What this turn makes must not count for a test that was cut off, or that runs beside it.
            end_command(self.worktree, byproducts_of(self.worktree))

    def copy_index(self) -> None:
        if self.own_index and (signature := _signature(self.own_index)) != self.copy_of:
            self.stack.close()
            self.copy = self.stack.enter_context(self.git.on_spare_index())
            self.index, self.copy_of, self.is_warm = read_index(self.copy), signature, False

    def look(
        self, stack: ExitStack, *, keep: bool, saves: bool
    ) -> tuple[Worktree | None, Snapshot, dict[str, Details] | None]:
        self.copy_index()
        test, worktree = self.test, self.worktree
        if test:
            test.put_back()
        left, base = (byproducts_of(worktree), worktree.base_branch) if worktree else (None, "")
        take = partial(snapshot_of, self.copy, keep=keep, index=self.index, plain=self.git, byproducts=left, base=base)
        files, self.reverted = stack.enter_context(take()), []
        if worktree and test and left and left.run == test.run:
            if reverted := revert_repeated_rewrites(left, self.tested, files):
                files = stack.enter_context(take())
                self.reverted = [display_name(worktree.prefix + name) for name in reverted]
            record_byproducts(worktree, left, files, files.every_ignored())
        elif left and self.ignored_before is not None:
            # As what a build step leaves for the test.
            left.spare({*files.every_ignored()} - self.ignored_before)
        self.set_aside = (
            [display_name(worktree.prefix + name) for name in left.aside] if worktree and test and left else []
        )
        details = save_details(worktree.path, files) if saves and worktree else None
        self.test, self.ignored_before = None, None
        return worktree, files, details

    def warm_up(self) -> None:
        """Rewrite the index's copy, since git rereads each file that was changed in the second of the last write."""
        if not self.is_warm and self.copy_of and time.time_ns() // 10**9 > self.copy_of[-1] // 10**9:
            self.copy.attempt("update-index", "-q", "--refresh", "--force-write-index")
            self.is_warm = True


class Watcher:
    """Takes one session's snapshots, in a git folder. Its methods block, and are called one at a time."""

    def __init__(self, identity: SessionIdentity, parts: list[Watched]) -> None:
        self.identity, self.parts = identity, parts
        self.readers = {part.worktree: part.git for part in parts if part.worktree}
        self.saves = False
        # For the top of a folder with several repositories, what `Watched` has for each of those.
        self.top_test: Byproducts | None = None
        self.top_before: set[str] | None = None
        self.swapped: list[str] = []

    @classmethod
    def of(cls, identity: SessionIdentity) -> "Watcher | None":
        worktrees = list(worktrees_of(identity.task_id))
        if worktrees and all(each.was_created for each in worktrees):
            return cls(identity, [Watched(each, reader_of(each)) for each in worktrees])
        if worktrees and (task := worktrees[0].task) and is_repository(task.workspace):
            return cls(identity, [Watched(None, Git(task.workspace.path, executor=worktrees[0].executor))])
        return None

    @property
    def set_aside(self) -> list[str]:
        return [name for part in self.parts for name in part.set_aside]

    @property
    def reverted(self) -> list[str]:
        return [name for part in self.parts for name in part.reverted]

    def look_if_needed(self) -> Look | None:
        """Take a snapshot before a turn, if a checkpoint or the step needs one."""
        task = self._read_task()
        for part in self.parts:
            part.reset()
        first, self.top_test, self.top_before = self.parts[0].worktree, None, None
        if first and first.stage == Worktree.Stage.READY:
            end_command_at_top(first, byproducts_at_top(first))
        if not (task and self.readers and self._runs_steps_script(task)):
            return self.look() if task and (self.saves or not has_entry_state(task)) else None
        look = self.look(keep=task.step.is_test)
        others = Turn.objects.open_for(task).exclude(session=self.identity.session_id)
        is_alone = task.step.is_test and not others.exists()
        for part, (worktree, files, _details) in zip(self.parts, look.parts, strict=True):
            if not task.step.is_test:
                part.ignored_before = {*files.every_ignored()}
            elif worktree and is_alone:
                part.tested, part.test = trees_of(files), begin_test(worktree, files)
        if first and not task.step.is_test:
            self.top_before = {*differing_at_top(first)}
        elif first and is_alone:
            self.top_test = begin_test_at_top(first)
        return look

    def copy_index(self) -> None:
        """Copy the indexes, which is the part of a snapshot that can be done early."""
        for part in self.parts:
            part.copy_index()
            if isinstance(part.git, TrustedGit):
                # This brings Kandev's own index to the commit that is checked out.
                with part.git.on_spare_index():
                    pass

    def look(self, *, keep: bool = False) -> Look:
        """Take a snapshot. With `keep` its trees stay in git, even if it is to be no checkpoint."""
        if first := self.parts[0].worktree:
            self._end_script_at_top(first)
        with ExitStack() as stack:
            parts = [part.look(stack, keep=keep or self.saves, saves=self.saves) for part in self.parts]
            return Look(parts, stack.pop_all())

    def record(self, look: Look, ended: int | None = None, began: int | None = None) -> None:
        """Save the snapshot. `ended` and `began` are the generations of the turns before and after it, if any."""
        task_id, is_test = self.identity.task_id, any(part.test for part in self.parts)
        with look.stack:
            if saved := look.save():
                earlier = still_open(task_id)
                if began:
                    open_checkpoint(self.identity, began, saved)
                    earlier = earlier.exclude(session=self.identity.session_id, turn_generation=began)
                else:
                    # Another session's turn may have begun since.
                    earlier = earlier.filter(session=self.identity.session_id, turn_generation=ended)
                close_checkpoints(earlier, self.readers, saved)
            if not began:
                save_diff_status(task_id, look.changes())
            elif (task := self._read_task()) and (is_test or not has_entry_state(task)):
                save_entry_state(task, look.changes().state)
        for part in self.parts:
            part.warm_up()

    def close(self) -> None:
        for part in self.parts:
            part.stack.close()

    def _end_script_at_top(self, first: Worktree) -> None:
        end_command_at_top(first, self.top_test)
        if self.top_before is not None and (left := byproducts_at_top(first)):
            left.spare({*differing_at_top(first)} - self.top_before)
        self.swapped, self.top_test, self.top_before = swapped_at_top(self.top_test), None, None

    def _read_task(self) -> Task | None:
        task = Task.objects.select_related("workspace", "step", "diff_status").filter(pk=self.identity.task_id).first()
        self.saves = bool(self.readers and task and task.workspace.use_checkpoints)
        return task

    def _runs_steps_script(self, task: Task) -> bool:
        """Tell whether the next turn is the step's own script, and not an agent's or a command that a person typed."""
        reserved = Entry.objects.filter(session=self.identity.session_id, state=Entry.State.RESERVED)
        own = reserved.filter(Q(queued_by=WORKFLOW.name) | Q(content=task.step.prompt)).select_related("session")
        return bool(task.step.prompt.strip()) and any(entry.session.abilities.gives_verdicts for entry in own)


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
    worktrees = Worktree.objects.filter(task__in=failed).exclude(path="")
    lacked = {
        RAN_WITHOUT: [
            display_name(each.prefix + name) for each in worktrees for name in byproducts_of(each).aside if name
        ],
        RAN_WITH_ORIGINALS: [name for each in worktrees for name in swapped_at_top(byproducts_at_top(each))],
    }
    if told := [f"{why} {', '.join(names[:MOST_TOLD])}" for why, names in lacked.items() if names]:
        notes[0] = "\n".join(told)
    return notes


def mark_told(checkpoint_ids: list[int]) -> None:
    Checkpoint.objects.filter(pk__in=checkpoint_ids).update(note="")


def close_interrupted_checkpoints() -> None:
    """Close the checkpoints of turns whose runner was killed. The sweep calls this."""
    _end_interrupted_tests()
    is_busy = Exists(Turn.objects.open_for(OuterRef("task")))
    left_open = Checkpoint.objects.filter(~is_busy, kind=Checkpoint.Kind.TURN, after="")
    for task in list(Task.objects.filter(pk__in=left_open.values("task"), files_locked_for="")):
        # Only those of turns that had ended before the snapshot.
        cut_off, worktrees = list(left_open.filter(task=task).values_list("pk", flat=True)), list(worktrees_of(task.pk))
        with failing_alone("checkpoint"):
            if cut_off and worktrees and all(each.is_on_disk for each in worktrees):
                readers, status = {each: reader_of(each) for each in worktrees}, diff_status_of(task)
                with all_files_of(worktrees, keep=True, readers=readers) as files:
                    close_checkpoints(still_open(task.pk).filter(pk__in=cut_off), readers, save_all(files))
                    refresh_diff_status(status, all_changes_in(files))


def _end_interrupted_tests() -> None:
    for folder in list(running_in(DetailStore.root())):
        ready = Worktree.objects.filter(path__contains=f"/{task_folder_in(folder.name)}", stage=Worktree.Stage.READY)
        for worktree in (each for each in ready if folder.name in (key_of(each.path), key_of(each.top))):
            with failing_alone("checkpoint"):
                # Read first, so that a test which begins after the look at the turns is left alone.
                left, at_top = byproducts_of(worktree), byproducts_at_top(worktree)
                if worktree.is_on_disk and not Turn.objects.open_for(worktree.task_id).exists():
                    end_command_at_top(worktree, at_top)
                    end_command(worktree, left)
