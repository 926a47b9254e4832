"""Submodules, and other repositories inside a task's folder. Of each, the outer one stores only a commit's id."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from kandev_git.commands import Git
from kandev_git.rollback import changes_between
from kandev_git.snapshots import GITLINK, Snapshot
from kandev_git.trusted import TrustedGit


@dataclass(frozen=True)
class Inner:
    """A nested repository, compared with what exists outside the task's folder."""

    # The prefix of its files' paths.
    prefix: str
    files: Snapshot
    # For git's commands, the commits that its remotes or the task's base have.
    elsewhere: list[str]

    def last_shared(self) -> str:
        """Return the newest of its commits that exists elsewhere, or the empty tree."""
        git, head = self.files.git, self.files.head
        # The commit that the base has is known without the agent's word.
        if head in self.elsewhere:
            return head
        if head:
            boundary = ("rev-list", "--ignore-missing", "--boundary", head, "--not", *self.elsewhere, "--")
            own = _history_of(git).run(*boundary).split()
            if shared := next((line[1:] for line in own if line.startswith("-")), "" if own else head):
                if isinstance(git, TrustedGit):
                    git.copy_from_clone(shared)
                return shared
        return git.empty_tree()

    def has_own_work(self) -> bool:
        """Tell whether a merge of its commit's id would leave something out."""
        files, shared = self.files, self.last_shared()
        same_files = files.tree == files.git.tree_of(shared)
        return bool(files.left_out) or not same_files or files.head not in ("", shared)

    def own_commits(self) -> list[str]:
        """List the commits that exist only on its branches or in its stash."""
        tips = ["--ignore-missing", "HEAD", "refs/stash", "--branches"]
        return _history_of(self.files.git).subjects(*tips, "--not", *self.elsewhere)


def inner_repositories(files: Snapshot, since: str, prefix: str = "") -> Iterator[Inner]:
    """Yield each nested repository. `since` is the commit that the task's work is compared with."""
    for name, inside in files.inner.items():
        recorded = files.git.run("rev-parse", "--quiet", "--verify", f"{since}:{name}", ok=(0, 1)).split()
        inner = Inner(f"{prefix}{name}/", inside, ["--remotes", *recorded, *_fetched(_history_of(inside.git))])
        yield inner
        if inside.inner:
            yield from inner_repositories(inside, inner.last_shared(), inner.prefix)


def left_behind(files: Snapshot, since: str, known: list[str], own: set[str]) -> Iterator[str]:
    """Name each submodule that is still at a commit which the base has replaced, as after a merge in the folder.

    Ignore the history up to `known`, and the task's `own` merges.
    """
    log = ("log", "--format=%H", "--no-show-signature", "--ignore-missing", "--ignore-submodules=none")
    for change in changes_between(files.git, since, files.tree):
        search = (f"--find-object={change.new_blob}", since, "--not", *known, "--", f":(literal){change.name}")
        if change.new_mode == GITLINK and {*files.git.run(*log, *search).split()} - own:
            yield change.name


def has_submodules(git: Git) -> bool:
    return any(entry.startswith(GITLINK) for entry in git.items("ls-files", "--stage", "-z"))


def _history_of(git: Git) -> Git:
    """Return the git that knows its history and its remotes' branches. In a sandbox, that is the agent's."""
    return git.inside if isinstance(git, TrustedGit) else git


def _fetched(git: Git) -> list[str]:
    """List a shallow clone's boundary commits, since a clone of a tag has no remote branch to show their origin."""
    with suppress(FileNotFoundError), git.executor.open(git.own_folder() / "shallow") as shallow:
        return shallow.read().decode(errors="replace").split()
    return []
