"""Gives a task's sandbox copies of the user's git hooks, so that a commit is checked inside as it is outside."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kandev.core.scratch import remove_folder
from kandev_execution.executors import DIRECT
from kandev_execution.shares import real
from kandev_git.commands import Git
from kandev_git.ref_files import RefFiles
from kandev_worktrees.models import Worktree
from kandev_worktrees.sandbox_layout import Layout
from kandev_worktrees.sandboxes.exchange import exchange_lock, inside_of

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
    return Git(repository, DIRECT).run("config", "--type=path", "core.hooksPath", ok=(0, 1))


def hooks_copy(layout: Layout) -> Path:
    """Name the copy that the agent cannot change."""
    return layout.root / "hooks"


def is_program(path: Path) -> bool:
    return path.is_file() and os.access(path, os.X_OK)


def copy_hooks(worktree: Worktree) -> None:
    """Copy them if they have changed. The clone's copy is writable, since `pre-commit install` writes there."""
    layout, setting = Layout.of(worktree), hooks_setting(worktree.repository_path)
    usual = Path(layout.read_note("common"), "hooks")
    sources = {hooks_copy(layout): Path(worktree.repository_path, setting or usual), layout.clone / "hooks": usual}
    with exchange_lock(layout):
        found = {target: list(_files_in(source, Path(worktree.repository_path))) for target, source in sources.items()}
        stamps = [[str(path), path.stat().st_ctime_ns] for paths in found.values() for path in paths]
        if stamps == (layout.read_note("hooks") or []):
            return
        draft, old = layout.root / "hooks.new", layout.root / "hooks.old"
        for target, paths in found.items():
            for leftover in (draft, old):
                remove_folder(leftover)
            draft.mkdir()
            old.mkdir()
            for path in paths:
                copy = draft / path.relative_to(sources[target])
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, copy)
            # By renaming, which follows no link that the agent has put in the folder's place.
            with suppress(FileNotFoundError):
                target.rename(old / "hooks")
            draft.rename(target)
        remove_folder(old)
        # A stored clone may have its hooks turned off.
        if "/dev/null" in RefFiles(layout.clone).read("config"):
            inside_of(worktree).attempt("config", "--local", "--unset-all", "core.hooksPath", "^/dev/null$")
        layout.write_note("hooks", stamps)


def _files_in(folder: Path, checkout: Path) -> Iterator[Path]:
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
