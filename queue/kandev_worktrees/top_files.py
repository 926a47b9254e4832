"""The top of a task's folder, if that holds several worktrees. No merge or undo takes its own files.

So a test is given those of the workspace's folder, which are what the merged work will lie beside.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from django.conf import settings

from kandev_git.byproducts import Byproducts
from kandev_git.file_names import display_name, first_few
from kandev_git.plain_files import PlainFiles
from kandev_git.safe_paths import files_under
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
        # A top that has outlasted the restore has newer files than the backup.
        if (saved := restored_top(worktrees[0])) and not any(each.is_ready_on_disk for each in worktrees):
            extract_tar(files.top, saved)
            saved.unlink()
        too_large = files.copy(patterns)
    except OSError as error:
        return [sentences.NOTHING_COPIED % error]
    return [sentences.TOO_LARGE_TO_COPY % first_few([*map(display_name, too_large)])] if too_large else []


def changed_at_top(worktree: Worktree) -> list[str]:
    files = top_files_of(worktree)
    return [display_name(name) for name in files.changed()] if files else []


def byproducts_at_top(worktree: Worktree) -> Byproducts | None:
    files = top_files_of(worktree)
    return files.byproducts() if files else None


def differing_at_top(worktree: Worktree) -> list[str]:
    files = top_files_of(worktree)
    return files.differing(_originals(worktree, files)) if files else []


def begin_test_at_top(worktree: Worktree) -> Byproducts | None:
    files = top_files_of(worktree)
    return files.begin_test(_originals(worktree, files)) if files else None


def end_command_at_top(worktree: Worktree, left: Byproducts | None) -> None:
    """End the watch that this record has open, if any. A file that the command wrote again counts as made by it."""
    # Somebody else may have ended it.
    with suppress(FileNotFoundError):
        if left and left.run:
            began = left.began_ns()
            left.put_back()
            written = (name for name in left.before if _is_written_since(left.top, name, began))
            left.before -= {*written}
            left.end(differing_at_top(worktree))


def swapped_at_top(left: Byproducts | None) -> list[str]:
    """List the files that the last test did not see as the task has them."""
    return [display_name(name) for name in sorted({*left.aside, *left.lent} - {""})] if left else []


def begin_setup_at_top(worktree: Worktree) -> list[str]:
    """Begin to watch what the set-up makes, and return what had changed before."""
    end_command_at_top(worktree, byproducts_at_top(worktree))
    if left := byproducts_at_top(worktree):
        left.spared = []
        left.begin(differing_at_top(worktree), aside=[])
    return changed_at_top(worktree)


def end_setup_at_top(worktree: Worktree, changed_before: list[str]) -> None:
    """Record what the set-up has made. No test is denied it, but only packages and caches are surely no person's."""
    if files := top_files_of(worktree):
        end_command_at_top(worktree, left := files.byproducts())
        left.spare(left.made)
        made = (name for name in files.changed() if display_name(name) not in changed_before)
        files.record([name for name in made if not any(outside_caches(files.top, [name]))])


def save_top(worktree: Worktree, folder: Path) -> None:
    """Write what only the top has into a backup's folder."""
    if files := top_files_of(worktree):
        target = folder / _saved_name(worktree)
        if (waiting := restored_top(worktree)) and not worktree.is_ready_on_disk:
            target.write_bytes(waiting.read_bytes())
            return
        aside = files.byproducts().now_aside()
        if names := sorted({*files.files_to_save(), *aside}):
            write_tar(files.top, names, target, aside)


def restored_top(worktree: Worktree) -> Path | None:
    path: Path = settings.HOME / FOLDER / _saved_name(worktree)
    return path if worktree.prefix and path.exists() else None


def _originals(worktree: Worktree, files: PlainFiles) -> set[str]:
    return files.originals(worktree.task.workspace.copy_files if worktree.task else [])


def _is_written_since(top: str, name: str, since_ns: int) -> bool:
    return any(found.st_mtime_ns > since_ns for _path, found in files_under(top, name))


def _saved_name(worktree: Worktree) -> str:
    return f"{Path(worktree.top).name}.top.tgz"
