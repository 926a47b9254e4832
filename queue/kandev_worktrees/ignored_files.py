"""Finds what a task's folder holds that git does not, and that would be lost with the folder."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedIOBase
from pathlib import Path

from kandev_git.commands import GitFailed
from kandev_git.file_names import display_name
from kandev_git.safe_paths import open_file, stat_or_none
from kandev_git.snapshots import Snapshot, snapshot_of
from kandev_worktrees.models import Worktree
from kandev_worktrees.sandboxes.exchange import inside_of
from kandev_worktrees.saved_files.detail_store import DetailStore

# Files with a filter that may strip something. Git LFS and git-crypt lose nothing.
FILTERED = (".", ":(exclude,attr:!filter)", ":(exclude,attr:filter=lfs)", ":(exclude,attr:filter=git-crypt)")


def only_here(worktree: Worktree, files: Snapshot) -> list[str]:
    """List the ignored files and folders, and the files of which a filter keeps a part from git.

    Left out is what the workspace's folder has too, and what the set-up command made if it has not changed since.
    """
    names = [prefix + name for prefix, part in files.walk() for name in [*part.ignored, *_stripped(worktree, part)]]
    return [name for name in names if not _is_from_setup(worktree, name) and not _has_twin(worktree, name)]


def ignored_work(worktree: Worktree, files: Snapshot) -> list[str]:
    """List what git ignores and somebody may have meant to merge: no cache, and nothing that the set-up made."""
    names = (prefix + name for prefix, part in files.walk() for name in part.ignored)
    # Tools mark a cache's folder with this file.
    uncached = (name for name in names if not stat_or_none(worktree.path, f"{name.rstrip('/')}/CACHEDIR.TAG"))
    shown = (display_name(name) for name in uncached if any(files_under(worktree, name)))
    return [name for name in shown if name not in worktree.setup_files]


def list_before_setup(folder: Path) -> list[str] | None:
    """List the files that only this folder has, or return None if git cannot tell."""
    with suppress(GitFailed, Worktree.DoesNotExist):
        worktree = Worktree.objects.get(path=str(folder))
        with snapshot_of(inside_of(worktree)) as files:
            return only_here(worktree, files)
    return None


def record_setup_files(folder: Path, before: list[str] | None) -> None:
    """Record what the set-up command has made. What was there before it ran may be a person's."""
    worktree, after = Worktree.objects.filter(path=str(folder)).first(), list_before_setup(folder)
    if worktree and before is not None and after is not None:
        made = {display_name(name): _fingerprint(worktree, name) for name in {*after} - {*before}}
        worktree.write(setup_files=made)


def _stripped(worktree: Worktree, files: Snapshot) -> Iterator[str]:
    if not (entries := files.git.items("ls-files", "--stage", "-z", "--", *FILTERED)):
        return
    since = DetailStore.of(worktree).checkout().st_mtime_ns
    for entry in entries:
        fields, _tab, name = entry.partition("\t")
        with suppress(OSError), files.git.executor.open(Path(files.git.folder, name)) as file:
            if fields.startswith("100") and os.fstat(file.fileno()).st_ctime_ns >= since:
                in_git = files.git.attempt("cat-file", "--filters", f"--path={name}", fields.split()[1]).stdout
                if file.read(len(in_git) + 1) != in_git:
                    yield name


def files_under(worktree: Worktree, name: str) -> Iterator[tuple[str, os.stat_result]]:
    """Yield its files and links, without the bytecode that Python writes wherever it reads."""
    found = stat_or_none(worktree.path, name)
    if found and not stat.S_ISDIR(found.st_mode):
        yield name, found
    elif found:
        for folder, folders, names in os.walk(Path(worktree.path, name)):
            folders.sort()
            for path in (Path(folder, each) for each in sorted([*names, *folders])):
                with suppress(OSError):
                    # An unreadable folder is listed itself, since its files cannot be.
                    is_open = stat.S_ISDIR((found := path.lstat()).st_mode) and os.access(path, os.R_OK | os.X_OK)
                    if not is_open and not path.match("__pycache__/*.pyc"):
                        yield str(path.relative_to(worktree.path)), found


def _fingerprint(worktree: Worktree, name: str) -> str:
    digest = hashlib.sha256()
    for path, found in files_under(worktree, name):
        digest.update(ascii((path, found.st_size, found.st_mtime_ns)).encode())
    return digest.hexdigest()[:32]


def _is_from_setup(worktree: Worktree, name: str) -> bool:
    known = worktree.setup_files.get(display_name(name))
    return bool(known) and known == _fingerprint(worktree, name)


def _has_twin(worktree: Worktree, name: str) -> bool:
    try:
        return all(_is_same(worktree, path, found) for path, found in files_under(worktree, name))
    except OSError:
        return False


def _is_same(worktree: Worktree, name: str, found: os.stat_result) -> bool:
    twin = Path(worktree.repository_path, name)
    # A link has no contents to lose.
    if stat.S_ISLNK(found.st_mode):
        return twin.is_symlink()
    if twin.lstat().st_size != found.st_size:
        return False
    with open_file(worktree.path, name) as own, open_file(worktree.repository_path, name) as other:
        return _digest(own) == _digest(other)


def _digest(file: BufferedIOBase) -> bytes:
    return hashlib.file_digest(file, "sha256").digest()
