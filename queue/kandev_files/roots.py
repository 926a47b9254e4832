"""The folder that a task's paths start from, and the only way to reach what is in it."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from django.utils.translation import gettext_lazy as _

from kandev.core.errors import Conflict, NotFound
from kandev.core.outages import outage_behind
from kandev_execution.executors import Executor
from kandev_execution.mounts import Access
from kandev_execution.shares import data_folders, real
from kandev_git.safe_paths import open_folder
from kandev_tasks.models import Task
from kandev_worktrees.folders import existing_folder, makes_worktrees
from kandev_worktrees.lookups import require_on_disk, worktrees_of
from kandev_worktrees.models import Worktree
from kandev_worktrees.sandbox_layout import folder_executor


class Vanished(NotFound):
    code = "no_such_file"
    message = _("There is nothing at this path. It may have been moved or deleted.")


class Outside(NotFound):
    code = "outside_folder"
    message = _("This path leads out of the task's files.")


class Unreadable(Conflict):
    code = "file_unavailable"


class NotPrepared(Conflict):
    code = "no_worktree"
    message = _("This task has no folder of its own yet. It gets one when an agent first starts on it.")


@dataclass(frozen=True)
class Root:
    # With no link in it.
    path: Path
    executor: Executor
    # Empty until the task has a folder. Meanwhile the workspace's stands in, for reading.
    worktrees: tuple[Worktree, ...] = ()

    @property
    def worktree(self) -> Worktree | None:
        return self.worktrees[0] if self.worktrees else None

    def resolve(self, name: str) -> Path:
        """Follow the path's links, and refuse if it leads out of the folder."""
        asked = PurePosixPath(name)
        if asked.is_absolute() or ".." in asked.parts:
            raise Outside
        try:
            path = real(self.path / asked)
        except (OSError, RecursionError, ValueError):
            # A link went while it was read, there is no end of links, or the name has a NUL.
            raise Vanished from None
        if not self.shows(path):
            raise Outside
        return path

    def shows(self, path: Path) -> bool:
        if not path.is_relative_to(self.path) or any(map(is_git, path.relative_to(self.path).parts)):
            return False
        return self.access(path) != Access.NONE and not any(map(path.is_relative_to, self._private))

    @contextmanager
    def opened(self, folder: Path) -> Iterator[int]:
        """Yield the descriptor of a resolved folder. A link that was swapped in since is not followed."""
        with as_refusal(), open_folder(self.path, str(folder.relative_to(self.path))) as handle:
            yield handle

    @cached_property
    def access(self) -> Callable[[Path], Access]:
        return self.executor.access()

    @cached_property
    def _private(self) -> list[Path]:
        """List the server's data folders in this one, which a token that only reads must not get at."""
        return [folder for folder in data_folders() if folder.is_relative_to(self.path)]


def root_of(task: Task) -> Root:
    worktrees = list(worktrees_of(task.pk))
    worktree = worktrees[0] if worktrees else None
    if worktree and all(each.was_created for each in worktrees):
        return Root(real(Path(worktree.top)), folder_executor(require_on_disk(worktrees)), tuple(worktrees))
    folder = real(existing_folder(task.workspace.path))
    if worktree and worktree.stage == Worktree.Stage.IN_PLACE:
        return Root(folder, worktree.executor, (worktree,))
    # The workspace's own folder has files, such as .env, that a sandboxed worktree will lack.
    if task.workspace.sandbox and (worktree or makes_worktrees(task.workspace)):
        raise NotPrepared
    return Root(folder, Worktree(task=task, sandboxed=task.workspace.sandbox).executor)


def is_git(name: str) -> bool:
    return name.lower() == ".git"


@contextmanager
def as_refusal() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG):
            raise Vanished from None
        if outage_behind(error):
            raise
        raise Unreadable(_("The server cannot use this file: %s") % error.strerror) from None
