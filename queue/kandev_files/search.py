"""Finding files by name."""

import stat
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from kandev.core.errors import Refusal
from kandev.core.text import storable
from kandev_execution.executors import DIRECT
from kandev_files.contents import stat_of
from kandev_files.name_cache import Listing, as_text, listing_of
from kandev_files.names import Names
from kandev_files.roots import NotPrepared, Root, root_of
from kandev_git.commands import HOOKS_OFF, Git, is_checkout
from kandev_tasks.models import Task
from kandev_worktrees.repositories import included_in


@dataclass(frozen=True)
class Found:
    paths: list[str]
    more: bool


def find_files(task: Task, query: str, limit: int) -> Found:
    try:
        root = root_of(task)
    except NotPrepared:
        # What git tracks is what the sandbox will show.
        gits = {prefix: Git(row.path, DIRECT, HOOKS_OFF) for prefix, row in included_in(task.workspace).items()}
        text = "".join(as_text(git.attempt("ls-files", "-z").stdout, prefix) for prefix, git in gits.items())
        return _first(Names.of(text).matching(query), limit)
    listing = listing_of(root)
    found = _first(_files_matching(root, listing, query), limit)
    if listing.renewal and not found.paths:
        # The old listing may lack just this file.
        return _first(_files_matching(root, listing_of(root, wait=True), query), limit)
    return found


def _first(names: Iterator[str], limit: int) -> Found:
    paths = list(islice((name for name in names if name == storable(name)), limit + 1))
    return Found(paths[:limit], len(paths) > limit)


def _files_matching(root: Root, listing: Listing, query: str) -> Iterator[str]:
    # Git also names files that were deleted, and an agent can put any name into its index.
    return (name for name in listing.names.matching(query) if _is_file(root, name))


def is_ignored(root: Root, path: Path) -> bool:
    """Tell whether git ignores this resolved file. Outside a repository, tell whether its path has a hidden name."""
    top = next((folder for folder in path.parents if folder.is_relative_to(root.path) and is_checkout(folder)), None)
    if top is None:
        return any(part.startswith(".") for part in path.relative_to(root.path).parts)
    asked = Git(str(top), root.executor).attempt("check-ignore", "--quiet", "--", f"./{path.relative_to(top)}")
    # A repository may lie in an ignored folder.
    return asked.returncode != 1 or (top != root.path and is_ignored(root, top))


def _is_file(root: Root, name: str) -> bool:
    try:
        return stat.S_ISREG(stat_of(root, name).st_mode)
    except Refusal:
        return False
