"""Finds the git folders in a folder that a sandbox shares with the user. Git outside runs what they hold."""

import os
import time
from collections.abc import Collection, Iterator
from pathlib import Path

# Kandev runs a dozen git commands for one look at a task, and a large folder takes a second to search.
CACHE_SECONDS = 10
BARE = {"HEAD", "objects", "refs"}

_cache: dict[tuple[Path, frozenset[str]], tuple[float, list[Path]]] = {}


def is_git_folder(path: Path) -> bool:
    return path.name == ".git" or all(os.path.lexists(path / name) for name in BARE)


def git_folders_in(folder: Path, skipped: frozenset[str], *, cached: bool) -> list[Path]:
    """List each .git and bare repository at any depth, and each folder that cannot be searched for them."""
    searched_at, found = _cache.get((folder, skipped), (None, []))
    if not cached or searched_at is None or time.monotonic() - searched_at > CACHE_SECONDS:
        found = [folder] if any(map(is_git_folder, folder.parents)) else list(_search(str(folder), skipped))
        _cache[folder, skipped] = time.monotonic(), found
    return found


def _search(top: str, skipped: Collection[str]) -> Iterator[Path]:
    folders = [top]
    while folders:
        folder = folders.pop()
        try:
            entries = {entry.name: entry for entry in os.scandir(folder)}
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            yield Path(folder)
            continue
        # An agent could close a folder, and open it again in its next sandbox.
        if entries.keys() >= BARE or not os.access(folder, os.X_OK):
            yield Path(folder)
            continue
        if own := entries.pop(".git", None):
            yield Path(own.path)
        folders += [
            each.path for each in entries.values() if each.is_dir(follow_symlinks=False) and each.path not in skipped
        ]
