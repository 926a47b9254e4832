"""Finds a task's worktrees: one for each repository, in the order of their paths."""

from collections.abc import Sequence

from django.db.models import QuerySet, Subquery

from kandev.core.errors import Conflict
from kandev_tasks.models import Task
from kandev_worktrees import sentences
from kandev_worktrees.models import Worktree, top_of


class NoWorktree(Conflict):
    code = "no_worktree"
    message = sentences.NO_WORKTREE


class WorktreeMissing(Conflict):
    code = "worktree_missing"
    message = sentences.WORKTREE_REMOVED


def worktrees_of(task_id: str) -> QuerySet[Worktree]:
    return Worktree.objects.filter(task=task_id).order_by("prefix")


def find_worktree(task_id: str) -> Worktree | None:
    """Return the first at any stage, for what they all share. None before the task's first start."""
    return worktrees_of(task_id).first()


def worktrees_on_disk(task: Task) -> list[Worktree]:
    """List them, and refuse unless all are on disk."""
    return require_on_disk(list(worktrees_of(task.pk)))


def require_worktrees(task: Task) -> None:
    """Refuse unless the task has worktrees, and all are on disk."""
    worktrees_on_disk(task)


def first_worktree(task: Task) -> Worktree:
    """Return the first, and refuse unless all are on disk."""
    return worktrees_on_disk(task)[0]


def folder_of(task_id: str) -> str:
    """Return the path in which its agents work, or "" if the task has been deleted."""
    path, prefix = (Subquery(worktrees_of(task_id).values(name)[:1]) for name in ("path", "prefix"))
    row = Task.objects.filter(pk=task_id).values_list(path, prefix, "workspace__path").first()
    return (top_of(row[0], row[1]) if row[0] else row[2]) if row else ""


def reread(worktrees: Sequence[Worktree]) -> list[Worktree]:
    """Read them again after waiting for a lock, and refuse if they or their task have gone."""
    return require_on_disk(list(worktrees_of(worktrees[0].task_id or "")))


def require_on_disk(worktrees: list[Worktree]) -> list[Worktree]:
    if not (worktrees and all(each.was_created for each in worktrees)):
        raise NoWorktree
    if not all(each.is_on_disk for each in worktrees):
        raise WorktreeMissing
    return worktrees
