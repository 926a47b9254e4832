"""Puts a checkout's files back after git has failed, or been killed, halfway through changing them.

Before git starts, each file that it will replace gets a second name in the git folder. Putting it back by that name
takes no free space and no filter, and keeps its mode and its time.
"""

import contextlib
import filecmp
import os
import shutil
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

import psutil

from kandev_git import sentences
from kandev_git.commands import Git, GitFailed
from kandev_git.snapshots import GITLINK

ABSENT = "000000"
# A second name changes a file's ctime, which git would take for an edit.
IGNORE_CTIME = ("-c", "core.trustCtime=false")
# The kernel's process table rounds its times.
SLACK_SECONDS = 2
NAMES_AT_ONCE = 200


@dataclass(frozen=True)
class Change:
    name: str
    old_mode: str
    new_mode: str
    old_blob: str
    new_blob: str


def changes_between(git: Git, old: str, new: str) -> list[Change]:
    items = git.items("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", old, new)
    return [Change(name, *item[1:].split()[:4]) for item, name in zip(items[::2], items[1::2], strict=True)]


@dataclass
class Rollback:
    """Undoes one change of `git`'s files from the tree `old` to the tree `new`."""

    git: Git
    token: str
    old: str
    new: str

    @cached_property
    def changes(self) -> list[Change]:
        return changes_between(self.git, self.old, self.new)

    @cached_property
    def _kept(self) -> Path:
        """Name the folder of hard links, which has this name only while it is complete."""
        return self.git.own_folder() / f"kandev-kept-{self.token}"

    @property
    def is_prepared(self) -> bool:
        return self._kept.exists()

    def prepare(self) -> None:
        partial = self._kept.with_suffix(".partial")
        try:
            partial.mkdir()
            for number, change in enumerate(self.changes):
                if path := self._file(change):
                    _link(path, partial / str(number))
            partial.rename(self._kept)
        except OSError as error:
            raise GitFailed(sentences.CANNOT_WRITE % self._about(error)) from None

    def put_back(self, spared: frozenset[str] = frozenset()) -> None:
        """Restore only what git wrote or removed, so that a person's later edits stay. It can be run again."""
        kept = {change: self._kept / str(number) for number, change in enumerate(self.changes)}
        kept = {change: copy for change, copy in kept.items() if change.name not in spared}
        try:
            touched = [change for change, copy in kept.items() if (path := self._file(change)) and _differ(path, copy)]
            for change in self._written_by_git(touched):
                self._path(change).unlink()
            for change in kept:
                if change.old_mode == ABSENT:
                    self._remove_empty_folders(change)
            for change, copy in kept.items():
                self._restore(change, copy)
        except OSError as error:
            raise GitFailed(sentences.HALF_CHANGED % self._about(error)) from None

    def unstage(self, spared: frozenset[str]) -> None:
        """Restore the index, which git writes after the files and before it moves the branch."""
        staged = self.git.items("diff-index", "--cached", "-z", "--ignore-submodules=none", self.old, "--")
        blobs = {name: item.split()[3] for item, name in zip(staged[::2], staged[1::2], strict=True)}
        taken = [each for each in self.changes if blobs.get(each.name) == each.new_blob and each.name not in spared]
        if taken:
            entries = "".join(f"{each.old_mode} {each.old_blob}\t{each.name}\0" for each in taken)
            self.git.run("update-index", "-z", "--index-info", stdin=entries)

    def discard(self) -> None:
        partial = self._kept.with_suffix(".partial")
        with contextlib.suppress(FileNotFoundError):
            self._kept.rename(partial)
        shutil.rmtree(partial, ignore_errors=True)

    def _about(self, error: OSError) -> dict[str, object]:
        return {"folder": self.git.folder, "cause": error.strerror}

    @cached_property
    def _top(self) -> Path:
        return Path(self.git.folder).resolve()

    def _path(self, change: Change) -> Path:
        return self._top / change.name

    def _is_inside(self, path: Path) -> bool:
        """Tell whether no link stands in place of one of its folders."""
        return os.path.realpath(path.parent) == str(path.parent)

    def _file(self, change: Change) -> Path | None:
        path = self._path(change)
        return path if (path.is_symlink() or path.is_file()) and self._is_inside(path) else None

    def _written_by_git(self, touched: list[Change]) -> list[Change]:
        touched = [change for change in touched if change.new_mode not in (ABSENT, GITLINK)]
        plain = [change for change in touched if not self._path(change).is_symlink()]
        blobs: dict[Change, str] = {}
        for start in range(0, len(plain), NAMES_AT_ONCE):
            batch = plain[start : start + NAMES_AT_ONCE]
            found = self.git.attempt("hash-object", "--", *(change.name for change in batch)).stdout.decode().split()
            blobs.update(zip(batch, found, strict=False))
        return [change for change in touched if blobs.get(change) == change.new_blob or self._was_cut_off(change)]

    def _was_cut_off(self, change: Change) -> bool:
        path = self._path(change)
        whole = self.git.attempt("cat-file", "--filters", f"{self.new}:{change.name}").stdout
        if path.is_symlink():
            return os.fsencode(os.readlink(path)) == whole  # noqa: PTH115 (a Path would tidy the target up)
        return path.stat().st_size <= len(whole) and whole.startswith(path.read_bytes())

    def _remove_empty_folders(self, change: Change) -> None:
        name = Path(change.name)
        for folder in [name, *name.parents[:-1]]:
            if self._is_inside(self._top / folder):
                with contextlib.suppress(OSError):
                    (self._top / folder).rmdir()

    def _restore(self, change: Change, copy: Path) -> None:
        path = self._path(change)
        if os.path.lexists(path) or not self._is_inside(path):
            return
        # A person may have put a file where its folder was.
        with contextlib.suppress(FileExistsError, NotADirectoryError):
            if os.path.lexists(copy):
                path.parent.mkdir(parents=True, exist_ok=True)
                _link(copy, path)
            elif change.old_mode == GITLINK:
                path.mkdir(parents=True)


def _link(source: Path, target: Path) -> None:
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:
        # Some file systems have no hard links, and the git folder may be on another.
        shutil.copy2(source, target, follow_symlinks=False)


def _differ(path: Path, copy: Path) -> bool:
    if not os.path.lexists(copy):
        return True
    if os.path.samestat(path.lstat(), copy.lstat()):
        return False
    if path.is_symlink() or copy.is_symlink():
        return not (path.is_symlink() and copy.is_symlink() and path.readlink() == copy.readlink())
    return path.stat().st_mode != copy.stat().st_mode or not filecmp.cmp(path, copy)


def clear_locks(git: Git, branch: str, since: datetime) -> None:
    """Remove the lock files that a git which was started after `since` left when it was killed."""
    began = since.timestamp()
    for name in ("index", "HEAD", "ORIG_HEAD", "AUTO_MERGE", "objects/maintenance", f"refs/heads/{branch}"):
        lock = Path(git.folder, git.run("rev-parse", "--git-path", name) + ".lock")
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            # A sandboxed agent's link may lead to a lock that is not its own.
            git.executor.open(lock).close()
            if (made := lock.stat().st_mtime) < began:
                continue
            if _git_is_running(git.folder, began - SLACK_SECONDS, made + SLACK_SECONDS):
                raise GitFailed(sentences.BUSY % git.folder)
            lock.unlink()


def _git_is_running(folder: str, earliest: float, latest: float) -> bool:
    """Look for a git that started between these times, which may be a person's and own the lock."""
    return any(
        process.info["name"] == "git"
        and process.info["cwd"] == os.path.realpath(folder)
        and earliest <= process.info["create_time"] <= latest
        for process in psutil.process_iter(["name", "cwd", "create_time"])
    )
