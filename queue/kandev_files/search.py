"""Finding files by name."""

import re
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path

from kandev.core.errors import Refusal
from kandev.core.text import storable
from kandev_execution.executors import DIRECT
from kandev_files.contents import status_of
from kandev_files.name_cache import KEPT_FOLDERS, Listing, as_text, listing_of
from kandev_files.roots import NotPrepared, Root, root_of
from kandev_git.commands import HOOKS_OFF, Git, is_checkout
from kandev_tasks.models import Task
from kandev_worktrees.repositories import included_in

# The most that are ranked for each kind of match.
MOST_RANKED = 500


@dataclass(frozen=True)
class Found:
    paths: list[str]
    more: bool


@dataclass(frozen=True)
class Names:
    """File names as in `Listing.text`, for a regular expression to search."""

    text: str

    @cached_property
    def lowered(self) -> str:
        # The one letter whose lower case is longer, which would shift every place after it.
        return self.text.replace("İ", "i").lower()

    def matching(self, query: str) -> Iterator[str]:
        """Yield the paths with every word, ranked by the last: a whole name, its start, a part, a part of the path."""
        words = query.replace("İ", "i").lower().split() or ["/"]
        candidates = self._narrowed(words) if words[1:] else self
        word, seen = re.escape(words[-1]), set()
        for pattern in (f"/{word}\0", f"/{word}[^/\0]*\0", f"{word}[^/\0]*\0", f"{word}[^\0]*\0"):
            names = (name for name in candidates._with(pattern) if name not in seen)
            for name in sorted(set(islice(names, MOST_RANKED)), key=lambda name: (len(name), name)):
                seen.add(name)
                yield name

    def _with(self, pattern: str) -> Iterator[str]:
        for match in re.finditer(pattern, self.lowered):
            yield self.text[self.lowered.rfind("\0", 0, match.start()) + 2 : match.end() - 1]

    def _narrowed(self, words: list[str]) -> "Names":
        lowered = self.lowered.split("\0")
        places: Sequence[int] = range(len(lowered))
        for word in sorted(set(words), key=len, reverse=True):
            places = [place for place in places if word in lowered[place]]
        names = self.text.split("\0") if places else []
        return Names("".join(f"{names[place]}\0" for place in places))


# So that each keystroke need not lower the case of every name.
_names_in = lru_cache(KEPT_FOLDERS)(Names)


def find_files(task: Task, query: str, limit: int) -> Found:
    try:
        root = root_of(task)
    except NotPrepared:
        # What git tracks is what the sandbox will show.
        gits = {prefix: Git(row.path, DIRECT, HOOKS_OFF) for prefix, row in included_in(task.workspace).items()}
        text = "".join(as_text(git.attempt("ls-files", "-z").stdout, prefix) for prefix, git in gits.items())
        return _first(Names(text).matching(query), limit)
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
    return (name for name in _names_in(listing.text).matching(query) if _is_file(root, name))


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
        return stat.S_ISREG(status_of(root, name).st_mode)
    except Refusal:
        return False
