"""Why a program may not start, or must end."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from django.utils.translation import gettext_lazy as _

from kandev.core.errors import Conflict
from kandev_queue.errors import TaskArchived
from kandev_queue.models import Turn
from kandev_tasks.models import Task, Workspace
from kandev_worktrees.folders import require_not_early
from kandev_worktrees.lookups import worktrees_of
from kandev_worktrees.models import Worktree
from kandev_worktrees.sandbox_policy import SandboxPolicy

MESSAGES = {
    "stopped": "",
    "exited": "",
    "task_deleted": _("The task was deleted."),
    "task_archived": _("The task is archived."),
    "not_a_member": _("The person who started it is no longer a member."),
    "signed_out": _("The sign-in that opened it has ended."),
    "settings_changed": _("The workspace's folder or sandbox was changed."),
    "folder_removed": _("The task's folder was removed."),
    "idle": _("It was idle for a day."),
    "shutdown": _("The server is shutting down."),
}


class SandboxChanging(Conflict):
    code = "sandbox_changing"
    message = _("The sandbox setting has changed, and the running turn still has the old one. Try again after it.")


@dataclass(frozen=True)
class Confinement:
    """The workspace's folder and sandbox settings when a program started."""

    path: str
    sandbox_policy: SandboxPolicy

    @classmethod
    def of(cls, workspace: Workspace) -> Self:
        return cls(workspace.path, SandboxPolicy.of(workspace))


def require_startable(task: Task) -> None:
    if task.archived_at:
        raise TaskArchived
    require_not_early(task)
    # Starting moves the folder into or out of its sandbox, which must not happen during an agent's turn.
    lagging = worktrees_of(task.pk).exclude(sandboxed=task.workspace.sandbox)
    if lagging.exclude(stage=Worktree.Stage.PLANNED).exists() and Turn.objects.open_for(task).exists():
        raise SandboxChanging


def why_end(task_id: str, user_id: int, confinement: Confinement) -> str:
    task = Task.objects.select_related("workspace").filter(pk=task_id).first()
    if task is None:
        return "task_deleted"
    if task.archived_at:
        return "task_archived"
    if not task.workspace.members.filter(pk=user_id, is_active=True).exists():
        return "not_a_member"
    return "" if Confinement.of(task.workspace) == confinement else "settings_changed"


def inode_of(folder: Path) -> int | None:
    """Return the folder's inode, which shows whether it was deleted and made again."""
    try:
        return folder.stat().st_ino
    except OSError:
        return None
