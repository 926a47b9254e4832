"""A task's diff status: its size, its last test, and how it fits its base. It is stored for the board to show."""

import os
from contextlib import suppress
from dataclasses import dataclass

from django.db import OperationalError, transaction
from django.db.models import Exists, OuterRef
from django.utils import timezone

from kandev.core.wakeups import announce
from kandev_git.file_names import display_name
from kandev_queue.events import MERGE_LOOP_TOPIC
from kandev_queue.models import Turn
from kandev_sessions.locks import locked
from kandev_tasks.models import Task
from kandev_tasks.workspaces import workspace_topic
from kandev_worktrees.changes import Changes, RepositoryChanges, changes_of, with_squashed
from kandev_worktrees.models import DiffStatus

MOST_CONFLICTS = 20
MOST_PATHS = 200
NO_OPEN_TURN = ~Exists(Turn.objects.open_for(OuterRef("task")))


@dataclass(frozen=True)
class Measurement:
    """The fields of `DiffStatus` that are read from git."""

    state: str
    file_count: int
    added: int
    removed: int
    base_commit: str
    behind: int
    conflicts: list[str]
    paths: list[str] | None


def measure_diff(changes: Changes) -> Measurement:
    fits = [_fit(part) for part in changes.parts]
    base = " ".join(tip for tip, _behind, _conflicts in fits if tip)
    behind = sum(count for _tip, count, _conflicts in fits)
    conflicts = [name for _tip, _behind, names in fits for name in names][:MOST_CONFLICTS]
    paths = sorted({name for file in changes.every_file for name in (file.name, file.old_name)})
    size = changes.file_count, changes.added, changes.removed
    return Measurement(changes.state, *size, base, behind, conflicts, paths if len(paths) <= MOST_PATHS else None)


def _fit(changes: RepositoryChanges) -> tuple[str, int, list[str]]:
    """Return the base's commit, how many of its commits the task lacks, and the files that would conflict."""
    worktree, files = changes.worktree, changes.snapshot
    base = changes.git.tip(worktree.base_branch) if worktree else ""
    if base in ("", changes.since) or not (worktree and files and files.head):
        return base, 0, []
    # The task lacks nothing for not having the commits that merged its own work.
    own = worktree.finished_merges().values_list("commit", flat=True)
    behind = len(set(changes.git.run("rev-list", base, f"^{files.head}", "--").split()) - set(own))
    if not changes.every_file:
        return base, behind, []
    work = files.git.write_scratch_commit(files.tree, files.head)
    theirs = with_squashed(files.git, worktree, base, files.head)
    # A conflict gives a tree, its files and then an empty item. Any other failure is Merge's to explain.
    merged = files.git.attempt("merge-tree", "--write-tree", "--name-only", "-z", theirs, work).stdout
    names = merged.partition(b"\0\0")[0].split(b"\0")[1 : 1 + MOST_CONFLICTS]
    return base, behind, [display_name(changes.prefix + os.fsdecode(name)) for name in names if name]


def diff_status_of(task: Task) -> DiffStatus:
    return DiffStatus.objects.filter(task=task).first() or DiffStatus(task=task)


def save_diff_status(task_id: str, changes: Changes, *, is_edit: bool = False) -> None:
    """Measure and save it. The caller must have the task's folder to itself, as a turn, restore or merge does."""
    write_diff_status(task_id, **vars(measure_diff(changes)), edited_at=timezone.now() if is_edit else None)


def write_diff_status(task_id: str, **fields: object) -> None:
    with locked(tasks=[task_id]) as locks:
        for task in locks.tasks.values():
            if not DiffStatus.objects.filter(task=task).update(**fields):
                DiffStatus.objects.create(task=task, **fields)
            announce(workspace_topic(task.workspace_id))


def refresh_diff_status(status: DiffStatus, changes: Changes) -> DiffStatus:
    """Measure it again, and save that unless a turn has meanwhile. Read `status` before reading the files."""
    fields = vars(measure_diff(changes))
    # A turn's own measurement is newer than this one, and the test's result is tied to it.
    row = DiffStatus.objects.filter(NO_OPEN_TURN, pk=status.pk, state=status.state)
    if any(getattr(status, name) != value for name, value in fields.items()) and row.exists():
        # The changes can be read on a full disk too.
        with suppress(OperationalError), transaction.atomic():
            if status.state not in ("", changes.state) and row.update(edited_at=timezone.now()):
                announce(MERGE_LOOP_TOPIC)
            if row.update(**fields):
                announce(workspace_topic(status.task.workspace_id))
    vars(status).update(fields)
    return status


def measure_and_save_diff(task: Task) -> DiffStatus:
    status = diff_status_of(task)
    with changes_of(task) as changes:
        return refresh_diff_status(status, changes)


def has_entry_state(task: Task) -> bool:
    return hasattr(task, "diff_status") and task.diff_status.entered_generation == task.transition_generation


def save_entry_state(task: Task, state: str) -> None:
    """Save the files' state before the task's first turn in its step, or before a run of its test."""
    write_diff_status(task.pk, entered_generation=task.transition_generation, entered_state=state)
