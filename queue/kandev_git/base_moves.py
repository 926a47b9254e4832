"""Fast-forwards a branch with the files of its checkout, so that the move can be taken back even after a kill."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

from kandev_git.commands import HOOKS_OFF, Git
from kandev_git.rollback import IGNORE_CTIME, Rollback, changes_between, clear_locks
from kandev_git.snapshots import GITLINK

FAST_FORWARD = ("merge", "--quiet", "--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore")
FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")


@dataclass(frozen=True)
class BaseMove:
    repository: Git
    branch: str
    # The folder in which the branch was checked out, or "".
    checkout: str
    token: str
    old: str
    new: str

    @cached_property
    def git(self) -> Git:
        has_files = self.checkout and Path(self.checkout, ".git").exists()
        return self.repository.at(self.checkout) if has_files else self.repository

    @cached_property
    def rollback(self) -> Rollback:
        return Rollback(self.git, self.token, self.old, self.new)

    def incoming(self) -> set[str]:
        """List the files that the checkout would get. Git leaves a submodule's own files alone."""
        changes = self.rollback.changes if self.checkout else []
        return {change.name for change in changes if {change.old_mode, change.new_mode} != {GITLINK}}

    def in_the_way(self) -> list[str]:
        return sorted(self.incoming() & {*self.git.uncommitted()}) if self.checkout else []

    def prepare(self) -> None:
        if self.checkout:
            self.rollback.prepare()

    def run(self) -> None:
        """Move the branch. If somebody has committed meanwhile, this fails and their commit is kept."""
        if self.checkout and self.git.branch() == self.branch:
            self.git.run(*IGNORE_CTIME, *FAST_FORWARD, self.new)
        else:
            # Unlike update-ref, this also refuses a branch that is being rebased.
            self.repository.run(*FETCH, ".", f"{self.new}:refs/heads/{self.branch}")

    def clear_locks(self, since: datetime) -> None:
        clear_locks(self.git, self.branch, since)

    def has_landed(self) -> bool:
        return self.git.has(f"refs/heads/{self.branch}", self.new)

    def can_undo(self) -> bool:
        """Tell whether nobody has committed on top of the move, pushed it, or checked it out elsewhere."""
        git = self.repository
        is_pushed = git.run("for-each-ref", "--contains", self.new, f"refs/remotes/*/{self.branch}")
        is_elsewhere = checkout_of(git, self.branch) not in ("", self.checkout)
        return git.tip(self.branch) == self.new and not (is_pushed or is_elsewhere)

    def undo(self) -> None:
        """Move the branch back first, so that a kill leaves what `put_back` mends."""
        ref = f"refs/heads/{self.branch}"
        self.git.having(**HOOKS_OFF).run("update-ref", "-m", "kandev: undo a merge", ref, self.old, self.new)
        self.put_back()

    def put_back(self) -> None:
        """Restore the files and the index of a move that has not landed."""
        if self.rollback.is_prepared:
            # Somebody may have committed, or switched branches, before the server came back.
            theirs = frozenset(change.name for change in changes_between(self.git, self.old, "HEAD"))
            self.rollback.put_back(spared=theirs)
            self.rollback.unstage(spared=theirs)
        self.rollback.discard()


def checkout_of(repository: Git, branch: str) -> str:
    """Return the folder in which the branch is checked out, or ""."""
    # Where .git is a file, git names the git folder as the first checkout, even of a bare repository.
    folder = repository.run("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}")
    for git in (repository, repository.at(folder)):
        has_files = git.folder and Path(git.folder, ".git").exists()
        if has_files and git.branch() == branch and git.run("rev-parse", "--is-inside-work-tree") == "true":
            return git.folder
    return ""
