"""For backups, the files of a task that no commit of its repository holds: ignored ones, and work in submodules."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kandev_git.rollback import changes_between
from kandev_git.safe_paths import create_file, files_under, open_file, open_parent
from kandev_git.snapshots import LARGE_BYTES, Snapshot
from kandev_git.submodules import inner_repositories
from kandev_worktrees.ignored_files import only_here
from kandev_worktrees.models import Worktree


def save_loose_files(worktree: Worktree, files: Snapshot, target: Path) -> bool:
    """Write them to a tar file, if there are any. Links are left out."""
    import tarfile

    if not (names := sorted(set(_names(worktree, files)))):
        return False
    with tarfile.open(target, "w:gz", compresslevel=1) as archive:
        for name in names:
            # An agent may be at work, so a file is copied before its size is noted.
            with tempfile.TemporaryFile(dir=target.parent) as copy:
                member = tarfile.TarInfo(name)
                try:
                    source = open_file(worktree.path, name)
                except OSError:
                    continue
                with source:
                    member.mode = os.fstat(source.fileno()).st_mode & 0o777
                    shutil.copyfileobj(source, copy)
                member.size = copy.tell()
                copy.seek(0)
                archive.addfile(member, copy)
    return True


def restore_loose_files(worktree: Worktree, saved: Path) -> None:
    import tarfile

    # Not `extractall`, which would follow a link that the task's branch holds.
    with tarfile.open(saved) as archive:
        for member in archive:
            source = archive.extractfile(member)
            assert source
            with open_parent(worktree.path, member.name, create=True) as (folder, leaf):
                with suppress(FileNotFoundError):
                    os.unlink(leaf, dir_fd=folder)
                with create_file(folder, leaf) as file:
                    shutil.copyfileobj(source, file)
                    os.fchmod(file.fileno(), member.mode)


def _names(worktree: Worktree, files: Snapshot) -> Iterator[str]:
    for name in only_here(worktree, files):
        found = dict(files_under(worktree.path, name))
        # Anything larger is taken for a build's output, a download or installed packages.
        if sum(each.st_size for each in found.values()) <= LARGE_BYTES:
            yield from (path for path, each in found.items() if stat.S_ISREG(each.st_mode))
    for inner in inner_repositories(files, worktree.start_commit):
        changes = changes_between(inner.files.git, inner.last_shared(), inner.files.tree)
        yield from (inner.prefix + name for name in [*(each.name for each in changes), *inner.files.left_out])
