"""Saves and restores what git's trees leave out of a folder.

That is a file's own bytes where a filter or a line ending changes them, its permissions, and empty folders.
"""

import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from io import BufferedIOBase
from typing import NamedTuple

from kandev_git import sentences
from kandev_git.checkpoints.detail_store import DetailStore
from kandev_git.commands import GitFailed
from kandev_git.safe_paths import create_file, open_file, open_folder, open_parent, stat_or_none
from kandev_git.snapshots import GITLINK, LARGE_BYTES, Snapshot

PERMISSIONS = 0o777
GIT_MODES = {"100644": 0o666, "100755": 0o777}


class Details(NamedTuple):
    """The digests of two tables in the store, for one repository of the folder."""

    # The mode of each file and folder that a checkout would not bring back, and the digest of its bytes if they differ.
    # A folder's name ends in a slash.
    details: str
    # The inode, size and time of what is not saved, by which it is found if a turn moves it.
    identities: str


def save_details(top: str, files: Snapshot) -> dict[str, Details]:
    """Save the modes and bytes that git's trees leave out. Call it before anything writes to the folder again."""
    store, saved = DetailStore.of(top), {}
    with _as_refusal(top):
        for prefix, part in files.walk():
            unsaved = {name: stat_or_none(top, prefix + name) for name in [*part.ignored, *part.left_out]}
            identities = {name: identity_of(found) for name, found in unsaved.items() if found}
            details = dict(_Scan(store, top, prefix, part).details())
            saved[prefix] = Details(store.add_json(details), store.add_json(identities))
    return saved


def identity_of(found: os.stat_result) -> list[int]:
    return [found.st_ino, found.st_size, found.st_mtime_ns]


class _Scan:
    def __init__(self, store: DetailStore, top: str, prefix: str, files: Snapshot) -> None:
        self.store, self.top, self.prefix, self.files = store, top, prefix, files
        checkout = store.get_or_create_stamp()
        self.since, self.permitted = checkout.st_mtime_ns, checkout.st_mode & PERMISSIONS
        self.skipped = {".git", *(name.removesuffix("/") for name in [*files.ignored, *files.left_out, *files.inner])}

    def details(self) -> Iterator[tuple[str, list[int | str]]]:
        folders = set()
        with open_folder(self.top, self.prefix) as handle:
            # This loop runs for every file before every turn.
            for entry in self.files.git.items("ls-files", "--stage", "-z"):
                fields, _tab, name = entry.partition("\t")
                folders.add(name.rpartition("/")[0])
                try:
                    is_touched = os.lstat(name, dir_fd=handle).st_ctime_ns >= self.since
                except OSError:
                    continue
                if fields.startswith(GITLINK):
                    self.skipped.add(name)
                elif is_touched and name not in self.skipped and (found := self._file(name, *fields.split()[:2])):
                    yield name, found
        yield from self._folders({*folders, *(above for name in folders for above in folders_of(name)), ""})

    def _file(self, name: str, git_mode: str, blob: str) -> list[int | str] | None:
        try:
            file = open_file(self.top, self.prefix + name)
        except OSError:
            return None
        with file:
            found = os.fstat(file.fileno())
            is_in_git = self._is_in_lfs(name, found.st_size) or _blob_id(file, found.st_size, blob) == blob
            mode, digest = found.st_mode & PERMISSIONS, "" if is_in_git else self.store.add(file)
        return [mode, digest] if digest or mode != GIT_MODES.get(git_mode, 0) & self.permitted else None

    def _is_in_lfs(self, name: str, size: int) -> bool:
        """Tell whether Git LFS stores this large file, which then needs no copy."""
        return size > LARGE_BYTES and self.files.git.filters_of([name])[name] == "lfs"

    def _folders(self, tracked: set[str]) -> Iterator[tuple[str, list[int | str]]]:
        waiting = list(tracked)
        while waiting:
            name = waiting.pop()
            with suppress(OSError):
                if name in tracked and os.lstat(f"{self.top}/{self.prefix}{name}").st_ctime_ns < self.since:
                    continue
                with open_folder(self.top, self.prefix + name) as handle, os.scandir(handle) as entries:
                    mode = os.fstat(handle).st_mode & PERMISSIONS
                    inside = [
                        f"{name}/{each.name}".lstrip("/") for each in entries if each.is_dir(follow_symlinks=False)
                    ]
                waiting += [each for each in inside if each not in tracked and each not in self.skipped]
                if name and (name not in tracked or mode != self.permitted):
                    yield f"{name}/", [mode, ""]


def folders_of(name: str) -> list[str]:
    return [name[:place] for place, letter in enumerate(name) if letter == "/"]


def _blob_id(file: BufferedIOBase, size: int, like: str) -> str:
    start = hashlib.new("sha1" if len(like) == 40 else "sha256", b"blob %d\0" % size)
    return hashlib.file_digest(file, lambda: start).hexdigest()


def restore_details(
    top: str,
    prefix: str,
    files: Snapshot,
    *,
    now: str,
    goal: str,
    written: Collection[str],
    is_spared: Callable[[str], bool],
) -> None:
    """Go from one table of details to another, once git has written the files in which their trees differ."""
    store = DetailStore.of(top)
    present, wanted = store.read_json(now) or {}, store.read_json(goal)
    if wanted is None:
        return
    # Their bytes are in no checkpoint, so they must stay.
    unsaved = {*files.ignored, *files.left_out}
    differing = [name for name in present if present[name] != wanted.get(name) and not is_spared(name.rstrip("/"))]
    with _as_refusal(top):
        stale = [name for name in differing if not name.endswith("/") and name not in written]
        for name in stale:
            # Git would take it for up to date.
            with open_parent(top, prefix + name) as (folder, leaf):
                os.unlink(leaf, dir_fd=folder)
        if stale:
            files.git.run("checkout-index", "--force", "-z", "--stdin", stdin="".join(f"{name}\0" for name in stale))
        for name in sorted((name for name in differing if name.endswith("/") and name not in wanted), reverse=True):
            with suppress(OSError), open_parent(top, prefix + name) as (folder, leaf):
                with open_folder(top, prefix + name) as own:
                    os.fchmod(
                        own, stat.S_IMODE(os.fstat(own).st_mode) | store.get_or_create_stamp().st_mode & PERMISSIONS
                    )
                os.rmdir(leaf, dir_fd=folder)
        # From the bottom up, since a folder's mode may forbid writing in it.
        for name, (mode, digest) in sorted(wanted.items(), reverse=True):
            if name.endswith("/"):
                # An ignored file may have taken its place.
                with suppress(OSError), open_folder(top, prefix + name, create=True) as own:
                    os.fchmod(own, stat.S_IMODE(os.fstat(own).st_mode) & ~PERMISSIONS | mode)
            elif name in written or (present.get(name) != [mode, digest] and name not in unsaved):
                _write(store, top, prefix + name, mode, digest)


def _write(store: DetailStore, top: str, name: str, mode: int, digest: str) -> None:
    if not digest:
        with suppress(FileNotFoundError), open_file(top, name) as file:
            os.fchmod(file.fileno(), mode)
        return
    with (store.folder / digest).open("rb") as saved, open_parent(top, name, create=True) as (folder, leaf):
        with suppress(FileNotFoundError):
            os.unlink(leaf, dir_fd=folder)
        with create_file(folder, leaf) as file:
            shutil.copyfileobj(saved, file)
            os.fchmod(file.fileno(), mode)


@contextmanager
def _as_refusal(top: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GitFailed(sentences.CANNOT_SAVE_FILES % {"folder": top, "cause": error.strerror or error}) from None
