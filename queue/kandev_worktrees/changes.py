"""What a task has changed against its base, with new and uncommitted files."""

import contextlib
import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from django.db.models import QuerySet
from django.utils.translation import gettext_lazy as _

from kandev.core.errors import NotFound
from kandev.core.text import storable
from kandev_execution.executors import DIRECT
from kandev_git.checkpoints.store import joined_state
from kandev_git.commands import Git
from kandev_git.diffs import Diff, FileChange
from kandev_git.file_names import display_name
from kandev_git.history import merge_base, written_in
from kandev_git.snapshots import Snapshot, snapshot_of
from kandev_git.submodules import inner_repositories
from kandev_tasks.models import Task
from kandev_worktrees.folders import is_repository
from kandev_worktrees.lookups import require_on_disk, worktrees_of, worktrees_on_disk
from kandev_worktrees.models import Merge, Worktree, top_of
from kandev_worktrees.remotes import upstream_of
from kandev_worktrees.task_files import Snapshots, all_files_of

MAX_FILES = 500


@dataclass(frozen=True)
class RepositoryChanges:
    git: Git
    since: str
    # None for a task that shares the workspace's folder.
    worktree: Worktree | None
    # Their paths start from the task's folder, and so with `prefix`.
    every_file: list[FileChange]
    snapshot: Snapshot | None
    prefix: str = ""

    @property
    def has_work(self) -> bool:
        files = self.snapshot
        return bool(self.every_file or (files and (files.problem or files.head != self.since)))

    @cached_property
    def history_only(self) -> list[str]:
        """Name the files that were committed and then removed or put back. Only a squash leaves them behind."""
        if not (self.worktree and self.snapshot) or self.snapshot.head in ("", self.since):
            return []
        written = {self.prefix + name for name in written_in(self.git, self.snapshot.head, f"^{self.since}")}
        return sorted(map(display_name, written - {file.path for file in self.every_file if file.new_blob}))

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


@dataclass(frozen=True)
class Changes:
    """Those of all of a task's repositories, as one list with one state."""

    parts: list[RepositoryChanges]

    @property
    def worktree(self) -> Worktree | None:
        """Return the first, for what they all share."""
        return self.parts[0].worktree

    @property
    def folder(self) -> str:
        return top_of(self.parts[0].git.folder, self.parts[0].prefix)

    @property
    def is_current(self) -> bool:
        """Tell whether they are those of the files now, and not of a checkpoint or a merge."""
        return self.parts[0].snapshot is not None

    @property
    def base_names(self) -> str:
        return base_names(part.worktree for part in self.with_work if part.worktree)

    @property
    def with_work(self) -> list[RepositoryChanges]:
        """List the parts that a merge or a push is about. With no work at all, the first stands for the task."""
        return [part for part in self.parts if part.has_work] or self.parts[:1]

    @cached_property
    def every_file(self) -> list[FileChange]:
        return [file for part in self.parts for file in part.every_file]

    @property
    def history_only(self) -> list[str]:
        return [name for part in self.parts for name in part.history_only]

    @cached_property
    def state(self) -> str:
        return joined_state({part.prefix: part.state for part in self.parts}) if self.is_current else ""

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

    def part_of(self, worktree: Worktree) -> RepositoryChanges:
        return next(part for part in self.parts if part.worktree == worktree)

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
    worktrees = list(worktrees_of(task.pk))
    if worktrees and worktrees[0].stage == Worktree.Stage.IN_PLACE and is_repository(task.workspace):
        with snapshot_of(Git(task.workspace.path, executor=worktrees[0].executor)) as files:
            yield Changes([changes_in(None, files)])
    else:
        with all_files_of(require_on_disk(worktrees)) as snapshots:
            yield all_changes_in(snapshots)


def all_changes_in(snapshots: Snapshots) -> Changes:
    return Changes([changes_in(worktree, files) for worktree, files in snapshots.items()])


def changes_in(worktree: Worktree | None, files: Snapshot) -> RepositoryChanges:
    since = fork_point(worktree, files) if worktree else files.head or files.git.empty_tree()
    prefix = worktree.prefix if worktree else ""
    return RepositoryChanges(files.git, since, worktree, _changed_files(files, since, prefix), files, prefix)


@contextlib.contextmanager
def changes_in_merge(task: Task, merge_id: str) -> Iterator[Changes]:
    """Yield a merge's changes. They are read from the workspace's repositories, and so outlast the worktrees."""
    parts = []
    for merge in merges_of(task).filter(group__in=task.merges.filter(pk=storable(merge_id)).values("group")):
        git = Git(merge.repository.path, DIRECT)
        files = list(Diff(git, merge.base_commit, merge.commit, merge.prefix).files())
        parts.append(RepositoryChanges(git, merge.base_commit, None, files, None, merge.prefix))
    if not parts:
        raise NotFound
    yield Changes(parts)


def base_names(worktrees: Iterable[Worktree]) -> str:
    return ", ".join(dict.fromkeys(each.base_branch for each in worktrees))


def first_base_with_work(task: Task) -> str:
    """Return the base of the first repository that a merge would change. Read the files only if the bases differ."""
    worktrees = worktrees_on_disk(task)
    if len({each.base_branch for each in worktrees}) > 1:
        with changes_of(task) as changes:
            worktrees = [part.worktree for part in changes.with_work if part.worktree]
    return worktrees[0].base_branch


def merges_of(task: Task) -> QuerySet[Merge]:
    """List the task's finished merges, oldest first."""
    return task.merges.exclude(merged_at=None).order_by("merged_at", "prefix")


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


def _changed_files(files: Snapshot, since: str, top: str) -> list[FileChange]:
    parts = [(top, files, since)]
    parts += [(inner.prefix, inner.files, inner.last_shared()) for inner in inner_repositories(files, since, top)]
    found: dict[str, FileChange] = {}
    for prefix, part, old in parts:
        found |= {file.path: file for file in Diff(part.git, old, part.tree, prefix).files()}
        for name, stat in part.left_out.items():
            found[prefix + name] = FileChange(prefix + name, prefix + name, "added", None, None, stat.st_size)
        for name in part.written_over:
            found.pop(prefix + name, None)
    return [found[path] for path in sorted(found)]
