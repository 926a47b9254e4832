"""One folder's entries, and one file's contents."""

import hashlib
import heapq
import os
import stat
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from django.utils.translation import gettext as _

from kandev.core.errors import Conflict, Refusal
from kandev.core.text import storable
from kandev_files.roots import Root, is_git
from kandev_git.diffs import IMAGE_TYPES, MAX_BYTES, MAX_IMAGE_BYTES
from kandev_git.file_names import display_name

MAX_ENTRIES = 2000


class NotAFile(Conflict):
    code = "not_a_file"


class NotText(Conflict):
    code = "binary_file"


class Huge(Conflict):
    code = "file_too_large"


@dataclass(frozen=True)
class Entry:
    name: str
    path: str
    # "folder", "file", or "other" for what cannot be opened.
    kind: str
    size: int | None = None


@dataclass(frozen=True)
class Listing:
    path: str
    entries: list[Entry]
    total: int


@dataclass(frozen=True)
class File:
    # With links followed.
    location: Path
    content: bytes
    status: os.stat_result

    @property
    def version(self) -> str:
        return hashlib.sha256(self.content).hexdigest()[:32]

    @property
    def is_small_text(self) -> bool:
        return len(self.content) <= MAX_BYTES and b"\0" not in self.content

    @cached_property
    def text(self) -> str:
        if b"\0" in self.content:
            raise NotText(_("This is a binary file, or text in UTF-16, so it is not shown."))
        return self.content.decode("utf-8-sig", errors="replace")


def list_folder(root: Root, name: str) -> Listing:
    """List its entries, with folders first."""
    folder, asked = root.resolve(name), PurePosixPath(name)
    if stat.S_ISREG(stat_of(root, name).st_mode):
        raise NotAFile(_("This is a file, and not a folder."))
    with root.opened(folder) as handle, os.scandir(handle) as scan:
        found = [each for each in scan if not is_git(each.name)]
        first = heapq.nsmallest(MAX_ENTRIES, found, lambda each: (not each.is_dir(follow_symlinks=False), each.name))
        entries = [_entry(root, asked / each.name, each) for each in first]
    entries.sort(key=lambda entry: (entry.kind != "folder", entry.name.casefold()))
    return Listing("/".join(asked.parts), entries, len(found))


def _entry(root: Root, path: PurePosixPath, found: os.DirEntry[str]) -> Entry:
    # No request can spell a name that is not UTF-8.
    if storable(found.name) != found.name:
        return Entry(display_name(found.name), display_name(str(path)), "other")
    name, shown = found.name, str(path)
    try:
        status = stat_of(root, str(path)) if found.is_symlink() else found.stat(follow_symlinks=False)
    except (OSError, Refusal):
        return Entry(name, shown, "other")
    if stat.S_ISDIR(status.st_mode):
        return Entry(name, shown, "folder")
    if stat.S_ISREG(status.st_mode):
        return Entry(name, shown, "file", status.st_size)
    return Entry(name, shown, "other")


def stat_of(root: Root, name: str) -> os.stat_result:
    path = root.resolve(name)
    with root.opened(path if path == root.path else path.parent) as folder:
        return os.fstat(folder) if path == root.path else os.stat(path.name, dir_fd=folder, follow_symlinks=False)


def read_file(root: Root, name: str, most_bytes: int = MAX_BYTES) -> File:
    path = root.resolve(name)
    if path == root.path:
        _require_file(stat_of(root, name))
    with root.opened(path.parent) as folder:
        return read_in(folder, path, most_bytes)


def read_in(folder: int, path: Path, most_bytes: int = MAX_BYTES) -> File:
    # Opening a pipe would wake the program that waits to write to it.
    _require_file(os.stat(path.name, dir_fd=folder, follow_symlinks=False))
    # A link or a pipe may take the file's place even now.
    handle = os.open(path.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        _require_file(status := os.fstat(handle))
        with os.fdopen(handle, "rb", closefd=False) as file:
            content = file.read(most_bytes + 1)
    finally:
        os.close(handle)
    if len(content) > most_bytes:
        raise Huge(_("This file is larger than %d MiB, so it is not shown.") % (most_bytes // 2**20))
    return File(path, content, status)


def _require_file(status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise NotAFile(_("This is a folder, and not a file."))
    if not stat.S_ISREG(status.st_mode):
        raise NotAFile(_("This is a pipe, a socket or a broken link, and not a file."))


def image_type(name: str) -> str:
    """Return its media type, or "" if it is no image."""
    return (IMAGE_TYPES | {".svg": "image/svg+xml", ".ico": "image/x-icon"}).get(Path(name).suffix.lower(), "")


def read_image(root: Root, name: str) -> File:
    if not image_type(name):
        raise NotAFile(_("This file is not an image."))
    return read_file(root, name, MAX_IMAGE_BYTES)
