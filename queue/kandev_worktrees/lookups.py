"""Finds a task's checkout. Only this module assumes that a task has one, and other code is handed the `Worktree`."""

from django.db.models import QuerySet, Subquery

from kandev.core.errors import Conflict
from kandev_tasks.models import Task
from kandev_worktrees import sentences
from kandev_worktrees.models import Worktree


class NoWorktree(Conflict):
    code = "no_worktree"
    message = sentences.NO_WORKTREE


class WorktreeMissing(Conflict):
    code = "worktree_missing"
    message = sentences.WORKTREE_REMOVED


def worktrees_of(task_id: str) -> QuerySet[Worktree]:
    """Select all of them, for a caller that treats each alike."""
    return Worktree.objects.filter(task=task_id)


def find_worktree(task_id: str) -> Worktree | None:
    """Return its row at any stage, or None before the task's first start."""
    return worktrees_of(task_id).first()


def worktree_of(task: Task) -> Worktree:
    """Return its worktree, and refuse unless that is on disk."""
    return require_on_disk(find_worktree(task.pk))


def folder_of(task_id: str) -> str:
    """Return the path in which its agents work, or "" if the task has been deleted."""
    own = worktrees_of(task_id).values("path")
    row = Task.objects.filter(pk=task_id).values_list(Subquery(own), "workspace__path").first()
    return (row[0] or row[1]) if row else ""


def reread(worktree: Worktree) -> Worktree:
    """Read it again after waiting for a lock, and refuse if it or its task has gone."""
    return require_on_disk(Worktree.objects.filter(pk=worktree.pk, task__isnull=False).first())


def require_on_disk(worktree: Worktree | None) -> Worktree:
    if worktree is None or not worktree.was_created:
        raise NoWorktree
    if not worktree.is_on_disk:
        raise WorktreeMissing
    return worktree
