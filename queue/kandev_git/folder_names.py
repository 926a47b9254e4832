"""The name under which a worktree's refs, stores and bundles are kept."""

import hashlib
import os
import re
from pathlib import Path

# Ends the name of a folder that holds several worktrees.
SEVERAL = ".repos"
HOLDER = re.compile(rf".+-[0-9a-f]{{8}}{re.escape(SEVERAL)}")


def key_of(worktree: str) -> str:
    """Return its folder's name. That of one among several is not unique, so it is named after their holder."""
    path = Path(worktree)
    for holder in reversed(path.parents[:2]):
        if HOLDER.fullmatch(holder.name):
            return f"{holder.name}+{hashlib.sha256(os.fsencode(path.relative_to(holder))).hexdigest()[:8]}"
    return path.name


def task_folder_in(key: str) -> str:
    return key.partition("+")[0]
