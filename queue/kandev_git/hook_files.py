"""Finds the user's git hooks, and those of them that a sandbox may have."""

import os
from collections.abc import Iterator
from pathlib import Path

from kandev_execution.executors import DIRECT
from kandev_execution.shares import real
from kandev_git.commands import Git

# The hooks that can refuse, and the one that sets a checkout up. The others act on the user's own, as by deploying it.
COPIED = (
    "pre-commit",
    "pre-merge-commit",
    "prepare-commit-msg",
    "commit-msg",
    "pre-applypatch",
    "pre-push",
    "post-checkout",
)
LEFT_OUTSIDE = ("post-*", "reference-transaction", "*.sample")


def hooks_setting(repository: str) -> str:
    """Read the user's core.hooksPath. A relative one starts from the top of each checkout."""
    return Git(repository, DIRECT).ask_settings("config", "--type=path", "core.hooksPath")


def is_program(path: Path) -> bool:
    return path.is_file() and os.access(path, os.X_OK)


def hook_files_in(folder: Path, checkout: Path) -> Iterator[Path]:
    """List the hooks and their helpers. A tracked link may be an agent's, so only one to a program is followed."""
    is_users_link = ".git" in folder.parts and folder.is_symlink()
    named = Path(os.path.normpath(folder.parent / folder.readlink() if is_users_link else folder))
    leads_elsewhere = named.is_relative_to(checkout) and (real(named) != named or named == checkout)
    if leads_elsewhere or not any(is_program(folder / name) for name in COPIED):
        return
    for path in sorted(folder.rglob("*")):
        top = Path(path.relative_to(folder).parts[0])
        is_wanted = top.name in COPIED or not any(map(top.match, LEFT_OUTSIDE))
        if is_wanted and (is_program(path) if path.is_symlink() else path.is_file()):
            yield path
