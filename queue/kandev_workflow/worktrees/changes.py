"""What a task has changed against its base, with new and uncommitted files."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from django.utils.translation import gettext_lazy as _

from kandev.core.errors import Conflict, NotFound
from kandev.core.text import storable
from kandev_tasks.models import Task
from kandev_workflow.models import Worktree
from kandev_workflow.worktrees.folders import is_repository
from kandev_workflow.worktrees.git import Git

MAX_FILES = 500
MAX_BYTES = 2**20
MAX_LINES = 5000

STATUSES = {"A": "added", "D": "deleted", "R": "renamed"}
DIFF = (
    # Git counts a larger file as binary, and does not read it.
    *("-c", f"core.bigFileThreshold={MAX_BYTES}", "-c", "diff.suppressBlankEmpty=false"),
    *("diff", "--find-renames", "--no-color", "--no-ext-diff", "--no-textconv", "--submodule=short"),
)


class NoWorktree(Conflict):
    code = "no_worktree"
    message = _("This task has no worktree. In a git repository, it gets one when an agent first starts on it.")


class WorktreeMissing(Conflict):
    code = "worktree_missing"
    message = _("The task's worktree was removed. The next prompt makes it again from the task's branch.")


@dataclass(frozen=True)
class FileChange:
    path: str
    old_path: str
    status: str
    # None where git does not count lines.
    added: int | None
    removed: int | None
    size: int = 0

    @property
    def name(self) -> str:
        return storable(self.path)

    @property
    def old_name(self) -> str:
        return storable(self.old_path)

    @property
    def lines(self) -> int:
        return (self.added or 0) + (self.removed or 0)

    @property
    def hidden(self) -> str | None:
        """Why it has no patch."""
        if self.size > MAX_BYTES or self.lines > MAX_LINES:
            return "too_large"
        return "binary" if self.added is None else None


@dataclass(frozen=True)
class Changes:
    git: Git
    since: str
    # None for a task that shares the workspace's folder.
    worktree: Worktree | None
    every_file: list[FileChange]

    @property
    def files(self) -> list[FileChange]:
        return self.every_file[:MAX_FILES]

    @property
    def total(self) -> int:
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

    def patch(self, file: FileChange) -> str:
        if file.hidden:
            return ""
        paths = [f":(literal){file.old_path}", f":(literal){file.path}"]
        # A folder has taken this file's place, or the other way round, and the path would match both.
        if any(other.path.startswith(f"{file.path}/") for other in self.every_file):
            paths.append(f":(literal,exclude){file.path}/")
        return storable(self.git.run(*DIFF, "--unified=3", self.since, "--", *paths))


def worktree_of(task: Task) -> Worktree:
    worktree = Worktree.objects.filter(task=task).first()
    if worktree is None or not worktree.was_created:
        raise NoWorktree
    if not worktree.is_on_disk:
        raise WorktreeMissing
    return worktree


@contextlib.contextmanager
def changes_of(task: Task) -> Iterator[Changes]:
    """In the workspace's own folder, the changes are those since its last commit."""
    worktree = None
    if Worktree.objects.filter(task=task, stage=Worktree.Stage.IN_PLACE).exists() and is_repository(task.workspace):
        git = Git(task.workspace.path)
        since = git.commit("HEAD") or git.run("hash-object", "-t", "tree", "--stdin")
    else:
        worktree = worktree_of(task)
        git = Git(worktree.path)
        base = git.tip(worktree.base_branch) or worktree.start_commit
        since = git.run("merge-base", base, "HEAD", ok=(0, 1)) or worktree.start_commit
    with git.on_spare_index() as spare:
        # Records the names alone. A file that git cannot add must not hide the others.
        spare.run("add", "--all", "--intent-to-add", "--ignore-errors", ok=(0, 1))
        listing = spare.items(*DIFF, "--raw", "--numstat", "-z", since, "--")
        yield Changes(spare, since, worktree, list(read_listing(listing, Path(git.folder))))


def read_listing(listing: list[str], folder: Path) -> Iterator[FileChange]:
    """`--raw` gives each file's status, and then `--numstat` gives its counts."""
    items, statuses = iter(listing), {}
    for item in items:
        if item.startswith(":"):
            letter = item.rpartition(" ")[2][0]
            paths = [next(items) for _name in range(2 if letter == "R" else 1)]
            statuses[paths[-1]] = STATUSES.get(letter, "modified")
            continue
        added, removed, path = item.split("\t", 2)
        old_path, path = (path, path) if path else (next(items), next(items))
        plus, minus = (None if count == "-" else int(count) for count in (added, removed))
        yield FileChange(path, old_path, statuses[path], plus, minus, _size(folder / path))


def _size(path: Path) -> int:
    with contextlib.suppress(OSError):
        return path.lstat().st_size
    return 0
