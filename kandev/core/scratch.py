"""Temporary folders that a killed process does not leave for good. Each is locked for as long as it is in use."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PREFIX = "kandev-scratch-"


@contextmanager
def temporary_folder() -> Iterator[Path]:
    made = Path(tempfile.mkdtemp())
    with _locked(made):
        # Under this name before it is locked, a sweep could take it for abandoned.
        folder = made.rename(made.with_name(PREFIX + made.name))
        try:
            yield folder
        finally:
            remove_folder(folder)


def delete_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
        # It may be in use, just gone, or another account's.
        with suppress(OSError), _locked(folder):
            remove_folder(folder)


def remove_folder(folder: Path) -> None:
    """Go's module cache, for one, is made of folders that cannot be written to."""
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
