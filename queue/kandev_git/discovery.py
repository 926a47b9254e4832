"""Finds the repositories that lie side by side in a folder, without running git."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kandev_execution.shares import data_folders, real, user_homes
from kandev_git.commands import is_checkout
from kandev_git.file_names import display_name

DEPTH = 2


def find_repositories(folder: str) -> list[str]:
    """List the prefix of each one's paths, such as `api/`. A folder that is itself a checkout gives "" alone."""
    top = Path(folder)
    if os.path.isdir(top) and is_checkout(top):  # noqa: PTH112 (a Path raises if it may not look)
        return [""]
    # These hold a person's keys and settings, and are no project.
    if real(top) in {Path("/"), *user_homes()}:
        return []
    found: dict[Path, str] = {}
    # One branch cannot be checked out twice, so of a repository's worktrees only the main one counts.
    for path in sorted(_checkouts_in(top, DEPTH, data_folders()), key=lambda path: ((path / ".git").is_file(), path)):
        with suppress(OSError):
            found.setdefault(_common_folder(path), f"{path.relative_to(top)}/")
    return sorted(found.values())


def _checkouts_in(folder: Path, depth: int, private: set[Path]) -> Iterator[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            path, name = Path(entry.path), entry.name
            is_plain = name[0] != "." and name != "node_modules" and name == display_name(name)
            with suppress(OSError):
                if not (is_plain and entry.is_dir(follow_symlinks=False)) or path in private:
                    continue
                if is_checkout(path):
                    yield path
                elif depth > 1:
                    yield from _checkouts_in(path, depth - 1, private)


def _common_folder(checkout: Path) -> Path:
    own = checkout / ".git"
    if own.is_file():
        own = checkout / os.fsdecode(own.read_bytes()).removeprefix("gitdir: ").strip()
    if (own / "commondir").is_file():
        own /= os.fsdecode((own / "commondir").read_bytes()).strip()
    return own.resolve(strict=True)
