"""Disk space that the server holds back, so that on a full disk it can still say so, and delete what filled it.

It is a file with no name, which no backup sees and which goes with the process.
"""

import os
import shutil
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO

from django.conf import settings

LARGEST, SHARE_OF_DISK = 30 * 2**20, 0.1
# It is given up a part at a time, since whatever fills the disk may take the first.
PARTS = 3

_files: dict[Path, IO[bytes]] = {}
_lock = threading.Lock()


def data_disks() -> list[Path]:
    """Return a folder on the data folder's disk, and one on the worktrees' if that is another."""
    folders = [folder for folder in (settings.WORKTREES, settings.HOME) if folder.exists()]
    return list({folder.stat().st_dev: folder for folder in folders}.values())


def reserve_spare_space() -> None:
    """Take the space, or take it again, on each disk that has plenty."""
    with _lock:
        for folder in data_disks():
            space = shutil.disk_usage(folder)
            if space.free > 3 * (size := _size_on(space.total)):
                with suppress(OSError):
                    if folder not in _files:
                        _files[folder] = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
                    _grow(_files[folder], size)


def give_up_spare_space() -> None:
    """Free a part of it on each disk that is full."""
    with _lock:
        for folder, file in _files.items():
            with suppress(OSError):
                space = shutil.disk_usage(folder)
                if space.free < (part := _size_on(space.total) // PARTS):
                    file.truncate(max(0, file.seek(0, os.SEEK_END) - (part - space.free)))


def _size_on(total: int) -> int:
    return min(LARGEST, int(total * SHARE_OF_DISK))


def _grow(file: IO[bytes], size: int) -> None:
    if (missing := size - file.seek(0, os.SEEK_END)) <= 0:
        return
    if sys.platform == "linux":
        os.posix_fallocate(file.fileno(), 0, size)
    else:
        file.write(os.urandom(missing))
