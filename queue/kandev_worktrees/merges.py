"""Commits a task's work and merges it into its base branch, by claim, act, confirm.

Both commits are built beside the branches and the files. Only a finished merge moves anything.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from django.utils import timezone

from kandev.core.accounts import User
from kandev.core.errors import Conflict
from kandev.core.rounds import failing_alone
from kandev.core.wakeups import announce
from kandev_git.commands import Git, GitFailed, GitKilled
from kandev_git.file_names import display_name
from kandev_git.rollback import IGNORE_CTIME, Rollback, changes_between, clear_locks
from kandev_git.signatures import sign_commits
from kandev_git.snapshots import GITLINK
from kandev_queue.events import ORDER_TOPIC, SWEEP_TOPIC
from kandev_queue.queues import locked_queues
from kandev_tasks.models import Task
from kandev_worktrees import sentences
from kandev_worktrees.changes import changes_in, with_squashed
from kandev_worktrees.file_lock import lock_files, unlock_files
from kandev_worktrees.folders import git_in
from kandev_worktrees.hooks import Hooks
from kandev_worktrees.lookups import reread, worktree_of
from kandev_worktrees.merge_checks import obstacle
from kandev_worktrees.models import Merge, Worktree
from kandev_worktrees.remotes import upstream_of
from kandev_worktrees.repository_lock import writing_to
from kandev_worktrees.sandboxes.exchange import fetch_out, inside_of, refuse_git_commands, try_exchange
from kandev_worktrees.task_files import files_of
from kandev_worktrees.unmerged_work import MOST_NAMED

FAST_FORWARD = ("merge", "--quiet", "--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore")


class CannotMerge(Conflict):
    code = "cannot_merge"


class FilesInTheWay(Conflict):
    def __init__(self, message: str, worktree: Worktree, files: list[str]) -> None:
        named = [display_name(file) for file in files[:MOST_NAMED]]
        listed = ", ".join(named[:10]) + (", …" if len(files) > 10 else "")
        super().__init__(message % {"base": worktree.base_branch, "files": listed}, files=named)


class MergeConflict(FilesInTheWay):
    code = "merge_conflict"


class BaseNotClean(FilesInTheWay):
    code = "base_not_clean"


class ChangesMoved(Conflict):
    code = "changes_moved"
    message = sentences.CHANGES_MOVED


class HookChangedFiles(ChangesMoved):
    message = sentences.HOOK_CHANGED_FILES


class BaseMoved(Conflict):
    code = "base_moved"


@dataclass(frozen=True)
class Merged:
    base_branch: str
    commit: str


@dataclass(frozen=True)
class Committed:
    """A task's files as a commit, which no branch has yet."""

    # Runs in the repository itself, and has an author.
    git: Git
    head: str
    commit: str
    # The files' state after the hooks have run.
    state: str
    # The state that Changes gave before that, which covers the history too.
    shown: str


def merge_task(
    task: Task,
    by: User | None,
    message: str = "",
    state: str = "",
    *,
    up_to_date: bool = False,
    squash: bool = False,
    guard: Callable[[Task], None] | None = None,
) -> Merged:
    """Merge the task. `message` is for the commit of what is uncommitted, and `state` is of the changes shown.

    With `up_to_date`, the base must end up with exactly the task's files. With `squash`, it gets one commit.
    `guard` gets the locked task just before the claim, and may refuse.
    """
    worktree = worktree_of(task)
    with writing_to(worktree.repository_path) as repository:
        _settle_abandoned(repository)
        worktree = reread(worktree)
        merge = _claim(task, worktree, guard)
        try:
            work = commit_work(worktree, by, message.strip() or task.title, state)
            _catch_up_base(repository, worktree, work)
            merge.write(base_commit=work.git.tip(worktree.base_branch), head=work.head, work=work.commit)
            text = f"Merge {task.title}"
            if squash:
                text = Hooks.of(worktree).check_message(git_in(worktree), message.strip() or task.title)
            merge.write(commit=_merge_into_base(work.git, worktree, merge, text, squash=squash, exact=up_to_date))
            _advance_base(repository, worktree, merge)
        except Exception as error:
            # Git may fail after the branch has moved, as when a hook hangs.
            if not _settle(repository, merge, killed=isinstance(error, GitKilled)):
                raise
        else:
            if not _settle(repository, merge):
                raise GitFailed(sentences.BASE_MOVED % merge.base_branch)
    return Merged(merge.base_branch, merge.commit)


def fast_forward_base(worktree: Worktree, commit: str) -> None:
    """Move the base to a commit that its remote has. It is all or nothing, as a merge that belongs to no task."""
    with writing_to(worktree.repository_path) as repository:
        _settle_abandoned(repository)
        _move_base(repository, worktree, commit)


def _move_base(repository: Git, worktree: Worktree, commit: str) -> None:
    merge = create_merge(worktree, base_commit=repository.tip(worktree.base_branch), commit=commit)
    try:
        _advance_base(repository, worktree, merge)
    except Exception as error:
        if not _settle(repository, merge, killed=isinstance(error, GitKilled)):
            raise
    else:
        _settle(repository, merge)


def _catch_up_base(repository: Git, worktree: Worktree, work: Committed) -> None:
    """Give the base its remote's commits that the task stands on, or a squash would pass them off as the task's."""
    for upstream in upstream_of(worktree):
        base, fork = work.git.tip(worktree.base_branch), work.git.run("merge-base", upstream, work.commit, ok=(0, 1))
        # A conflict between the two is left to the task's own merge, which may have resolved it.
        if fork not in ("", work.commit) and not work.git.has(base, fork):
            with suppress(MergeConflict):
                message = f"Merge the remote's {worktree.base_branch}"
                _move_base(repository, worktree, merge_commits(work.git, worktree, base, fork, message))


def settle_merges() -> None:
    """Finish or undo the merges whose server was killed. The sweep calls this."""
    # Until a deleted task's worktree has gone, they show that its work was squashed into the base.
    uncleared = Worktree.objects.filter(task=None, repository__isnull=False).values("repository")
    Merge.objects.filter(task=None, merged_at__isnull=False).exclude(repository__in=uncleared).delete()
    for folder in set(Merge.objects.filter(merged_at=None).values_list("repository__path", flat=True)):
        with failing_alone("merge"), writing_to(folder) as repository:
            _settle_abandoned(repository)


def _claim(task: Task, worktree: Worktree, guard: Callable[[Task], None] | None) -> Merge:
    with locked_queues(tasks=[task.pk]) as queues:
        if guard:
            guard(queues.task(task.pk))
        task = lock_files(queues, task.pk, Task.FileLock.MERGE, CannotMerge)
        return create_merge(worktree, task=task)


def create_merge(worktree: Worktree, **fields: object) -> Merge:
    assert worktree.repository
    return Merge.objects.create(repository=worktree.repository, base_branch=worktree.base_branch, **fields)


# Building the commits


def _with_author(git: Git, user: User | None) -> Git:
    """Use git's own identity if it has one, and otherwise the account's."""
    if git.attempt("var", "GIT_AUTHOR_IDENT").returncode == 0:
        return git
    name = user.username if user else "Kandev"
    email = (user and user.email) or f"{name}@localhost"
    return git.having(GIT_AUTHOR_NAME=name, GIT_AUTHOR_EMAIL=email, GIT_COMMITTER_NAME=name, GIT_COMMITTER_EMAIL=email)


def commit_work(worktree: Worktree, by: User | None, message: str, state: str = "") -> Committed:
    """Build the commit that can leave the task: checked by the user's hooks, and signed if git is set to sign."""
    with files_of(worktree, keep=True) as files:
        changes = changes_in(worktree, files)
        if state not in ("", seen := changes.state):
            raise ChangesMoved
        if reason := obstacle(worktree, files, changes.since):
            raise CannotMerge(reason)
        head, now, shown = files.head, files.state, files.whole_tree()
        tree, committed = shown, files.git.run("rev-parse", f"{head}^{{tree}}")
        if tree != committed:
            hooks, staged = Hooks.of(worktree), files.git.for_hooks()
            if hooks.find("pre-commit"):
                try_exchange(worktree)
                hooks.run(staged, "pre-commit")
                with files_of(worktree) as after:
                    tree, now = staged.run("write-tree"), after.state
            message = hooks.check_message(staged, message)
    git = _with_author(fetch_out(worktree, head, tree), by)
    merged = worktree.finished_merges().values_list("work", flat=True)
    signed = sign_commits(git, head, [*merged, *git.tip(worktree.base_branch).split()])
    commit = signed if tree == committed else write_commit(git, tree, message, signed)
    if state and tree != shown:
        # Committed, or a hook that changes a file each time would never let the task go.
        _move_task_branch(git_in(worktree), head, commit)
        try_exchange(worktree)
        raise HookChangedFiles
    return Committed(git, head, commit, now, seen)


def write_commit(git: Git, tree: str, message: str, *parents: str) -> str:
    flags = [word for parent in parents for word in ("-p", parent)]
    # Unlike `git commit`, this command does not read the setting itself.
    if git.is_on("commit.gpgSign"):
        flags.append("--gpg-sign")
    return git.run("commit-tree", *flags, tree, stdin=f"{message}\n")


def _merge_into_base(git: Git, worktree: Worktree, merge: Merge, message: str, *, squash: bool, exact: bool) -> str:
    base = with_squashed(git, worktree, merge.base_commit, merge.work)
    merged = merge_commits(git, worktree, base, merge.work, message)
    tree = git.run("rev-parse", f"{merged}^{{tree}}")
    if exact and tree != git.run("rev-parse", f"{merge.work}^{{tree}}"):
        raise BaseMoved(sentences.BASE_MOVED % merge.base_branch)
    # After a fast-forward, the task's own merges of its base, failed ones too, would be the base's main line.
    took_base_in = exact and merged == merge.work and git.run("rev-list", "-1", "--merges", f"{base}..{merged}", "--")
    if not (squash or took_base_in) and base == merge.base_commit:
        return merged
    if tree == git.run("rev-parse", f"{base}^{{tree}}"):
        raise CannotMerge(sentences.NOTHING_TO_MERGE % worktree.base_branch)
    return write_commit(git, tree, message, merge.base_commit, *([] if squash else [merge.work]))


def merge_into_task(git: Git, worktree: Worktree, work: str, theirs: str, message: str) -> str:
    stand_in = with_squashed(git, worktree, theirs, work)
    merged = merge_commits(git, worktree, work, stand_in, message)
    return merged if stand_in == theirs else write_commit(git, f"{merged}^{{tree}}", message, work, theirs)


def merge_commits(git: Git, worktree: Worktree, base: str, work: str, message: str) -> str:
    fork = git.run("merge-base", base, work, ok=(0, 1))
    if fork == work:
        raise CannotMerge(sentences.NOTHING_TO_MERGE % worktree.base_branch)
    if fork == base:
        return work
    # 129 is how a git that lacks --write-tree shows its usage.
    result = git.items("merge-tree", "--write-tree", "--name-only", "-z", base, work, ok=(0, 1, 129))
    if not result:
        raise CannotMerge(sentences.GIT_TOO_OLD)
    # A clean merge gives its tree alone. A conflict adds its files, an empty item and git's messages.
    if len(result) > 1:
        raise MergeConflict(str(sentences.CONFLICTS), worktree, result[1 : result.index("")])
    return write_commit(git, result[0], message, base, work)


# Moving the base


def _advance_base(repository: Git, worktree: Worktree, merge: Merge) -> None:
    """Fast-forward the base. If somebody has committed meanwhile, this fails and their commit is kept."""
    checkout = _checkout_of(repository, merge.base_branch)
    if checkout is None:
        # Unlike update-ref, this also refuses a branch that is being rebased.
        fetch = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
        repository.run(*fetch, ".", f"{merge.commit}:refs/heads/{merge.base_branch}")
        return
    rollback = Rollback(checkout, merge.pk, merge.base_commit, merge.commit)
    # Git leaves a submodule's own files alone.
    incoming = {change.name for change in rollback.changes if {change.old_mode, change.new_mode} != {GITLINK}}
    if in_the_way := sorted(incoming & {*checkout.uncommitted()}):
        raise BaseNotClean(str(sentences.BASE_UNCOMMITTED), worktree, in_the_way)
    refuse_git_commands(worktree, incoming)
    merge.write(checkout=checkout.folder)
    rollback.prepare()
    checkout.run(*IGNORE_CTIME, *FAST_FORWARD, merge.commit)


def _checkout_of(repository: Git, branch: str) -> Git | None:
    # Where .git is a file, git names the git folder as the first checkout, even of a bare repository.
    folder = repository.run("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}")
    for git in (repository, repository.at(folder)):
        has_files = git.folder and Path(git.folder, ".git").exists()
        if has_files and git.branch() == branch and git.run("rev-parse", "--is-inside-work-tree") == "true":
            return git
    return None


# Confirming


def _settle_abandoned(repository: Git) -> None:
    """Settle each unfinished merge. The caller has the repository's lock, so none of them is still running."""
    for merge in Merge.objects.filter(repository__path=repository.folder, merged_at=None):
        _settle(repository, merge, killed=True, abandoned=True)


def _settle(repository: Git, merge: Merge, *, killed: bool = False, abandoned: bool = False) -> bool:
    """Leave the base fully merged or as it was, unlock the task's files, and return whether it is merged."""
    merged = bool(merge.commit) and Path(merge.repository.path).exists() and _settle_base(repository, merge, killed)
    worktree = Worktree.objects.filter(task__merges=merge, repository=merge.repository_id).first() if merged else None
    if worktree and worktree.is_on_disk:
        _advance_task_branch(replace(inside_of(worktree), locks=repository.locks), merge, killed)
        try_exchange(worktree, with_base=False)
    with locked_queues(tasks=filter(None, [merge.task_id])) as queues:
        if merged:
            merge.write(merged_at=timezone.now())
            Task.objects.filter(pk=merge.task_id, attention=Task.Attention.NOT_MERGED).update(attention="")
            # The sweep brings this task's card, and those of the others on this base, up to date.
            announce(SWEEP_TOPIC, ORDER_TOPIC)
            notice = sentences.MERGE_COMPLETED
        else:
            merge.delete()
            notice = sentences.MERGE_ABANDONED
        unlock_files(queues, notice % merge.base_branch if abandoned else "")
    return merged


def _settle_base(repository: Git, merge: Merge, killed: bool) -> bool:
    has_checkout = merge.checkout and Path(merge.checkout, ".git").exists()
    git = repository.at(merge.checkout) if has_checkout else repository
    if killed:
        clear_locks(git, merge.base_branch, merge.started_at)
    merged = git.has(f"refs/heads/{merge.base_branch}", merge.commit)
    rollback = Rollback(git, merge.pk, merge.base_commit, merge.commit)
    if rollback.is_prepared and not merged:
        # Somebody may have committed, or switched branches, before the server came back.
        theirs = frozenset(change.name for change in changes_between(git, merge.base_commit, "HEAD"))
        rollback.put_back(spared=theirs)
        rollback.unstage(spared=theirs)
    rollback.discard()
    return merged


def _advance_task_branch(git: Git, merge: Merge, killed: bool) -> None:
    """Move the task's branch to the new commit. Its files match that commit already, and are not touched."""
    if killed:
        clear_locks(git, git.branch(), merge.started_at)
    _move_task_branch(git, merge.head, merge.work)


def _move_task_branch(git: Git, head: str, commit: str) -> None:
    if commit != head:
        git.attempt("update-ref", "-m", "kandev: commit before merging", "HEAD", commit, head)
    git.attempt("reset", "--quiet")
