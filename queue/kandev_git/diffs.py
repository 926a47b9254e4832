"""The files in which two trees differ, with their sizes, patches and pictures."""

import contextlib
import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from kandev.core.errors import NotFound
from kandev.core.text import storable
from kandev_git.commands import Git
from kandev_git.file_names import display_name

MAX_BYTES = 2**20
MAX_LINES = 5000
MAX_IMAGE_BYTES = 10 * 2**20
# Not SVG, which can hold scripts and is shown as text.
IMAGE_TYPES = {f".{name}": f"image/{name}" for name in ("png", "jpeg", "gif", "webp", "avif")} | {".jpg": "image/jpeg"}

LFS_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:(\w+)")
STATUSES = {"A": "added", "D": "deleted", "R": "renamed"}
DIFF = (
    # Git counts a larger file as binary, and does not read it.
    *("-c", f"core.bigFileThreshold={MAX_BYTES}", "-c", "diff.suppressBlankEmpty=false"),
    *("diff", "--find-renames", "--no-color", "--no-ext-diff", "--no-textconv", "--submodule=short"),
    "--ignore-submodules=none",
)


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
        content = self.diff.git.attempt("cat-file", "--filters", f"--path={name}", blob).stdout
        # It does not check the contents, which an agent can replace.
        pointer = LFS_POINTER.match(self.diff.git.attempt("cat-file", "blob", blob).stdout)
        if pointer and pointer[1].decode() != hashlib.sha256(content).hexdigest():
            raise NotFound
        return content

    @property
    def lines(self) -> int:
        return (self.added or 0) + (self.removed or 0)

    @property
    def hidden(self) -> str | None:
        """Say why it has no patch, if it has none."""
        if self.size > MAX_BYTES or self.lines > MAX_LINES:
            return "too_large"
        return "binary" if self.added is None else None


def read_listing(listing: list[str], folder: Path) -> Iterator[FileChange]:
    """Parse git's output, in which `--raw` gives each file's status and then `--numstat` gives its counts."""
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
