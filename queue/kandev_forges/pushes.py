"""Pushing a task's branch, and taking in what others have pushed."""

from dataclasses import dataclass

from django.utils.translation import gettext as _

from kandev.core.accounts import User
from kandev.core.errors import Conflict
from kandev_forges import sentences
from kandev_git.commands import GitFailed
from kandev_git.snapshots import Snapshot
from kandev_git.submodule_checkout import without_password
from kandev_queue.models import Turn
from kandev_queue.prompts import Sender
from kandev_tasks.models import Task
from kandev_workflow.line_comments import ask_to_resolve
from kandev_worktrees.checkpoints.base_update import update_from_base
from kandev_worktrees.checkpoints.restore import claim_files
from kandev_worktrees.checkpoints.restore_plan import Plan
from kandev_worktrees.hooks import Hooks
from kandev_worktrees.lookups import worktree_of
from kandev_worktrees.merges import ChangesMoved, MergeConflict, commit_work, fast_forward_base
from kandev_worktrees.models import Checkpoint, Worktree
from kandev_worktrees.remotes import Remote, push_remote, remote_of
from kandev_worktrees.sandboxes.exchange import inside_of, try_exchange
from kandev_worktrees.saved_files.store import Part


class CannotPush(Conflict):
    code = "cannot_push"


class PushRejected(Conflict):
    code = "push_rejected"

    def __init__(self, remote: Remote) -> None:
        text = _("The branch on %s has commits that the task lacks. Press Update from base, then push again.")
        super().__init__(text % remote.name)


@dataclass(frozen=True)
class Pushed:
    remote: str
    branch: str
    commit: str


@dataclass(frozen=True)
class Updated:
    updated: bool
    # If there are any, the agent has been asked to resolve them.
    conflicts: list[str]


def push_task(task: Task, by: User, message: str = "", state: str = "") -> Pushed:
    """Commit what is uncommitted, and push. It is never forced, so a repeat after a lost answer does no harm."""
    worktree = worktree_of(task)
    remote, branch = push_remote(worktree), worktree.branch
    if Turn.objects.filter(task=task, closed_at=None).exists():
        raise CannotPush(_("An agent is working on this task. Wait for it, or stop it."))
    commit = _commit_files(worktree, by, message.strip() or task.title, state)
    _run_pre_push(worktree, remote, commit)
    if worktree.sandboxed and remote.git.run("config", "filter.lfs.clean", ok=(0, 1)):
        # Its hook, which ran inside, cannot reach the remote.
        remote.call("lfs", "push", remote.name, commit)
    try:
        flags = ("--quiet", "--no-verify", "--no-follow-tags", "--recurse-submodules=no")
        remote.call("push", *flags, "--", remote.name, f"{commit}:refs/heads/{branch}")
    except GitFailed as error:
        # By the words that git prints in any language.
        if "[rejected]" not in str(error):
            raise
        raise PushRejected(remote) from None
    # A clone of one branch would not note it, and an undo has to know what was pushed.
    remote.git.run("update-ref", remote.tracking(branch), commit)
    return Pushed(remote.name, branch, commit)


def _run_pre_push(worktree: Worktree, remote: Remote, commit: str) -> None:
    """Run the hook on the task's files. Git would run it on those of the workspace's own folder."""
    hooks = Hooks.of(worktree)
    if not hooks.find("pre-push"):
        return
    theirs, ref = remote.fetch(worktree.branch), f"refs/heads/{worktree.branch}"
    if theirs and not remote.git.has(commit, theirs):
        raise PushRejected(remote)
    git, url = inside_of(worktree), remote.git.run("remote", "get-url", "--push", "--", remote.name)
    if worktree.sandboxed:
        try_exchange(worktree, every_ref=True)
        # The address may hold a password.
        git, url = git.having(GIT_LFS_SKIP_PUSH="1"), without_password(url)
    hooks.run(git, "pre-push", remote.name, url, stdin=f"{ref} {commit} {ref} {theirs or '0' * len(commit)}\n")


def _commit_files(worktree: Worktree, by: User, message: str, state: str) -> str:
    with claim_files(worktree, Checkpoint.Kind.COMMIT) as job:
        work = commit_work(job.worktree, by, message, state)
        if work.commit == work.head:
            job.roll_back("", killed=False)
            return work.commit

        def plans(files: Snapshot) -> dict[str, Plan]:
            if files.state != work.state:
                raise ChangesMoved
            return {"": Plan(files, [], Part(files.tree, work.commit, files.branch, work.commit), is_new_commit=True)}

        job.run(plans)
        job.confirm(str(sentences.COMMITTED_TO_PUSH), "Your work was committed.")
    return work.commit


def update_task_from_base(task: Task, by: User) -> Updated:
    """Fetch, then merge in the base and whatever others have pushed to the task's branch."""
    worktree = worktree_of(task)
    sources = [""]
    if (remote := remote_of(worktree)) and worktree.base_branch:
        if not pull_base(worktree, remote):
            sources.append(remote.tracking(worktree.base_branch))
        if (pushed_to := push_remote(worktree)).fetch(worktree.branch):
            sources.append(pushed_to.tracking(worktree.branch))
        try_exchange(worktree, every_ref=True)
    updated = False
    for source in sources:
        try:
            updated |= update_from_base(worktree, by, source) is not None
        except MergeConflict as conflict:
            ask_to_resolve(task, Sender.person(by), source.removeprefix("refs/remotes/"))
            return Updated(updated, conflict.details["files"])
    return Updated(updated, [])


def pull_base(worktree: Worktree, remote: Remote) -> bool:
    """Fast-forward the base to its remote. Return False if each has commits of its own."""
    theirs, ours = remote.fetch(worktree.base_branch), remote.git.tip(worktree.base_branch)
    if not theirs or not ours or remote.git.has(ours, theirs):
        return True
    if not remote.git.has(theirs, ours):
        return False
    fast_forward_base(worktree, theirs)
    return True
