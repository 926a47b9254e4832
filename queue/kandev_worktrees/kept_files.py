"""Keeps a task's byproducts through archiving and backups, since a person may have written one while a command ran."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from django.conf import settings

from kandev.core.scratch import remove_folder
from kandev.core.text import new_id
from kandev_git.commands import GitFailed
from kandev_git.folder_names import key_of
from kandev_git.safe_paths import has_twin, open_folder, open_parent, stat_or_none
from kandev_git.tar_files import extract_tar, write_tar
from kandev_git.unsaved_files import outside_caches
from kandev_worktrees.ignored_files import end_command, to_keep
from kandev_worktrees.models import Worktree
from kandev_worktrees.task_files import byproducts_of, files_of

FOLDER = ".kept"
# The ending of their tar file in a backup.
PACKED = ".kept"


def kept_folder(worktree: Worktree) -> Path:
    return Path(settings.WORKTREES, FOLDER, key_of(worktree.path) or f"in-place-{worktree.pk}")


def kept_names(worktree: Worktree) -> list[str]:
    return sorted(path for path, found in _kept(worktree) if not stat.S_ISDIR(found.st_mode))


def keep_byproducts(worktree: Worktree) -> None:
    """Link them, so that the folder is whole if it is not removed after all."""
    for path, found in _worth_keeping(worktree):
        kept_folder(worktree).mkdir(0o700, parents=True, exist_ok=True)
        _link(worktree.path, path, found, str(kept_folder(worktree)))


def return_kept_files(worktree: Worktree) -> None:
    """Put them into the folder that was made again, as byproducts. On a failure they stay where they are."""
    if not (kept := _kept(worktree)):
        return
    with suppress(OSError, GitFailed):
        with files_of(worktree) as files:
            byproducts_of(worktree).begin(files.every_loose(), aside=[])
        try:
            for path, found in kept:
                _link(str(kept_folder(worktree)), path, found, worktree.path)
        finally:
            end_command(worktree, byproducts_of(worktree))
        remove_folder(kept_folder(worktree))


def pack_kept_files(worktree: Worktree, folder: Path) -> None:
    """Write those that archiving has kept, or would keep, into a backup's folder."""
    places = {path: kept_folder(worktree) / path for path, _found in _kept(worktree)}
    if worktree.is_on_disk:
        # A running test has set these aside.
        places |= byproducts_of(worktree).now_aside()
    present = {path for path, _found in _worth_keeping(worktree)}
    if names := sorted({*places, *present}):
        moved = {name: place for name, place in places.items() if name not in present}
        write_tar(worktree.path, names, folder / f"{kept_folder(worktree).name}{PACKED}", moved)


def unpack_kept_files(folder: Path) -> None:
    """Take them out of a backup's folder. They return to a task when its folder is made again."""
    for packed in folder.glob(f"*{PACKED}"):
        (target := Path(settings.WORKTREES, FOLDER, packed.stem)).mkdir(0o700, parents=True, exist_ok=True)
        extract_tar(str(target), packed)
        packed.unlink()


def _worth_keeping(worktree: Worktree) -> list[tuple[str, os.stat_result]]:
    if not (worktree.is_on_disk and byproducts_of(worktree).made) or worktree.is_behind_link:
        return []
    with files_of(worktree) as files:
        names = to_keep(worktree, files)
    return [(path, found) for _name, path, found in outside_caches(worktree.path, names)]


def _kept(worktree: Worktree) -> list[tuple[str, os.stat_result]]:
    folder = kept_folder(worktree)
    names = [path.name for path in folder.iterdir()] if folder.exists() else []
    return [(path, found) for _name, path, found in outside_caches(str(folder), names)]


def _link(source: str, path: str, found: os.stat_result, target: str) -> None:
    """Give it the same path in the target. If another file has that, it gets a name beside it."""
    if stat.S_ISDIR(found.st_mode):
        with suppress(OSError), open_folder(target, path, create=True):
            pass
    elif not has_twin(source, path, target):
        ending = f".kept-{new_id()[:4]}" if stat_or_none(target, path) else ""
        with open_parent(source, path) as (old, leaf), open_parent(target, path, create=True) as (new, _leaf):
            os.link(leaf, leaf + ending, src_dir_fd=old, dst_dir_fd=new, follow_symlinks=False)
