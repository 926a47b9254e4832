"""Finding files by name. Each keystroke is a search, so a folder's names are cached until it changes."""

import os
import re
import stat
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from kandev.core.errors import Refusal
from kandev.core.text import storable
from kandev_execution.executors import DIRECT, Executor
from kandev_git.commands import HOOKS_OFF, Git, is_checkout
from kandev_tasks.models import Task
from kandev_worktrees.files.contents import status_of
from kandev_worktrees.files.roots import NotPrepared, Root, as_refusal, root_of
from kandev_worktrees.repositories import included_in

# For what the folders' times do not show: an edit of .gitignore, or a first file in a folder that had none.
KEPT_SECONDS = 15
KEPT_FOLDERS = 4
# A file system's clock lags by up to a tick.
TICK_SECONDS = 0.02
# The most that are ranked for each kind of match.
MOST_RANKED = 500
MOST_WALKED = 100_000


@dataclass(frozen=True)
class Found:
    paths: list[str]
    more: bool


@dataclass(frozen=True)
class Names:
    """A folder's file names in one string, as `/NAME` and a NUL each, for a regular expression to search."""

    text: str
    listed_at: float

    @cached_property
    def lowered(self) -> str:
        # The one letter whose lower case is longer, which would shift every place after it.
        return self.text.replace("İ", "i").lower()

    @cached_property
    def folders(self) -> set[str]:
        folders = {name.rpartition("/")[0] for name in self.text.split("\0")}
        return folders | {folder[: slash.start()] for folder in folders for slash in re.finditer("/", folder)}

    def is_current(self, root: Path) -> bool:
        if time.time() > self.listed_at + KEPT_SECONDS:
            return False
        top, since = str(root), self.listed_at - TICK_SECONDS
        try:
            return all(os.lstat(top + folder).st_ctime < since for folder in self.folders)
        except OSError:
            return False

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
        return Names("".join(f"{names[place]}\0" for place in places), self.listed_at)


_kept: dict[tuple[Path, bool], Names] = {}


def find_files(task: Task, query: str, limit: int) -> Found:
    try:
        root = root_of(task)
    except NotPrepared:
        # What git tracks is what the sandbox will show.
        gits = {prefix: Git(row.path, DIRECT, HOOKS_OFF) for prefix, row in included_in(task.workspace).items()}
        listing = b"".join(_prefixed(prefix, git.attempt("ls-files", "-z").stdout) for prefix, git in gits.items())
        names = _named(listing, time.time()).matching(query)
    else:
        # Git also names files that were deleted, and an agent can put any name into its index.
        names = (name for name in _names_in(root).matching(query) if _is_file(root, name))
    paths = list(islice((name for name in names if name == storable(name)), limit + 1))
    return Found(paths[:limit], len(paths) > limit)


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


def _names_in(root: Root) -> Names:
    key = root.path, bool(root.worktree and root.worktree.sandboxed)
    names = _kept.pop(key, None)
    if names is None or not names.is_current(root.path):
        began = time.time()
        names = _named(_listed(root), began)
    _kept[key] = names
    for oldest in list(_kept)[:-KEPT_FOLDERS]:
        _kept.pop(oldest, None)
    return names


def _named(listing: bytes, listed_at: float) -> Names:
    return Names(os.fsdecode(b"/" + listing.replace(b"\0", b"\0/"))[:-1], listed_at)


def _listed(root: Root) -> bytes:
    if not (several := {each.prefix: each for each in root.worktrees if each.prefix}):
        return _known_to_git(root.path, root.executor) or _walked(root, ())
    own = (_prefixed(prefix, _known_to_git(root.path / prefix, each.executor)) for prefix, each in several.items())
    return b"".join([*own, _walked(root, several)])


def _prefixed(prefix: str, listing: bytes) -> bytes:
    return b"".join(os.fsencode(prefix) + name + b"\0" for name in listing.split(b"\0")[:-1]) if prefix else listing


def _known_to_git(folder: Path, executor: Executor) -> bytes:
    """List tracked and new files, but not ignored ones. Outside a repository, list nothing."""
    if not (folder / ".git").exists():
        return b""
    git, new = Git(str(folder), executor=executor), ("--others", "--exclude-standard")
    # Git cannot do both in one call.
    calls = [["--recurse-submodules"], new] if (folder / ".gitmodules").exists() else [["--cached", *new]]
    return b"".join(git.attempt("ls-files", "-z", *flags).stdout for flags in calls)


def _walked(root: Root, skipped: Collection[str]) -> bytes:
    def names() -> Iterator[bytes]:
        for folder, folders, files, _handle in os.fwalk(root.path):
            prefix = f"{folder}/".removeprefix(f"{root.path}/")
            shown = (name for name in folders if not name.startswith(".") and name != "node_modules")
            folders[:] = [name for name in shown if f"{prefix}{name}/" not in skipped]
            yield from (os.fsencode(f"{prefix}{name}\0") for name in files)

    with as_refusal():
        return b"".join(islice(names(), MOST_WALKED))
