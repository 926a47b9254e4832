"""The one way to read a task's files: by git data that its agent cannot alter, and without what only commands made."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from kandev_git.byproducts import Byproducts
from kandev_git.checkpoints.detail_store import DetailStore
from kandev_git.commands import Git
from kandev_git.snapshots import Snapshot, snapshot_of
from kandev_worktrees.models import Worktree
from kandev_worktrees.sandboxes.exchange import inside_of, outside_of, trusted_of, try_exchange

# One for each of a task's worktrees, in their order.
Snapshots = dict[Worktree, Snapshot]


def reader_of(worktree: Worktree) -> Git:
    """Return the git for its snapshots and checkpoints. Of the repository's branches it knows only `tip`."""
    return trusted_of(worktree) if worktree.sandboxed else inside_of(worktree)


def has_commit(worktree: Worktree, ref: str) -> bool:
    """Tell whether the commit that the task has checked out has this ref of the repository in its history."""
    if not worktree.sandboxed:
        return inside_of(worktree).has("HEAD", ref)
    try_exchange(worktree, with_base=False)
    with trusted_of(worktree).on_spare_index() as git:
        return git.has(git.head.commit, outside_of(worktree).commit(ref))


def lacks_base(worktree: Worktree) -> bool:
    """Tell whether the base has a commit that the task lacks, other than a merge with just the task's own files."""
    git = outside_of(worktree)
    if not (tip := git.tip(worktree.base_branch)) or has_commit(worktree, f"refs/heads/{worktree.base_branch}"):
        return False
    merge = worktree.finished_merges().last()
    return not merge or merge.commit != tip or bool(git.attempt("diff-tree", "--quiet", tip, merge.work).returncode)


def byproducts_of(worktree: Worktree) -> Byproducts:
    return Byproducts.load(worktree.path, DetailStore.of(worktree.path).folder)


@contextmanager
def files_of(worktree: Worktree, *, keep: bool = False, git: Git | None = None) -> Iterator[Snapshot]:
    """Yield a snapshot. `git` is its `reader_of`, for a caller that has it already."""
    try_exchange(worktree, with_base=False)
    left = byproducts_of(worktree)
    with snapshot_of(git or reader_of(worktree), keep=keep, byproducts=left, base=worktree.base_branch) as files:
        yield files


@contextmanager
def all_files_of(
    worktrees: Sequence[Worktree], *, keep: bool = False, readers: Mapping[Worktree, Git] | None = None
) -> Iterator[Snapshots]:
    with ExitStack() as stack:
        yield {
            each: stack.enter_context(files_of(each, keep=keep, git=(readers or {}).get(each))) for each in worktrees
        }


def by_prefix(snapshots: Snapshots) -> dict[str, Snapshot]:
    """Map the prefix of each repository in the task's folder, inner ones too, to its snapshot."""
    return {prefix: part for each, files in snapshots.items() for prefix, part in files.walk(each.prefix)}
