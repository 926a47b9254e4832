"""Mends the paths in a task's folder that came along in a copy of the data folder."""

import os
from pathlib import Path

from kandev.core.errors import Conflict
from kandev.core.files import write_whole
from kandev_worktrees import sentences
from kandev_worktrees.models import Worktree
from kandev_worktrees.repository_lock import writing_to
from kandev_worktrees.sandbox_layout import Layout
from kandev_worktrees.sandboxes.exchange import inside_of


class OriginalInUse(Conflict):
    code = "folder_unavailable"


def adopt_copied_folder(worktree: Worktree) -> None:
    """Make the repository know the folder at its new path. Refuse while the original is there, with the same index."""
    if not worktree.path or not (original := _known_as(worktree)):
        return
    if worktree.sandboxed and (layout := Layout.of(worktree)).has_clone:
        write_whole(layout.pointer, f"gitdir: {layout.clone}\n")
        inside_of(worktree).run("config", "--replace-all", "include.path", str(layout.git_settings), "/settings$")
    if original.exists():
        raise OriginalInUse(sentences.COPIED_FOLDER % original)
    with writing_to(worktree.repository_path) as git:
        git.run("worktree", "repair", worktree.path)


def _known_as(worktree: Worktree) -> Path | None:
    """Return the other path at which git has this worktree, if it has."""
    try:
        if not (own := worktree.git_folder):
            return None
        known = Path(own, os.fsdecode((own / "gitdir").read_bytes()).strip()).parent.resolve()
    except OSError:
        return None
    return None if known == Path(worktree.path).resolve() else known
