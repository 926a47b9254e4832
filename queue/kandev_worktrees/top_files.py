"""The top of a task's folder, if that holds several worktrees. No merge takes its own files, and no undo."""

from collections.abc import Sequence
from pathlib import Path

from django.conf import settings

from kandev_git.file_names import display_name
from kandev_git.plain_files import PlainFiles
from kandev_git.tar_files import extract_tar, write_tar
from kandev_git.unsaved_files import outside_caches
from kandev_worktrees import sentences
from kandev_worktrees.bundles import FOLDER
from kandev_worktrees.models import Worktree


def top_files_of(worktree: Worktree) -> PlainFiles | None:
    """Return them for the first worktree of several, so that a loop over all meets them once."""
    prefixes = [each.prefix for each in Worktree.objects.inside(worktree.top)] if worktree.prefix else []
    return PlainFiles(worktree.top, worktree.source, prefixes) if prefixes[:1] == [worktree.prefix] else None


def fill_top(worktrees: Sequence[Worktree], patterns: list[str]) -> list[str]:
    """Give it a backup's files, then those of the workspace's folder. Return notices for the task."""
    if not (files := top_files_of(worktrees[0])):
        return []
    try:
        if saved := restored_top(worktrees[0]):
            extract_tar(files.top, saved)
            saved.unlink()
        too_large = files.copy(patterns)
    except OSError as error:
        return [sentences.NOTHING_COPIED % error]
    return [sentences.TOO_LARGE_TO_COPY % ", ".join(map(display_name, too_large[:10]))] if too_large else []


def changed_at_top(worktree: Worktree) -> list[str]:
    files = top_files_of(worktree)
    return [display_name(name) for name in files.changed()] if files else []


def record_setup_at_top(worktree: Worktree, changed_before: list[str]) -> None:
    """Record what the set-up command has made. Only packages and caches are known not to be a person's."""
    if files := top_files_of(worktree):
        made = (name for name in files.changed() if display_name(name) not in changed_before)
        files.record([name for name in made if not any(outside_caches(files.top, [name]))])


def save_top(worktree: Worktree, folder: Path) -> None:
    """Write what only the top has into a backup's folder."""
    if files := top_files_of(worktree):
        target = folder / _saved_name(worktree)
        if waiting := restored_top(worktree):
            target.write_bytes(waiting.read_bytes())
        elif names := list(files.files_to_save()):
            write_tar(files.top, names, target)


def restored_top(worktree: Worktree) -> Path | None:
    path: Path = settings.HOME / FOLDER / _saved_name(worktree)
    return path if worktree.prefix and path.exists() else None


def _saved_name(worktree: Worktree) -> str:
    return f"{Path(worktree.top).name}.top.tgz"
