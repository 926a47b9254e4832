"""Gives a task's sandbox copies of the user's git hooks, so that a commit is checked inside as it is outside."""

import shutil
from contextlib import suppress
from pathlib import Path

from kandev.core.scratch import remove_folder
from kandev_git.hook_files import hook_files_in, hooks_setting
from kandev_git.ref_files import RefFiles
from kandev_worktrees.models import Worktree
from kandev_worktrees.sandbox_layout import Layout
from kandev_worktrees.sandboxes.exchange import exchange_lock, inside_of


def hooks_copy(layout: Layout) -> Path:
    """Name the copy that the agent cannot change."""
    return layout.root / "hooks"


def copy_hooks(worktree: Worktree) -> None:
    """Copy them if they have changed. The clone's copy is writable, since `pre-commit install` writes there."""
    layout, setting = Layout.of(worktree), hooks_setting(worktree.repository_path)
    usual = Path(layout.read_note("common"), "hooks")
    sources = {hooks_copy(layout): Path(worktree.repository_path, setting or usual), layout.clone / "hooks": usual}
    with exchange_lock(layout):
        found = {
            target: list(hook_files_in(source, Path(worktree.repository_path))) for target, source in sources.items()
        }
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
