"""What a task has changed against its base, with new and uncommitted files."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from django.db.models import QuerySet
from django.utils.translation import gettext_lazy as _

from kandev.core.errors import Conflict, NotFound
from kandev.core.text import storable
from kandev_execution.executors import DIRECT
from kandev_git.commands import Git
from kandev_git.file_names import display_name
from kandev_git.snapshots import Snapshot, snapshot_of
from kandev_git.submodules import inner_repositories
from kandev_tasks.models import Task
from kandev_worktrees import sentences
from kandev_worktrees.folders import git_in, is_repository
from kandev_worktrees.models import Merge, Worktree
from kandev_worktrees.saved_files.store import NOBODY

MAX_FILES = 500
MAX_BYTES = 2**20
MAX_LINES = 5000
MAX_IMAGE_BYTES = 10 * 2**20
# Not SVG, which can hold scripts and is shown as text.
IMAGE_TYPES = {f".{name}": f"image/{name}" for name in ("png", "jpeg", "gif", "webp", "avif")} | {".jpg": "image/jpeg"}

STATUSES = {"A": "added", "D": "deleted", "R": "renamed"}
DIFF = (
    # Git counts a larger file as binary, and does not read it.
    *("-c", f"core.bigFileThreshold={MAX_BYTES}", "-c", "diff.suppressBlankEmpty=false"),
    *("diff", "--find-renames", "--no-color", "--no-ext-diff", "--no-textconv", "--submodule=short"),
    "--ignore-submodules=none",
)


class NoWorktree(Conflict):
    code = "no_worktree"
    message = sentences.NO_WORKTREE


class WorktreeMissing(Conflict):
    code = "worktree_missing"
    message = sentences.WORKTREE_REMOVED


@dataclass(frozen=True)
class Diff:
    """Two trees of one repository, which may lie inside another."""

    git: Git
    old: str
    new: str
    prefix: str = ""

    def files(self) -> Iterator["FileChange"]:
        listing = self.git.items(*DIFF, "--raw", "--no-abbrev", "--numstat", "-z", self.old, self.new, "--")
        for file in read_listing(listing, Path(self.git.folder)):
            yield replace(file, path=self.prefix + file.path, old_path=self.prefix + file.old_path, diff=self)

    def patch(self, file: "FileChange", *, alone: bool, context: int) -> str:
        old_path, path = (each.removeprefix(self.prefix) for each in (file.old_path, file.path))
        paths = [f":(literal){old_path}", f":(literal){path}", *([] if alone else [f":(literal,exclude){path}/"])]
        form = (f"--unified={context}", f"--src-prefix=a/{self.prefix}", f"--dst-prefix=b/{self.prefix}")
        return storable(self.git.run(*DIFF, *form, self.old, self.new, "--", *paths))


@dataclass(frozen=True)
class FileChange:
    path: str
    old_path: str
    status: str
    # None where git does not count lines.
    added: int | None
    removed: int | None
    size: int = 0
    # None for a file that git has not read.
    diff: Diff | None = field(default=None, compare=False)
    # The ids of its contents, or "" where it does not exist.
    old_blob: str = ""
    new_blob: str = ""

    @property
    def name(self) -> str:
        return display_name(self.path)

    @property
    def old_name(self) -> str:
        return display_name(self.old_path)

    @property
    def image_type(self) -> str:
        return IMAGE_TYPES.get(Path(self.path).suffix.lower(), "") if self.diff and self.size <= MAX_IMAGE_BYTES else ""

    def picture(self, *, old: bool) -> bytes:
        blob = self.old_blob if old else self.new_blob
        if (
            not (self.diff and self.image_type and blob)
            or int(self.diff.git.run("cat-file", "-s", blob)) > MAX_IMAGE_BYTES
        ):
            raise NotFound
        # Through the filters, since Git LFS stores only a pointer.
        name = self.path.removeprefix(self.diff.prefix)
        return self.diff.git.attempt("cat-file", "--filters", f"--path={name}", blob).stdout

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
    snapshot: Snapshot | None

    @property
    def state(self) -> str:
        return self.snapshot.state if self.snapshot else ""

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
    in_place = Worktree.objects.filter(task=task, stage=Worktree.Stage.IN_PLACE).first()
    if in_place and is_repository(task.workspace):
        worktree, git = None, Git(task.workspace.path, executor=in_place.executor)
    else:
        worktree = worktree_of(task)
        git = git_in(worktree)
    with snapshot_of(git) as files:
        yield changes_in(worktree, files)


def changes_in(worktree: Worktree | None, files: Snapshot) -> Changes:
    since = fork_point(worktree, files) if worktree else files.head or files.git.empty_tree()
    return Changes(files.git, since, worktree, _changed_files(files, since), files)


@contextlib.contextmanager
def changes_in_merge(task: Task, merge_id: str) -> Iterator[Changes]:
    """They are read from the workspace's repository, and so outlast the worktree."""
    merge = merges_of(task).filter(pk=storable(merge_id)).first()
    if merge is None:
        raise NotFound
    git = Git(merge.repository, DIRECT)
    yield Changes(git, merge.base_commit, None, list(Diff(git, merge.base_commit, merge.commit).files()), None)


def merges_of(task: Task) -> QuerySet[Merge]:
    """Oldest first."""
    return task.merges.exclude(merged_at=None).order_by("merged_at")


def fork_point(worktree: Worktree, files: Snapshot) -> str:
    """The commit that the task's work is compared with."""
    base = files.git.tip(worktree.base_branch) or worktree.start_commit
    others = [base, *squashed(files.git, worktree, base, files.head)]
    return (files.head and files.git.run("merge-base", files.head, *others, ok=(0, 1))) or worktree.start_commit


def squashed(git: Git, worktree: Worktree, base: str, head: str) -> list[str]:
    """The task's commit whose work the base has, if only a squash shows that. Git cannot tell by itself."""
    merge = Merge.objects.filter(task=worktree.task_id).exclude(merged_at=None).order_by("merged_at").last()
    if not worktree.task_id or merge is None or git.has(base, merge.work) or git.has(head, merge.commit):
        return []
    return [merge.work] if git.has(base, merge.commit) and git.commit(merge.work) else []


def with_squashed(git: Git, worktree: Worktree, base: str, head: str) -> str:
    """The base, or a stand-in that has its files and has the squashed work in its history. For merging trees."""
    parents = [word for commit in squashed(git, worktree, base, head) for word in ("-p", commit)]
    if not parents:
        return base
    return git.having(**NOBODY).run("commit-tree", "--no-gpg-sign", "-p", base, *parents, "-m", "", f"{base}^{{tree}}")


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


def read_listing(listing: list[str], folder: Path) -> Iterator[FileChange]:
    """`--raw` gives each file's status, and then `--numstat` gives its counts."""
    items, statuses = iter(listing), {}
    for item in items:
        if item.startswith(":"):
            *_modes, old_blob, new_blob, score = item.split()
            letter, blobs = score[0], [blob if blob.strip("0") else "" for blob in (old_blob, new_blob)]
            paths = [next(items) for _name in range(2 if letter == "R" else 1)]
            statuses[paths[-1]] = STATUSES.get(letter, "modified"), blobs
            continue
        added, removed, path = item.split("\t", 2)
        old_path, path = (path, path) if path else (next(items), next(items))
        plus, minus = (None if count == "-" else int(count) for count in (added, removed))
        status, (old_blob, new_blob) = statuses[path]
        yield FileChange(path, old_path, status, plus, minus, _size(folder / path), None, old_blob, new_blob)


def _size(path: Path) -> int:
    with contextlib.suppress(OSError):
        return path.lstat().st_size
    return 0
