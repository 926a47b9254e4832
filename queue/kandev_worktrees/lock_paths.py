"""Where the locks lie that processes share. A crash frees each of them."""

import hashlib
import os
from pathlib import Path

from django.conf import settings
from filelock import FileLock


def lock_path(name: str) -> Path:
    folder: Path = settings.WORKTREES / ".locks"
    return folder / name


def lock_name(subject: str | Path) -> str:
    return hashlib.sha256(os.fsencode(subject)).hexdigest()[:32]


def lock_on(subject: str | Path, purpose: str) -> FileLock:
    """Return the lock for one purpose on a folder or a task's id."""
    return FileLock(lock_path(f"{lock_name(subject)}.{purpose}"))
