"""Work that exists only in a task's worktree or branch, and the confirmation that names it."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from django.db.models import QuerySet
from django.utils.translation import gettext_lazy as _

from kandev.core.errors import Conflict
from kandev_execution.executors import DIRECT
from kandev_git.commands import Git, GitFailed
from kandev_git.file_names import display_name
from kandev_git.snapshots import Snapshot
from kandev_git.submodules import inner_repositories
from kandev_worktrees.bundles import restored_bundle
from kandev_worktrees.changes import fork_point, squashed
from kandev_worktrees.ignored_files import only_here, to_keep
from kandev_worktrees.kept_files import kept_names
from kandev_worktrees.models import Merge, Worktree
from kandev_worktrees.remotes import upstream_of
from kandev_worktrees.side_work import side_commits, undone_files
from kandev_worktrees.task_files import files_of
from kandev_worktrees.top_files import changed_at_top, restored_top, top_files_of

MOST_NAMED = 50


class WorkNotMerged(Conflict):
    code = "unmerged_work"
    message = _("Some work or files exist only in a task's folder. To go on, repeat this with the answer's `confirm`.")


@dataclass(frozen=True)
class Work:
    worktree: Worktree
    files: list[str]
    commits: list[str]
    # Why git cannot tell what the folder holds.
    problem: str = ""
    # Files of which only a checkpoint has the version that was undone or discarded.
    undone: list[str] = field(default_factory=list)
    # Git does not count these as changes, but they are deleted with the folder.
    ignored: list[str] = field(default_factory=list)

    @property
    def is_unmerged(self) -> bool:
        return bool(self.files or self.commits or self.undone or self.problem)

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
            "undone": self.undone[:MOST_NAMED],
            "undone_count": len(self.undone),
            "ignored": self.ignored[:MOST_NAMED],
            "ignored_count": len(self.ignored),
        }


def work_in(worktree: Worktree) -> Work | None:
    """Find what the task has yet to merge."""
    work = _from_top(_read(worktree, _unmerged))
    return work if work.is_unmerged else None


def losses_in(worktree: Worktree, *, deleting: bool = False) -> Work | None:
    """Find all that would be lost with the task's folder. With the task itself go the files that archiving keeps."""
    kept = [display_name(name) for name in kept_names(worktree)] if deleting else []
    work = _read(worktree, partial(_at_stake, deleting=deleting))
    work = _from_top(replace(work, ignored=list(dict.fromkeys([*work.ignored, *kept]))))
    # After a restore from a backup, the work is there until the folder is made again.
    saved = [
        str(path) for path in (restored_bundle(worktree), top_files_of(worktree) and restored_top(worktree)) if path
    ]
    work = replace(work, files=[*work.files, *saved], ignored=[*work.ignored, *changed_at_top(worktree)])
    return work if work.is_unmerged or work.ignored else None


def _from_top(work: Work) -> Work:
    """Have its paths start from the task's folder."""
    prefix = work.worktree.prefix
    files, undone, ignored = ([prefix + name for name in names] for names in (work.files, work.undone, work.ignored))
    commits = [f"{prefix} {commit}".lstrip() for commit in work.commits]
    return replace(work, files=files, commits=commits, undone=undone, ignored=ignored)


def _read(worktree: Worktree, reader: Callable[[Worktree, Snapshot | None], Work]) -> Work:
    try:
        if Path(worktree.path).exists() and not (worktree.is_half_made or worktree.is_behind_link):
            with files_of(worktree) as files:
                return reader(worktree, files)
        return reader(worktree, None) if Path(worktree.repository_path, ".git").exists() else Work(worktree, [], [])
    except GitFailed as error:
        return Work(worktree, [], [], str(error))


def _unmerged(worktree: Worktree, files: Snapshot | None) -> Work:
    if files is None:
        return Work(worktree, [], _commits(Git(worktree.repository_path, DIRECT), worktree))
    names = [display_name(prefix + name) for prefix, part in files.walk() for name in part.uncommitted]
    # The agent may have left the task's branch for another, or for none.
    commits = _commits(files.git, worktree, files.head)
    for inner in inner_repositories(files, fork_point(worktree, files)):
        commits += [f"{display_name(inner.prefix)} {commit}" for commit in inner.own_commits()]
    return Work(worktree, names, commits, files.problem)


def _at_stake(worktree: Worktree, files: Snapshot | None, *, deleting: bool) -> Work:
    work = _unmerged(worktree, files)
    unsaved = [*only_here(worktree, files), *(to_keep(worktree, files) if deleting else [])] if files else []
    return replace(
        work,
        commits=list(dict.fromkeys([*work.commits, *side_commits(worktree)])),
        undone=undone_files(worktree, files),
        ignored=[display_name(name) for name in unsaved],
    )


def _commits(git: Git, worktree: Worktree, head: str = "") -> list[str]:
    own = {git.tip(worktree.branch), head} - {""}
    base = git.tip(worktree.base_branch)
    shared = {base, worktree.start_commit, *upstream_of(worktree)} - {""}
    # By its commit too, since a squashed task may have been deleted by now.
    merges = Merge.objects.filter(repository__path=worktree.repository_path, merged_at__isnull=False, work__in=own)
    shared |= {each.work for each in merges if base and git.has(base, each.commit)}
    shared.update(squashed(git, worktree, base, head or git.tip(worktree.branch)))
    return git.subjects(*sorted(own), "--not", *shared) if own else []


def _with_folders(worktrees: QuerySet[Worktree]) -> QuerySet[Worktree]:
    own = worktrees.filter(stage__in=[Worktree.Stage.CREATED, Worktree.Stage.READY])
    return own.select_related("task").order_by("pk")


def find_work(worktrees: QuerySet[Worktree]) -> list[Work]:
    return [work for worktree in _with_folders(worktrees) if (work := work_in(worktree))]


def find_losses(worktrees: QuerySet[Worktree], *, deleting: bool = False) -> list[Work]:
    works = [work for each in _with_folders(worktrees) if (work := losses_in(each, deleting=deleting))]
    for archived in worktrees.filter(stage=Worktree.Stage.PLANNED).order_by("pk") if deleting else ():
        if kept := [display_name(name) for name in kept_names(archived)]:
            works.append(_from_top(Work(archived, [], [], ignored=kept)))
    return works


def confirmation_of(works: list[Work]) -> str:
    """Return a digest that changes when a file or a commit comes or goes, so that a yes covers only what was named."""
    named = [(work.worktree.pk, work.files, work.commits, work.problem, work.undone, work.ignored) for work in works]
    return hashlib.sha256(repr(named).encode()).hexdigest()[:24]


def confirmed_work(worktrees: QuerySet[Worktree], confirm: str, *, deleting: bool = False) -> list[Work]:
    """Return the work that the caller has seen named. Refuse if there is anything that they have not."""
    works = find_losses(worktrees, deleting=deleting)
    if works and confirm != confirmation_of(works):
        raise WorkNotMerged(work=[work.describe() for work in works], confirm=confirmation_of(works))
    return works
