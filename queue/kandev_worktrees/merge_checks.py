"""What keeps a task's work from merging. Changes shows it beforehand, and Merge refuses with it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain

from kandev.core.errors import Refusal
from kandev_git.commands import UNFINISHED
from kandev_git.file_names import display_name
from kandev_git.sentences import SPARSE_INSIDE
from kandev_git.snapshots import Snapshot
from kandev_git.submodules import inner_repositories, left_behind
from kandev_git.trusted import TrustedGit
from kandev_worktrees import sentences
from kandev_worktrees.changes import RepositoryChanges
from kandev_worktrees.models import Worktree


def obstacle(parts: Iterable[RepositoryChanges]) -> str:
    """Return the first reason why these changes cannot be merged, or ""."""
    for part in parts:
        worktree, files = part.worktree, part.snapshot
        assert worktree
        assert files
        read_only = [str(sentences.READ_ONLY)] if part.has_work and not worktree.is_writable else []
        outside = _unfinished_outside(worktree)
        undone = _undoes_base(worktree, files, part.since)
        for reason in chain(read_only, _lacks_base(worktree, files), outside, undone, uncommittable(files, part.since)):
            return worktree.about(reason)
    return ""


@contextmanager
def naming_repository(worktree: Worktree) -> Iterator[None]:
    """Have a refusal name its repository."""
    try:
        yield
    except Refusal as refusal:
        if worktree.prefix:
            refusal.message = worktree.about(str(refusal))
            refusal.args = (refusal.message,)
        raise


def _lacks_base(worktree: Worktree, files: Snapshot) -> Iterator[str]:
    names = {"folder": worktree.path, "branch": worktree.branch, "base": worktree.base_branch}
    if not worktree.base_branch:
        yield (sentences.NO_BASE % names)
    elif not files.git.tip(worktree.base_branch):
        yield sentences.BASE_GONE % names


def _undoes_base(worktree: Worktree, files: Snapshot, since: str) -> Iterator[str]:
    if files.inner and since != worktree.start_commit:
        # What the task itself has merged, it may take back.
        merges = list(worktree.finished_merges())
        known = [worktree.start_commit, *(merge.work for merge in merges)]
        for name in left_behind(files, since, known, {merge.commit for merge in merges}):
            yield sentences.SUBMODULE_LEFT_BEHIND % {"name": display_name(name), "base": worktree.base_branch}


def _unfinished_outside(worktree: Worktree) -> Iterator[str]:
    """Look for a person's own merge or rebase, which leaves conflict markers and of which the clone knows nothing."""
    own = worktree.git_folder
    if worktree.sandboxed and own and any((own / name).exists() for name in UNFINISHED):
        yield (sentences.MERGE_UNFINISHED_OUTSIDE % worktree.path)


def uncommittable(files: Snapshot, since: str) -> Iterator[str]:
    """Yield each reason why a commit of these files would differ from what Changes shows."""
    if files.problem:
        yield files.problem
    if files.has_conflicts or files.git.has_unfinished_merge():
        yield str(sentences.MERGE_UNFINISHED)
    if isinstance(files.git, TrustedGit) and files.git.is_sparser_inside(files.reported):
        yield str(SPARSE_INSIDE)
    if not files.head:
        yield str(sentences.UNBORN_BRANCH)
    for name in files.written_over:
        yield sentences.SUBMODULE_ABSENT % display_name(name)
    for inner in inner_repositories(files, since):
        if inner.has_own_work():
            yield sentences.NESTED_REPOSITORY % display_name(inner.prefix.removesuffix("/"))
    if name := _unencrypted(files, since):
        yield sentences.WOULD_BE_UNENCRYPTED % display_name(name)


def _unencrypted(files: Snapshot, since: str) -> str:
    """Find a file whose git-crypt filter is not set up, as after `git-crypt lock`. Git would skip the filter."""
    git = files.git
    written = git.items("diff-tree", "-r", "-z", "--name-only", "--diff-filter=d", since, files.tree)
    for name, file in {used: file for file, used in git.filters_of([*written, *files.left_out]).items()}.items():
        if name.startswith("git-crypt") and not git.run("config", f"filter.{name}.clean", ok=(0, 1)):
            return file
    return ""
