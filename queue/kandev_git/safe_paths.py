"""Reaches a path in a task's folder from outside its sandbox. No link is followed, since an agent may have made it."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedIOBase
from pathlib import Path, PurePosixPath

FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@contextmanager
def open_folder(top: str | Path, name: str, *, create: bool = False) -> Iterator[int]:
    """Yield its descriptor. A link on the way raises `OSError`."""
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts:
        raise FileNotFoundError(name)
    handle = os.open(top, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for part in path.parts:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(part, dir_fd=handle)
            handle, above = os.open(part, FOLDER, dir_fd=handle), handle
            os.close(above)
        yield handle
    finally:
        os.close(handle)


@contextmanager
def open_parent(top: str | Path, name: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
    """Yield the descriptor of the folder that holds this path, and its name in there."""
    folder, _slash, leaf = name.removesuffix("/").rpartition("/")
    with open_folder(top, folder, create=create) as handle:
        yield handle, leaf


def open_file(top: str | Path, name: str) -> BufferedIOBase:
    """Open a plain file for reading. Anything else, such as a pipe, is not found."""
    with open_parent(top, name) as (folder, leaf):
        handle = os.open(leaf, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    if not stat.S_ISREG(os.fstat(handle).st_mode):
        os.close(handle)
        raise FileNotFoundError(name)
    return os.fdopen(handle, "rb")


def create_file(folder: int, name: str) -> BufferedIOBase:
    """Open a new file that only its owner can read."""
    return os.fdopen(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb")


def stat_or_none(top: str | Path, name: str) -> os.stat_result | None:
    with suppress(OSError), open_parent(top, name) as (folder, leaf):
        return os.stat(leaf, dir_fd=folder, follow_symlinks=False)
    return None


def replace_file(top: str | Path, name: str, content: bytes) -> None:
    """Write it whole or not at all."""
    draft = f".kandev-{os.urandom(8).hex()}"
    with open_parent(top, name, create=True) as (folder, leaf):
        with create_file(folder, draft) as file:
            file.write(content)
        os.replace(draft, leaf, src_dir_fd=folder, dst_dir_fd=folder)


def files_under(top: str, name: str) -> Iterator[tuple[str, os.stat_result]]:
    """Yield its files and links, without the bytecode that Python writes wherever it reads."""
    found = stat_or_none(top, name)
    if found and not stat.S_ISDIR(found.st_mode):
        yield name, found
    elif found:
        for folder, folders, names in os.walk(Path(top, name)):
            folders.sort()
            for path in (Path(folder, each) for each in sorted([*names, *folders])):
                with suppress(OSError):
                    # An unreadable folder is listed itself, since its files cannot be.
                    is_open = stat.S_ISDIR((found := path.lstat()).st_mode) and os.access(path, os.R_OK | os.X_OK)
                    if not is_open and not path.match("__pycache__/*.pyc"):
                        yield str(path.relative_to(top)), found


def has_twin(top: str, name: str, other_top: str) -> bool:
    """Tell whether the other folder has the same file, or each file of this folder, under the same name."""
    try:
        return all(_is_same(top, path, found, other_top) for path, found in files_under(top, name))
    except OSError:
        return False


def _is_same(top: str, name: str, found: os.stat_result, other_top: str) -> bool:
    twin = Path(other_top, name)
    # A link has no contents to lose.
    if stat.S_ISLNK(found.st_mode):
        return twin.is_symlink()
    if twin.lstat().st_size != found.st_size:
        return False
    with open_file(top, name) as own, open_file(other_top, name) as other:
        return hashlib.file_digest(own, "sha256").digest() == hashlib.file_digest(other, "sha256").digest()
