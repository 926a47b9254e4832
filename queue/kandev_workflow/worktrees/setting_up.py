"""A folder is made ready once, though a prompt, a terminal and the app may all be the first to need it."""

import asyncio
import hashlib
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from django.conf import settings
from filelock import FileLock, Timeout

from kandev.core.database import ahead_of_writes
from kandev_workflow.models import Worktree

SET_UP, SANDBOX = "set-up", "sandbox"
SETUP_SECONDS = 30 * 60


def bash(script: str) -> list[str]:
    return ["bash", "-e", "-o", "pipefail", "-c", script.replace("\r\n", "\n")]


def lock_on(folder: str | Path, purpose: str) -> FileLock:
    name = hashlib.sha256(os.fsencode(folder)).hexdigest()[:32]
    return FileLock(settings.WORKTREES / ".locks" / f"{name}.{purpose}")


def forget_locks(folder: str) -> None:
    for purpose in (SET_UP, SANDBOX):
        Path(lock_on(folder, purpose).lock_file).unlink(missing_ok=True)


@asynccontextmanager
async def turn_to_set_up(folder: Path) -> AsyncIterator[bool]:
    """Waits for whoever is at it, and says whether the set-up command has still to run."""
    lock = lock_on(folder, SET_UP)
    # Polled, since a thread that waited for it could not be cancelled.
    while True:
        with suppress(Timeout):
            lock.acquire(blocking=False)
            break
        await asyncio.sleep(0.2)
    try:
        yield await ahead_of_writes(Worktree.objects.filter(path=str(folder), stage=Worktree.Stage.CREATED).exists)
    finally:
        lock.release()
