"""What a task has changed against its base, with new and uncommitted files."""

import contextlib
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from django.db.models import QuerySet
from django.utils.translation import gettext_lazy as _

from kandev.core.errors import NotFound
from kandev.core.text import storable
from kandev_execution.executors import DIRECT
from kandev_git.commands import Git
from kandev_git.diffs import Diff, FileChange
from kandev_git.file_names import display_name
from kandev_git.history import merge_base, written_in
from kandev_git.snapshots import Snapshot, snapshot_of
from kandev_git.submodules import inner_repositories
from kandev_tasks.models import Task
from kandev_worktrees.folders import is_repository
from kandev_worktrees.lookups import find_worktree, require_on_disk
from kandev_worktrees.models import Merge, Worktree
from kandev_worktrees.remotes import upstream_of
from kandev_worktrees.task_files import files_of

MAX_FILES = 500


@dataclass(frozen=True)
class Changes:
    git: Git
    since: str
    # None for a task that shares the workspace's folder.
    worktree: Worktree | None
    every_file: list[FileChange]
    snapshot: Snapshot | None

    @cached_property
    def history_only(self) -> list[str]:
        """Name the files that were committed and then removed or put back. Only a squash leaves them behind."""
        if not (self.worktree and self.snapshot) or self.snapshot.head in ("", self.since):
            return []
        written = written_in(self.git, self.snapshot.head, f"^{self.since}")
        return sorted(map(display_name, written.keys() - {file.path for file in self.every_file if file.new_blob}))

    @cached_property
    def state(self) -> str:
        """Return a digest of all that is shown: the files, what they are compared with, and `history_only`."""
        if not (self.worktree and self.snapshot):
            return self.snapshot.state if self.snapshot else ""
        since = self.since
        # A merge leaves it as it was, so that the test still counts.
        if not self.every_file and (merge := self.worktree.finished_merges().last()):
            since = self.git.run("merge-base", merge.base_commit, merge.head, ok=(0, 1, 128))
        if since == self.worktree.start_commit and not self.history_only:
            return self.snapshot.state
        return hashlib.sha256(ascii((self.snapshot.state, since, self.history_only)).encode()).hexdigest()[:32]

    @property
    def files(self) -> list[FileChange]:
        return self.every_file[:MAX_FILES]

    @property
    def file_count(self) -> int:
        return len(self.every_file)

    @property
    def added(self) -> int:
        return sum(file.added or 0 for file in self.every_file)

    @property
    def removed(self) -> int:
        return sum(file.removed or 0 for file in self.every_file)

    def find(self, name: str) -> FileChange:
        file = next((file for file in self.every_file if file.name == name), None)
        if file is None:
            raise NotFound(_("This file is no longer among the changes."))
        return file

    def patch(self, file: FileChange, context: int) -> str:
        if file.hidden or file.diff is None:
            return ""
        # A folder has taken this file's place, or the other way round, and the path would match both.
        shared = any(other.diff is file.diff and other.path.startswith(f"{file.path}/") for other in self.every_file)
        return file.diff.patch(file, alone=not shared, context=context)


@contextlib.contextmanager
def changes_of(task: Task) -> Iterator[Changes]:
    """Yield the task's changes. In the workspace's own folder, they are those since its last commit."""
    worktree = find_worktree(task.pk)
    if worktree and worktree.stage == Worktree.Stage.IN_PLACE and is_repository(task.workspace):
        snapshot = snapshot_of(Git(task.workspace.path, executor=worktree.executor))
        worktree = None
    else:
        snapshot = files_of(require_on_disk(worktree))
    with snapshot as files:
        yield changes_in(worktree, files)


def changes_in(worktree: Worktree | None, files: Snapshot) -> Changes:
    since = fork_point(worktree, files) if worktree else files.head or files.git.empty_tree()
    return Changes(files.git, since, worktree, _changed_files(files, since), files)


@contextlib.contextmanager
def changes_in_merge(task: Task, merge_id: str) -> Iterator[Changes]:
    """Yield a merge's changes. They are read from the workspace's repository, and so outlast the worktree."""
    merge = merges_of(task).filter(pk=storable(merge_id)).first()
    if merge is None:
        raise NotFound
    git = Git(merge.repository.path, DIRECT)
    yield Changes(git, merge.base_commit, None, list(Diff(git, merge.base_commit, merge.commit).files()), None)


def merges_of(task: Task) -> QuerySet[Merge]:
    """List the task's finished merges, oldest first."""
    return task.merges.exclude(merged_at=None).order_by("merged_at")


def fork_point(worktree: Worktree, files: Snapshot) -> str:
    """Return the commit that the task's work is compared with."""
    base = files.git.tip(worktree.base_branch) or worktree.start_commit
    others = [base, *upstream_of(worktree), *squashed(files.git, worktree, base, files.head)]
    return (files.head and merge_base(files.git, files.head, *others)) or worktree.start_commit


def squashed(git: Git, worktree: Worktree, base: str, head: str) -> list[str]:
    """List the task's commit that was squashed into the base, if any. Git cannot tell this by itself."""
    merge = worktree.finished_merges().last()
    if not worktree.task_id or merge is None or git.has(base, merge.work) or git.has(head, merge.commit):
        return []
    return [merge.work] if git.has(base, merge.commit) and git.commit(merge.work) else []


def with_squashed(git: Git, worktree: Worktree, base: str, head: str) -> str:
    """Return the base, or a commit with its files and the squashed work as a parent, for `git merge-tree`."""
    work = squashed(git, worktree, base, head)
    return git.write_scratch_commit(f"{base}^{{tree}}", base, *work) if work else base


def _changed_files(files: Snapshot, since: str) -> list[FileChange]:
    parts = [("", files, since)]
    parts += [(inner.prefix, inner.files, inner.last_shared()) for inner in inner_repositories(files, since)]
    found: dict[str, FileChange] = {}
    for prefix, part, old in parts:
        found |= {file.path: file for file in Diff(part.git, old, part.tree, prefix).files()}
        for name, stat in part.left_out.items():
            found[prefix + name] = FileChange(prefix + name, prefix + name, "added", None, None, stat.st_size)
        for name in part.written_over:
            found.pop(prefix + name, None)
    return [found[path] for path in sorted(found)]
