"""Commits a task's work and merges it into its base branches, by claim, act, confirm.

Every commit is built beside the branches and the files, and every checkout is checked, before the first base moves.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from kandev.core.accounts import User
from kandev.core.errors import Conflict
from kandev.core.rounds import failing_alone
from kandev.core.text import new_id
from kandev_git.commands import Git, GitFailed, GitKilled
from kandev_git.file_names import display_name, first_few
from kandev_git.signatures import sign_commits
from kandev_git.snapshots import Snapshot
from kandev_queue.queues import locked_queues
from kandev_tasks.attempt_landings import claim_landing
from kandev_tasks.models import Task
from kandev_worktrees import sentences
from kandev_worktrees.changes import all_changes_in, base_names, with_squashed
from kandev_worktrees.file_lock import lock_files
from kandev_worktrees.folders import exchange_and_open_git
from kandev_worktrees.hooks import Hooks
from kandev_worktrees.lookups import reread, worktrees_on_disk
from kandev_worktrees.merge_checks import naming_repository, obstacle
from kandev_worktrees.merge_recovery import (
    UNFINISHED,
    confirm_merge,
    lock_and_settle_merges,
    move_task_branch,
    record_move,
    settle_merges_in,
)
from kandev_worktrees.models import Merge, Worktree
from kandev_worktrees.remotes import upstream_of
from kandev_worktrees.sandboxes.exchange import fetch_out, refuse_git_commands, try_exchange
from kandev_worktrees.task_files import all_files_of, files_of, lacks_base
from kandev_worktrees.unmerged_work import MOST_NAMED


class CannotMerge(Conflict):
    code = "cannot_merge"


class NothingToMerge(CannotMerge):
    def __init__(self, base: str) -> None:
        super().__init__(sentences.NOTHING_TO_MERGE % base)


class FilesInTheWay(Conflict):
    def __init__(self, message: str, worktree: Worktree, files: list[str]) -> None:
        named = [display_name(worktree.prefix + file) for file in files[:MOST_NAMED]]
        super().__init__(message % {"base": worktree.base_branch, "files": first_few(named)}, files=named)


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
class Committed:
    """A task's files in one repository as a commit, which no branch has yet."""

    worktree: Worktree
    # Runs in the repository itself, and has an author.
    git: Git
    head: str
    commit: str
    # The files' state after the hooks have run.
    state: str
    # The task's state as Changes gave it before that, which covers the history too.
    shown: str
    # The tree of each of the task's repositories at that moment.
    trees: Mapping[Worktree, str]


def merge_task(
    task: Task,
    by: User | None,
    message: str = "",
    state: str = "",
    *,
    up_to_date: bool = False,
    squash: bool = False,
    guard: Callable[[Task], None] | None = None,
) -> list[Merge]:
    """Merge the task. `message` is for the commit of what is uncommitted, and `state` is of the changes shown.

    With `up_to_date`, each base must end up with exactly the task's files. With `squash`, it gets one commit.
    `guard` gets the locked task just before the claim, and may refuse.
    """
    worktrees, message = worktrees_on_disk(task), message.strip() or task.title
    with lock_and_settle_merges(each.repository_path for each in worktrees) as repositories:
        worktrees = reread(worktrees)
        merges = _claim(task, worktrees, guard)
        with _confirming(repositories, list(merges.values())):
            for work in commit_work(worktrees, by, message, state):
                worktree, merge, text = work.worktree, merges[work.worktree], f"Merge {task.title}"
                with naming_repository(worktree), suppress(NothingToMerge):
                    _catch_up_base(repositories[worktree.repository_path], work)
                    merge.write(base_commit=work.git.tip(worktree.base_branch), head=work.head, work=work.commit)
                    if squash:
                        text = Hooks.of(worktree).check_message(exchange_and_open_git(worktree), message)
                    commit = _merge_into_base(work.git, worktree, merge, text, squash=squash, exact=up_to_date)
                    merge.write(commit=commit)
            if not (built := {worktree: merge for worktree, merge in merges.items() if merge.commit}):
                raise NothingToMerge(base_names(worktrees))
            # The test ran against these too.
            for worktree in worktrees if up_to_date else ():
                if worktree not in built and lacks_base(worktree):
                    raise BaseMoved(worktree.about(sentences.BASE_MOVED % worktree.base_branch))
            _advance_bases(repositories, built)
    return [merge for merge in merges.values() if merge.merged_at]


def fast_forward_base(worktree: Worktree, commit: str) -> None:
    """Move the base to a commit that its remote has. It is all or nothing, as a merge that belongs to no task."""
    with lock_and_settle_merges([worktree.repository_path]) as repositories:
        _move_base(repositories[worktree.repository_path], worktree, commit)


def _move_base(repository: Git, worktree: Worktree, commit: str) -> None:
    merge = create_merge(worktree, base_commit=repository.tip(worktree.base_branch), commit=commit)
    with _confirming(repositories := {repository.folder: repository}, [merge]):
        _advance_bases(repositories, {worktree: merge})


@contextmanager
def _confirming(repositories: Mapping[str, Git], merges: list[Merge]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Git may fail after the branch has moved, as when a hook hangs.
        if not confirm_merge(repositories, merges, killed=isinstance(error, GitKilled)):
            raise
    else:
        if not confirm_merge(repositories, merges):
            raise GitFailed(sentences.BASE_MOVED % merges[0].base_branch)


def _catch_up_base(repository: Git, work: Committed) -> None:
    """Give the base its remote's commits that the task stands on, or a squash would pass them off as the task's."""
    for upstream in upstream_of(worktree := work.worktree):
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
    for path in set(UNFINISHED.values_list("repository__path", flat=True)):
        with failing_alone("merge"):
            settle_merges_in(path)


def _claim(task: Task, worktrees: list[Worktree], guard: Callable[[Task], None] | None) -> dict[Worktree, Merge]:
    with locked_queues(tasks=[task.pk]) as queues:
        if guard:
            guard(queues.task(task.pk))
        task, group = lock_files(queues, task.pk, Task.FileLock.MERGE, CannotMerge), new_id()
        claim_landing(task)
        return {worktree: create_merge(worktree, task=task, group=group) for worktree in worktrees}


def create_merge(worktree: Worktree, **fields: object) -> Merge:
    assert worktree.repository
    place = {"repository": worktree.repository, "prefix": worktree.prefix, "base_branch": worktree.base_branch}
    return Merge.objects.create(**place, **fields)


def _advance_bases(repositories: Mapping[str, Git], merges: Mapping[Worktree, Merge]) -> None:
    moves = {each: record_move(repositories[each.repository_path], merge) for each, merge in merges.items()}
    for worktree, move in moves.items():
        with naming_repository(worktree):
            if in_the_way := move.in_the_way():
                raise BaseNotClean(str(sentences.BASE_UNCOMMITTED), worktree, in_the_way)
            if move.checkout:
                refuse_git_commands(worktree, move.incoming())
            move.prepare()
    for worktree, move in moves.items():
        with naming_repository(worktree):
            move.run()


# Building the commits


def _with_author(git: Git, user: User | None) -> Git:
    """Use git's own identity if it has one, and otherwise the account's."""
    if git.attempt("var", "GIT_AUTHOR_IDENT").returncode == 0:
        return git
    name = user.username if user else "Kandev"
    email = (user and user.email) or f"{name}@localhost"
    return git.having(GIT_AUTHOR_NAME=name, GIT_AUTHOR_EMAIL=email, GIT_COMMITTER_NAME=name, GIT_COMMITTER_EMAIL=email)


def commit_work(
    worktrees: Sequence[Worktree], by: User | None, message: str, state: str = "", *, only: Collection[Worktree] = ()
) -> list[Committed]:
    """Build the commits that can leave the task: checked by the user's hooks, and signed if git is set to sign.

    `worktrees` are all of the task's. Those that have work get one, or else `only` these.
    """
    with all_files_of(worktrees, keep=True) as snapshots:
        changes = all_changes_in(snapshots)
        if state not in ("", shown := changes.state):
            raise ChangesMoved
        parts = [part for part in changes.parts if part.worktree in only] or changes.with_work
        if reason := obstacle(parts):
            raise CannotMerge(reason)
        chosen = {each: files for each, files in snapshots.items() if any(part.worktree == each for part in parts)}
        # Read before the first hook runs, since that may write anywhere.
        trees = {each: files.tree for each, files in snapshots.items()}
        before = {each: (files.state, files.write_whole_tree()) for each, files in chosen.items()}
        works, reformatted = [], []
        for worktree, files in chosen.items():
            now, tree = before[worktree]
            with naming_repository(worktree):
                git, commit, checked, after = _commit(worktree, files, tree, by, message)
            works.append(Committed(worktree, git, files.head, commit, after or now, shown, trees))
            reformatted += works[-1:] if state and checked != tree else []
    for work in reformatted:
        # Committed, or a hook that changes a file each time would never let the task go.
        move_task_branch(exchange_and_open_git(work.worktree), work.head, work.commit)
        try_exchange(work.worktree)
    if reformatted:
        raise HookChangedFiles
    return works


def _commit(worktree: Worktree, files: Snapshot, tree: str, by: User | None, message: str) -> tuple[Git, str, str, str]:
    """Return the git that has the commit, the commit, its tree, and the files' state if a hook has run on them."""
    committed, state = files.git.tree_of(files.head), ""
    if tree != committed:
        hooks, staged = Hooks.of(worktree), files.git.for_hooks()
        if hooks.find("pre-commit"):
            try_exchange(worktree)
            hooks.run(staged, "pre-commit")
            with files_of(worktree) as after:
                tree, state = staged.run("write-tree"), after.state
        message = hooks.check_message(staged, message)
    git = _with_author(fetch_out(worktree, files.head, tree), by)
    merged = worktree.finished_merges().values_list("work", flat=True)
    signed = sign_commits(git, files.head, [*merged, *git.tip(worktree.base_branch).split()])
    return git, signed if tree == committed else write_commit(git, tree, message, signed), tree, state


def write_commit(git: Git, tree: str, message: str, *parents: str) -> str:
    flags = [word for parent in parents for word in ("-p", parent)]
    # Unlike `git commit`, this command does not read the setting itself.
    if git.is_on("commit.gpgSign"):
        flags.append("--gpg-sign")
    return git.run("commit-tree", *flags, tree, stdin=f"{message}\n")


def _merge_into_base(git: Git, worktree: Worktree, merge: Merge, message: str, *, squash: bool, exact: bool) -> str:
    base = with_squashed(git, worktree, merge.base_commit, merge.work)
    merged = merge_commits(git, worktree, base, merge.work, message)
    tree = git.tree_of(merged)
    if exact and tree != git.tree_of(merge.work):
        raise BaseMoved(sentences.BASE_MOVED % merge.base_branch)
    # After a fast-forward, the task's own merges of its base, failed ones too, would be the base's main line.
    took_base_in = exact and merged == merge.work and git.run("rev-list", "-1", "--merges", f"{base}..{merged}", "--")
    if not (squash or took_base_in) and base == merge.base_commit:
        return merged
    if tree == git.tree_of(base):
        raise NothingToMerge(worktree.base_branch)
    return write_commit(git, tree, message, merge.base_commit, *([] if squash else [merge.work]))


def merge_into_task(git: Git, worktree: Worktree, work: str, theirs: str, message: str) -> str:
    stand_in = with_squashed(git, worktree, theirs, work)
    merged = merge_commits(git, worktree, work, stand_in, message)
    return merged if stand_in == theirs else write_commit(git, f"{merged}^{{tree}}", message, work, theirs)


def merge_commits(git: Git, worktree: Worktree, base: str, work: str, message: str) -> str:
    fork = git.run("merge-base", base, work, ok=(0, 1))
    if fork == work:
        raise NothingToMerge(worktree.base_branch)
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
