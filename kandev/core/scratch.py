"""Temporary folders that are cleaned up even after a crash. Each is locked for as long as it is in use."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

PREFIX = "kandev-scratch-"


@contextmanager
def temporary_folder(parent: Path | None = None) -> Iterator[Path]:
    made = Path(tempfile.mkdtemp(dir=parent))
    with _locked(made):
        # It gets the prefix only once it is locked, or a sweep could take it for abandoned.
        folder = made.rename(made.with_name(PREFIX + made.name))
        try:
            yield folder
        finally:
            remove_folder(folder)


def socket_folder() -> AbstractContextManager[Path]:
    return temporary_folder(_socket_parent())


def _socket_parent() -> Path:
    # The whole path of a Unix socket may have only 103 bytes on macOS, and 107 on Linux.
    usual = Path(tempfile.gettempdir()).resolve()
    return usual if len(bytes(usual)) <= 64 else Path("/tmp")


def delete_abandoned() -> None:
    parents = {Path(tempfile.gettempdir()), _socket_parent()}
    for folder in [folder for parent in parents for folder in parent.glob(f"{PREFIX}*")]:
        # It may be in use, just gone, or another account's.
        with suppress(OSError), _locked(folder):
            remove_folder(folder)


def remove_folder(folder: Path) -> None:
    """Delete a folder, even one with read-only subfolders, such as Go's module cache."""
    with suppress(OSError):
        for _path, _folders, _files, descriptor in os.fwalk(folder):
            os.fchmod(descriptor, 0o700)
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
