"""Finds what a task's folder holds that git does not, and that would be lost with the folder."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from kandev_git.byproducts import Byproducts
from kandev_git.checkpoints.detail_store import DetailStore
from kandev_git.clones import ignore_in
from kandev_git.commands import GitFailed
from kandev_git.file_names import display_name
from kandev_git.git_settings import filters_in
from kandev_git.safe_paths import files_under, has_twin, stat_or_none
from kandev_git.snapshots import Snapshot
from kandev_git.trusted import TrustedGit
from kandev_git.unsaved_files import outside_caches, sources_among
from kandev_worktrees.models import Worktree
from kandev_worktrees.sandbox_layout import Layout
from kandev_worktrees.task_files import byproducts_of, files_of

# Files with a filter that may strip something. Git LFS and git-crypt lose nothing.
FILTERED = (".", ":(exclude,attr:!filter)", ":(exclude,attr:filter=lfs)", ":(exclude,attr:filter=git-crypt)")
# For one worktree. Archive asks about what does not fit.
MOST_KEPT_BYTES = 32 * 2**20


def only_here(worktree: Worktree, files: Snapshot) -> list[str]:
    """List what archiving would lose: ignored files and folders, and the files of which a filter keeps a part from git.

    Left out is what the workspace's folder has too, and the byproducts that are kept or need no keeping.
    """
    left = byproducts_of(worktree)
    stripped = (prefix + name for prefix, part in files.walk() for name in _stripped(worktree, prefix, part))
    made = {*filter(left.holds, files.every_ignored())}
    own = [name for name in [*files.every_ignored(), *stripped] if name not in made]
    unsaved = [name for name in own if not has_twin(worktree.path, name, worktree.repository_path)]
    return unsaved + _by_room(worktree, made)[1]


def to_keep(worktree: Worktree, files: Snapshot) -> list[str]:
    """List the byproducts that outlast the folder of an archived task."""
    return _by_room(worktree, filter(byproducts_of(worktree).holds, files.every_ignored()))[0]


def _by_room(worktree: Worktree, byproducts: Iterable[str]) -> tuple[list[str], list[str]]:
    """Split those that a person may have written into the ones that there is room to keep, and the larger ones."""
    sizes: Counter[str] = Counter()
    unique = set()
    for name, path, found in outside_caches(worktree.path, byproducts):
        sizes[name] += found.st_size
        if name not in unique and not has_twin(worktree.path, path, worktree.repository_path):
            unique.add(name)
    names = sorted(unique, key=lambda name: (sizes[name], name))
    fitting = sum(total <= MOST_KEPT_BYTES for total in accumulate(sizes[name] for name in names))
    return sorted(names[:fitting]), sorted(names[fitting:])


def ignored_work(worktree: Worktree, files: Snapshot) -> list[str]:
    """List what git ignores and somebody may have meant to merge: no cache, and nothing that a command made."""
    left = byproducts_of(worktree)
    names = (name for name in files.every_ignored() if not (left.is_installed(name) or left.holds(name)))
    # Tools mark a cache's folder with this file.
    uncached = (name for name in names if not stat_or_none(worktree.path, f"{name.rstrip('/')}/CACHEDIR.TAG"))
    return [display_name(name) for name in uncached if any(files_under(worktree.path, name))]


def unmerged_byproducts(worktree: Worktree, files: Snapshot) -> list[str]:
    """List those that a merge would take, had they been written at another time. Packages and caches are left out."""
    found = outside_caches(worktree.path, files.every_byproduct())
    return sorted({display_name(name) for name, _path, _found in found})


def begin_setup(worktree: Worktree) -> None:
    """Begin to watch what the set-up makes. If git cannot tell, all of it counts as work."""
    with suppress(GitFailed):
        end_command(worktree, byproducts_of(worktree))
        with files_of(worktree) as files:
            # What a failed run has installed is looked at again.
            (left := byproducts_of(worktree)).spared = []
            left.begin(files.every_loose(), aside=[])


def end_setup(worktree: Worktree) -> None:
    """Record what the set-up command has made, even if it failed. No test is denied any of it."""
    with suppress(GitFailed):
        end_command(worktree, left := byproducts_of(worktree))
        left.spare(left.made)


def begin_test(worktree: Worktree, files: Snapshot) -> Byproducts:
    """Begin to watch what the test makes, and set aside the new source files that a merge would leave behind."""
    left, checkout = byproducts_of(worktree), DetailStore.of(worktree.path).get_or_create_stamp()
    # An unrecorded checkout has no record of what its set-up made either, so new means since its stamp was written.
    since = checkout.st_mtime_ns or checkout.st_ctime_ns
    spared = {*left.spared}
    ignored = (name for name in files.every_ignored() if name not in spared and not left.holds(name))
    own = [
        name
        for name in sources_among(worktree.path, ignored, since)
        if not stat_or_none(worktree.repository_path, name)
    ]
    # A person may have created one of these while an earlier test ran.
    doubtful = sources_among(worktree.path, {*files.every_byproduct()} - spared)
    left.begin(files.every_loose(), aside=own + doubtful)
    return left


def end_command(worktree: Worktree, left: Byproducts) -> None:
    """End the watch that this record has open, if any."""
    if left.run:
        left.put_back()
        with files_of(worktree) as files:
            record_byproducts(worktree, left, files, files.every_ignored())


def record_byproducts(worktree: Worktree, left: Byproducts, files: Snapshot, names: list[str]) -> None:
    left.end(names)
    # So that the agent's `git add --all` does not put them into the history. With no sandbox, that file is the user's.
    if worktree.sandboxed:
        ignore_in(Layout.of(worktree).clone, files.byproducts)


def _stripped(worktree: Worktree, prefix: str, files: Snapshot) -> Iterator[str]:
    known = Layout.of(worktree).read_note("tried") if isinstance(files.git, TrustedGit) and not prefix else None
    if known is not None and {*filters_in(known)} <= {"lfs", "git-crypt"}:
        return
    if not (entries := files.git.items("ls-files", "--stage", "-z", "--", *FILTERED)):
        return
    since = DetailStore.of(worktree.path).get_or_create_stamp().st_mtime_ns
    for entry in entries:
        fields, _tab, name = entry.partition("\t")
        with suppress(OSError), files.git.executor.open(Path(files.git.folder, name)) as file:
            if fields.startswith("100") and os.fstat(file.fileno()).st_ctime_ns >= since:
                in_git = files.git.attempt("cat-file", "--filters", f"--path={name}", fields.split()[1]).stdout
                if file.read(len(in_git) + 1) != in_git:
                    yield name
