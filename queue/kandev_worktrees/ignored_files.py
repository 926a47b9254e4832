"""Finds what a task's folder holds that git does not, and that would be lost with the folder."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path

from kandev_git.byproducts import Byproducts, fingerprint, sources_among, sources_in
from kandev_git.checkpoints.detail_store import DetailStore
from kandev_git.clones import ignore_in
from kandev_git.commands import GitFailed
from kandev_git.file_names import display_name
from kandev_git.git_settings import filters_in
from kandev_git.safe_paths import files_under, has_twin, stat_or_none
from kandev_git.snapshots import Snapshot
from kandev_git.trusted import TrustedGit
from kandev_worktrees.models import Worktree
from kandev_worktrees.sandbox_layout import Layout
from kandev_worktrees.task_files import byproducts_of, files_of

# Files with a filter that may strip something. Git LFS and git-crypt lose nothing.
FILTERED = (".", ":(exclude,attr:!filter)", ":(exclude,attr:filter=lfs)", ":(exclude,attr:filter=git-crypt)")


def only_here(worktree: Worktree, files: Snapshot) -> list[str]:
    """List the ignored files and folders, and the files of which a filter keeps a part from git.

    Left out is what the workspace's folder has too, and what a set-up or test made if it has not changed since.
    """
    found = (prefix + name for prefix, part in files.walk() for name in [*part.ignored, *_stripped(worktree, part)])
    names = filterfalse(byproducts_of(worktree).is_certain, found)
    return [
        name
        for name in names
        if not _is_from_setup(worktree, name) and not has_twin(worktree.path, name, worktree.repository_path)
    ]


def ignored_work(worktree: Worktree, files: Snapshot) -> list[str]:
    """List what git ignores and somebody may have meant to merge: no cache, and nothing that a command made."""
    names = filterfalse(byproducts_of(worktree).is_certain, files.every_ignored())
    # Tools mark a cache's folder with this file.
    uncached = (name for name in names if not stat_or_none(worktree.path, f"{name.rstrip('/')}/CACHEDIR.TAG"))
    shown = (display_name(name) for name in uncached if any(files_under(worktree.path, name)))
    return [name for name in shown if name not in worktree.setup_files]


def list_before_setup(folder: Path) -> list[str] | None:
    """Begin to watch what the set-up makes. List the files that only this folder has, or None if git cannot tell."""
    with suppress(GitFailed, Worktree.DoesNotExist):
        worktree = Worktree.objects.get(path=str(folder))
        end_command(worktree, byproducts_of(worktree))
        with files_of(worktree) as files:
            before = only_here(worktree, files)
            byproducts_of(worktree).begin(files.every_loose(), aside=[])
            return before
    return None


def record_setup_files(folder: Path, before: list[str] | None) -> None:
    """Record what the set-up command has made, even if it failed. What was there before it ran may be a person's."""
    if before is not None and (worktree := Worktree.objects.filter(path=str(folder)).first()):
        with suppress(GitFailed), files_of(worktree) as files:
            # Installed packages go into the row, so that no test has to walk them.
            record_byproducts(worktree, byproducts_of(worktree), files, files.every_byproduct())
            byproducts_of(worktree).spare(files.every_byproduct())
            made = {
                display_name(name): fingerprint(worktree.path, name)
                for name in {*only_here(worktree, files)} - {*before}
            }
            worktree.write(setup_files=worktree.setup_files | made)


def begin_test(worktree: Worktree, files: Snapshot) -> Byproducts:
    """Begin to watch what the test makes, and set aside the new source files that a merge would leave behind."""
    left, since = byproducts_of(worktree), DetailStore.of(worktree.path).checkout().st_mtime_ns
    made = (
        name
        for name in files.every_ignored()
        if name not in left.spared and display_name(name) not in worktree.setup_files
    )
    sources = [found for name in made if (found := sources_in(worktree.path, name, since)) and not left.holds(name)]
    own = [name for found in sources for name in found if not stat_or_none(worktree.repository_path, name)]
    # A person may have created one of these while an earlier test ran.
    doubtful = sources_among(worktree.path, sorted({*files.every_byproduct()} - {*left.spared}))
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


def _stripped(worktree: Worktree, files: Snapshot) -> Iterator[str]:
    known = Layout.of(worktree).read_note("tried") if isinstance(files.git, TrustedGit) else None
    if known is not None and {*filters_in(known)} <= {"lfs", "git-crypt"}:
        return
    if not (entries := files.git.items("ls-files", "--stage", "-z", "--", *FILTERED)):
        return
    since = DetailStore.of(worktree.path).checkout().st_mtime_ns
    for entry in entries:
        fields, _tab, name = entry.partition("\t")
        with suppress(OSError), files.git.executor.open(Path(files.git.folder, name)) as file:
            if fields.startswith("100") and os.fstat(file.fileno()).st_ctime_ns >= since:
                in_git = files.git.attempt("cat-file", "--filters", f"--path={name}", fields.split()[1]).stdout
                if file.read(len(in_git) + 1) != in_git:
                    yield name


def _is_from_setup(worktree: Worktree, name: str) -> bool:
    known = worktree.setup_files.get(display_name(name))
    return bool(known) and known == fingerprint(worktree.path, name)
