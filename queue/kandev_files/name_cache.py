"""The names of a task's files. Each keystroke is a search, so they are cached, and only changed folders are reread."""

import os
import re
import time
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from kandev.core.database import slow_executor
from kandev_execution.executors import Executor
from kandev_files.names import Names
from kandev_files.roots import Root, as_refusal, is_git
from kandev_git.commands import Git
from kandev_git.safe_paths import open_folder

# For what no watched time shows: a first file in a folder that had none, or `git add --force`.
KEPT_SECONDS = 15
KEPT_FOLDERS = 4
# A file system's clock lags by up to a tick.
TICK_SECONDS = 0.02
MOST_WALKED = 100_000
# With more entries in the changed folders, it is as quick to list everything.
MOST_ASKED = 500
UNTRACKED = ("--others", "--exclude-standard")
# These decide what is listed in other folders too.
RULES = ("/.gitignore", "/.gitmodules")


@dataclass(frozen=True)
class Listing:
    """A folder's file names. A name may be there twice, or be gone."""

    names: Names
    listed_at: float
    # When each folder and each file of rules last changed. None if that may have been after it was read.
    changed_at: dict[str, int | None]
    # The next listing, once this one is old.
    renewal: "Future[Listing] | None" = field(default=None, compare=False)


_kept: dict[tuple[Path, bool], Listing] = {}


def listing_of(root: Root, *, wait: bool = False) -> Listing:
    """Return the folder's names. An old listing is renewed in the background, and used meanwhile unless `wait`."""
    key = root.path, bool(root.worktree and root.worktree.sandboxed)
    listing = _kept.pop(key, None)
    if listing and listing.renewal and (wait or listing.renewal.done()):
        listing = listing.renewal.result()
    listing = (listing and _updated(listing, root)) or _list_all(root.path, _gits_in(root))
    if not listing.renewal and time.time() > listing.listed_at + KEPT_SECONDS:
        listing = replace(listing, renewal=slow_executor.submit(_list_all, root.path, _gits_in(root)))
    _kept[key] = listing
    for oldest in list(_kept)[:-KEPT_FOLDERS]:
        _kept.pop(oldest, None)
    return listing


def as_text(listing: bytes, prefix: str = "") -> str:
    """Convert git's output to the form of `Names.text`."""
    start = os.fsencode(f"/{prefix}")
    return os.fsdecode((start + listing.replace(b"\0", b"\0" + start)).removesuffix(start))


def _gits_in(root: Root) -> dict[str, Git]:
    """Map each repository's prefix to its git."""
    several: dict[str, Executor] = {each.prefix: each.executor for each in root.worktrees if each.prefix}
    executors = (several or {"": root.executor}).items()
    return {
        prefix: Git(str(root.path / prefix), executor)
        for prefix, executor in executors
        if (root.path / prefix / ".git").exists()
    }


def _list_all(top: Path, gits: dict[str, Git]) -> Listing:
    began = time.time()
    text = "".join(as_text(_known_to(git), prefix) for prefix, git in gits.items())
    if not (text and "" in gits):
        text += as_text(_walked(top, gits))
    return Listing(Names.of(text), began, _times(top, _to_watch(text), began))


def _updated(listing: Listing, root: Root) -> Listing | None:
    """Add the files of the folders that have changed. Return None if everything must be listed again."""
    top, began = root.path, time.time()
    times = _times(top, listing.changed_at, began)
    changed = [name for name, old in listing.changed_at.items() if old is None or old != times.get(name)]
    if not changed:
        return listing
    entries = [entry for name in changed for entry in _entries_in(top, name) if entry not in times]
    if len(entries) > MOST_ASKED or any(name.endswith(RULES) for name in [*changed, *entries]):
        return None
    added = ""
    for prefix, git in _gits_in(root).items():
        own = [name.removeprefix(f"/{prefix}") for name in entries if name.startswith(f"/{prefix}")]
        entries = [name for name in entries if not name.startswith(f"/{prefix}")]
        if own:
            # Most of git's time would go into reading the index. Without one, every file counts as untracked.
            done = git.having(GIT_INDEX_FILE="").attempt(
                "--literal-pathspecs", "ls-files", "-z", *UNTRACKED, "--", *own
            )
            # A name that ends in a slash is another repository's.
            if done.returncode or b"/\0" in done.stdout:
                return None
            added += as_text(done.stdout, prefix)
    if entries:
        return None
    return replace(listing, names=listing.names.plus(added), changed_at=_times(top, _to_watch(added), began) | times)


def _to_watch(text: str) -> set[str]:
    """List the folders above these files, and the files of rules among them."""
    names = text.split("\0")
    folders = {name.rpartition("/")[0] for name in names}
    above = {folder[: slash.start()] for folder in folders for slash in re.finditer("/", folder)}
    return {*folders, *above, *(name for name in names if name.endswith(RULES))}


def _times(top: Path, names: Iterable[str], read_at: float) -> dict[str, int | None]:
    times: dict[str, int | None] = {}
    start, sure_before = str(top), (read_at - TICK_SECONDS) * 1e9
    for name in names:
        try:
            changed_at = os.lstat(start + name).st_ctime_ns
        except OSError:
            continue
        times[name] = changed_at if changed_at < sure_before else None
    return times


def _entries_in(top: Path, folder: str) -> list[str]:
    with suppress(OSError), open_folder(top, folder.lstrip("/")) as handle:
        return [f"{folder}/{name}" for name in os.listdir(handle) if not is_git(name)]  # noqa: PTH208
    return []


def _known_to(git: Git) -> bytes:
    """List tracked and new files, but not ignored ones."""
    # Git cannot do both in one call.
    has_submodules = Path(git.folder, ".gitmodules").exists()
    calls = [("--recurse-submodules",), UNTRACKED] if has_submodules else [("--cached", *UNTRACKED)]
    return b"".join(git.attempt("ls-files", "-z", *flags).stdout for flags in calls)


def _walked(top: Path, skipped: Collection[str]) -> bytes:
    def names() -> Iterator[bytes]:
        for folder, folders, files, _handle in os.fwalk(top):
            prefix = f"{folder}/".removeprefix(f"{top}/")
            shown = (name for name in folders if not name.startswith(".") and name != "node_modules")
            folders[:] = [name for name in shown if f"{prefix}{name}/" not in skipped]
            yield from (os.fsencode(f"{prefix}{name}\0") for name in files)

    with as_refusal():
        return b"".join(islice(names(), MOST_WALKED))
