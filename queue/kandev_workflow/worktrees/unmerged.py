"""Work that exists only in a task's worktree or branch, and the confirmation that names it."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from django.db.models import QuerySet
from django.utils.translation import gettext_lazy as _

from kandev.core.errors import Conflict
from kandev_execution.executors import DIRECT
from kandev_workflow.models import Merge, Worktree
from kandev_workflow.worktrees.changes import fork_point, squashed
from kandev_workflow.worktrees.folders import git_in
from kandev_workflow.worktrees.git import Git, GitFailed
from kandev_workflow.worktrees.names import display_name
from kandev_workflow.worktrees.snapshots import snapshot_of
from kandev_workflow.worktrees.submodules import inner_repositories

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
    # No work to git, but they go with the folder.
    ignored: list[str] = field(default_factory=list)

    @property
    def is_unmerged(self) -> bool:
        return bool(self.files or self.commits or self.problem)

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
            "ignored": self.ignored[:MOST_NAMED],
            "ignored_count": len(self.ignored),
        }


def work_in(worktree: Worktree, *, count_ignored: bool = False) -> Work | None:
    try:
        if Path(worktree.path).exists() and not worktree.is_half_made:
            work = _in_folder(worktree, count_ignored)
        elif Path(worktree.repository, ".git").exists():
            work = Work(worktree, [], _commits(Git(worktree.repository, DIRECT), worktree))
        else:
            return None
    except GitFailed as error:
        return Work(worktree, [], [], str(error))
    return work if work.is_unmerged or work.ignored else None


def _in_folder(worktree: Worktree, count_ignored: bool) -> Work:
    with snapshot_of(git_in(worktree)) as files:
        names = [display_name(prefix + name) for prefix, part in files.walk() for name in part.uncommitted]
        # The agent may have left the task's branch for another, or for none.
        commits = _commits(files.git, worktree, files.head)
        for inner in inner_repositories(files, fork_point(worktree, files)):
            commits += [f"{display_name(inner.prefix)} {commit}" for commit in inner.own_commits()]
        return Work(worktree, names, commits, ignored=files.every_ignored() if count_ignored else [])


def _commits(git: Git, worktree: Worktree, head: str = "") -> list[str]:
    own = {git.tip(worktree.branch), head} - {""}
    shared = {git.tip(worktree.base_branch), worktree.start_commit} - {""}
    # By its commit too, since a squashed task may have been deleted by now.
    merges = Merge.objects.filter(repository=worktree.repository, merged_at__isnull=False, work__in=own)
    shared |= {each.work for each in merges if git.has(f"refs/heads/{worktree.base_branch}", each.commit)}
    shared.update(squashed(git, worktree, git.tip(worktree.base_branch), head or git.tip(worktree.branch)))
    return git.subjects(*sorted(own), "--not", *shared) if own else []


def find_work(worktrees: QuerySet[Worktree], *, count_ignored: bool = False) -> list[Work]:
    own = worktrees.filter(stage__in=[Worktree.Stage.CREATED, Worktree.Stage.READY]).select_related("task")
    return [work for worktree in own.order_by("pk") if (work := work_in(worktree, count_ignored=count_ignored))]


def confirmation_of(works: list[Work]) -> str:
    """Changes when a file or a commit comes or goes, so that a yes covers only what was named."""
    named = [(work.worktree.pk, work.files, work.commits, work.problem, work.ignored) for work in works]
    return hashlib.sha256(repr(named).encode()).hexdigest()[:24]


def confirmed_work(worktrees: QuerySet[Worktree], confirm: str, *, count_ignored: bool = False) -> list[int]:
    """The worktrees whose unmerged work the caller has seen named. Refuses if there is anything that they have not."""
    works = find_work(worktrees, count_ignored=count_ignored)
    if works and confirm != confirmation_of(works):
        raise WorkNotMerged(work=[work.describe() for work in works], confirm=confirmation_of(works))
    return [work.worktree.pk for work in works if work.is_unmerged]
