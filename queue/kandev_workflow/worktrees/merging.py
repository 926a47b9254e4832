"""Commits a task's work and merges it into its base branch.

Both commits are built beside the branches and the files. Only a finished merge moves anything.
"""

from dataclasses import dataclass
from pathlib import Path

from django.utils.translation import gettext as _

from kandev.core.accounts import User
from kandev.core.errors import Conflict
from kandev.core.text import storable
from kandev.core.wakeups import announce
from kandev_queue.models import Turn
from kandev_tasks.models import Task
from kandev_tasks.workspaces import workspace_topic
from kandev_workflow.models import Worktree
from kandev_workflow.worktrees.changes import worktree_of
from kandev_workflow.worktrees.git import Git, writing_to
from kandev_workflow.worktrees.unmerged import MOST_NAMED

GITLINK = "160000"
UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")


class CannotMerge(Conflict):
    code = "cannot_merge"


class FilesInTheWay(Conflict):
    def __init__(self, message: str, worktree: Worktree, files: list[str]) -> None:
        named = [storable(file) for file in files[:MOST_NAMED]]
        listed = ", ".join(named[:10]) + (", …" if len(files) > 10 else "")
        super().__init__(message % {"base": worktree.base_branch, "files": listed}, files=named)


class MergeConflict(FilesInTheWay):
    code = "merge_conflict"


class BaseNotClean(FilesInTheWay):
    code = "base_not_clean"


@dataclass(frozen=True)
class Merged:
    base_branch: str
    commit: str


def merge_task(task: Task, by: User, message: str = "") -> Merged:
    """`message` is for the commit of what is uncommitted. Without one, it is the task's title."""
    with writing_to(worktree_of(task).repository) as repository:
        worktree = worktree_of(task)
        git = _with_author(Git(worktree.path), by)
        base, head = git.tip(worktree.base_branch), git.commit("HEAD")
        _require_ready(git, worktree, base)
        work = _commit_everything(git, head, message.strip() or task.title)
        _require_shared_repositories(git, base, work)
        merged = _merge(git, worktree, base, work, f"Merge {task.title}")
        _advance_base(repository, worktree, base, merged)
        # The task's branch takes the new commit. Its files are that commit already, and are not touched.
        git.run("update-ref", "-m", "kandev: commit before merging", "HEAD", work, head)
        git.attempt("reset", "--quiet")
    announce(workspace_topic(task.workspace_id))
    return Merged(worktree.base_branch, merged)


def _require_ready(git: Git, worktree: Worktree, base: str) -> None:
    if Turn.objects.filter(task=worktree.task_id, closed_at=None).exists():
        raise CannotMerge(_("An agent is working on this task. Wait for it, or stop it."))
    if not base:
        text = _(
            "The task began on no branch, or on one that is gone. Commit in %(folder)s and merge %(branch)s by hand."
        )
        raise CannotMerge(text % {"folder": worktree.path, "branch": worktree.branch})
    own = git.own_folder()
    if any((own / name).exists() for name in UNFINISHED) or git.run("ls-files", "--unmerged"):
        raise CannotMerge(_("A merge or rebase is unfinished in the task's worktree. Ask the agent to finish it."))


def _with_author(git: Git, user: User) -> Git:
    """Git's own identity if it has one, and otherwise the account's."""
    if git.attempt("var", "GIT_AUTHOR_IDENT").returncode == 0:
        return git
    name, email = user.username, user.email or f"{user.username}@localhost"
    return git.having(GIT_AUTHOR_NAME=name, GIT_AUTHOR_EMAIL=email, GIT_COMMITTER_NAME=name, GIT_COMMITTER_EMAIL=email)


def _commit_everything(git: Git, head: str, message: str) -> str:
    with git.on_spare_index() as spare:
        spare.run("add", "--all")
        tree = spare.run("write-tree")
    return head if tree == git.run("rev-parse", f"{head}^{{tree}}") else _commit(git, tree, message, head)


def _commit(git: Git, tree: str, message: str, *parents: str) -> str:
    flags = [word for parent in parents for word in ("-p", parent)]
    # Unlike `git commit`, this command does not read the setting itself.
    if git.run("config", "--type=bool", "commit.gpgSign", ok=(0, 1)) == "true":
        flags.append("--gpg-sign")
    return git.run("commit-tree", *flags, tree, stdin=f"{message}\n")


def _require_shared_repositories(git: Git, base: str, work: str) -> None:
    """Of a repository inside the worktree, the base would get a commit's id and none of its files."""
    changes = git.items("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", base, work)
    for change, name in zip(changes[::2], changes[1::2], strict=True):
        mode, commit = change.split()[1:4:2]
        inner = Path(git.folder, name)
        if mode == GITLINK and (inner / ".git").exists() and _has_own_work(Git(str(inner)), commit):
            text = _("%s is a git repository with work that exists nowhere else. Push it, or remove its .git.")
            raise CannotMerge(text % storable(name))


def _has_own_work(git: Git, commit: str) -> bool:
    # A shallow clone of a tag has no remote branch to show where its commit came from.
    shallow = git.own_folder() / "shallow"
    fetched = shallow.read_text().split() if shallow.exists() else []
    return bool(git.uncommitted() or git.attempt("rev-list", "-1", commit, "--not", "--remotes", *fetched).stdout)


def _merge(git: Git, worktree: Worktree, base: str, work: str, message: str) -> str:
    fork = git.run("merge-base", base, work, ok=(0, 1))
    if fork == work:
        raise CannotMerge(_("There is nothing to merge: %s has all of this task's work.") % worktree.base_branch)
    if fork == base:
        return work
    # 129 is how a git that lacks --write-tree shows its usage.
    result = git.items("merge-tree", "--write-tree", "--name-only", "-z", base, work, ok=(0, 1, 129))
    if not result:
        raise CannotMerge(_("Merging into a branch that has moved on needs git 2.38 or later on the server."))
    # A clean merge gives its tree alone. A conflict adds its files, an empty item and git's messages.
    if len(result) > 1:
        text = _("The task conflicts with %(base)s in %(files)s. Have its agent merge %(base)s and resolve that.")
        raise MergeConflict(text, worktree, result[1 : result.index("")])
    return _commit(git, result[0], message, base, work)


def _advance_base(repository: Git, worktree: Worktree, base: str, merged: str) -> None:
    """By fast-forward only, so a commit that somebody made meanwhile fails this and is kept."""
    ref = f"refs/heads/{worktree.base_branch}"
    folder = repository.run("for-each-ref", "--format=%(worktreepath)", ref)
    if not folder or not Path(folder).is_dir():
        # Unlike update-ref, this also refuses a branch that is being rebased.
        repository.run("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", ".", f"{merged}:{ref}")
        return
    checkout = Git(folder)
    incoming = checkout.items("diff", "--name-only", "--no-renames", "-z", base, merged, "--")
    if in_the_way := sorted({*incoming} & {*checkout.uncommitted()}):
        text = _("The checkout of %(base)s has uncommitted changes to %(files)s. Commit or stash them, then merge.")
        raise BaseNotClean(text, worktree, in_the_way)
    checkout.run("merge", "--quiet", "--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore", merged)
