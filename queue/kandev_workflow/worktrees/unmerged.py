"""Work that exists only in a task's worktree or branch, and the confirmation that names it."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.db.models import QuerySet
from django.utils.translation import gettext_lazy as _

from kandev.core.errors import Conflict
from kandev.core.text import storable
from kandev_workflow.models import Worktree
from kandev_workflow.worktrees.git import Git, GitFailed

MOST_NAMED = 50


class WorkNotMerged(Conflict):
    code = "unmerged_work"
    message = _("There is uncommitted or unmerged work. Merge it, or repeat the request with this answer's `confirm`.")


@dataclass(frozen=True)
class Work:
    worktree: Worktree
    files: list[str]
    commits: list[str]
    # Why git cannot tell what the folder holds.
    problem: str = ""

    def describe(self) -> dict[str, Any]:
        task = self.worktree.task
        return {
            "task_id": task and task.pk,
            "title": task and task.title,
            "folder": self.worktree.path,
            "branch": self.worktree.branch,
            "files": self.files[:MOST_NAMED],
            "file_count": len(self.files),
            "commits": self.commits[:MOST_NAMED],
            "commit_count": len(self.commits),
            "problem": self.problem or None,
        }


def work_in(worktree: Worktree) -> Work | None:
    has_folder = Path(worktree.path).exists() and not worktree.is_half_made
    if not has_folder and not Path(worktree.repository, ".git").exists():
        return None
    git = Git(worktree.path if has_folder else worktree.repository)
    try:
        files = git.uncommitted() if has_folder else []
        # The agent may have left the task's branch for another, or for none.
        own = {git.tip(worktree.branch), git.commit("HEAD") if has_folder else ""} - {""}
        shared = {git.tip(worktree.base_branch), worktree.start_commit} - {""}
        log = ("log", "-z", "--no-show-signature", "--abbrev=8", "--format=%h %s", *sorted(own), "--not", *shared, "--")
        commits = git.items(*log) if own else []
    except GitFailed as error:
        return Work(worktree, [], [], str(error))
    return Work(worktree, [*map(storable, files)], [*map(storable, commits)]) if files or commits else None


def find_work(worktrees: QuerySet[Worktree]) -> list[Work]:
    own = worktrees.filter(stage__in=[Worktree.Stage.CREATED, Worktree.Stage.READY])
    return [work for worktree in own.select_related("task").order_by("pk") if (work := work_in(worktree))]


def confirmation_of(works: list[Work]) -> str:
    """Changes when a file or a commit comes or goes, so that a yes covers only what was named."""
    named = [(work.worktree.pk, work.files, work.commits, work.problem) for work in works]
    return hashlib.sha256(repr(named).encode()).hexdigest()[:24]


def confirmed_work(worktrees: QuerySet[Worktree], confirm: str) -> list[int]:
    """The worktrees whose work the caller has seen named. Refuses if there is any that they have not."""
    works = find_work(worktrees)
    if works and confirm != confirmation_of(works):
        raise WorkNotMerged(work=[work.describe() for work in works], confirm=confirmation_of(works))
    return [work.worktree.pk for work in works]
