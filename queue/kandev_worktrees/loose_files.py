"""For backups, the files of a task that no commit of its repository holds: ignored ones, and work in submodules."""

import stat
from collections.abc import Iterator
from pathlib import Path

from kandev_git.rollback import changes_between
from kandev_git.safe_paths import files_under
from kandev_git.snapshots import LARGE_BYTES, Snapshot
from kandev_git.submodules import inner_repositories
from kandev_git.tar_files import write_tar
from kandev_worktrees.ignored_files import only_here
from kandev_worktrees.models import Worktree


def save_loose_files(worktree: Worktree, files: Snapshot, target: Path) -> bool:
    """Write them to a tar file, if there are any. Links are left out."""
    if not (names := sorted(set(_names(worktree, files)))):
        return False
    write_tar(worktree.path, names, target)
    return True


def _names(worktree: Worktree, files: Snapshot) -> Iterator[str]:
    for name in only_here(worktree, files):
        found = dict(files_under(worktree.path, name))
        # Anything larger is taken for a build's output, a download or installed packages.
        if sum(each.st_size for each in found.values()) <= LARGE_BYTES:
            yield from (path for path, each in found.items() if stat.S_ISREG(each.st_mode))
    for inner in inner_repositories(files, worktree.start_commit):
        changes = changes_between(inner.files.git, inner.last_shared(), inner.files.tree)
        yield from (inner.prefix + name for name in [*(each.name for each in changes), *inner.files.left_out])
