"""Confirms a merge that has ended, however it did: every base has the task's work, or none has."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from django.utils import timezone

from kandev.core.wakeups import announce
from kandev_git.base_moves import BaseMove, checkout_of
from kandev_git.commands import Git, GitFailed, GitKilled
from kandev_git.rollback import clear_locks
from kandev_queue.events import MERGE_LOOP_TOPIC, SWEEP_TOPIC
from kandev_queue.queues import locked_queues
from kandev_tasks.models import Task
from kandev_worktrees import sentences
from kandev_worktrees.file_lock import unlock_files
from kandev_worktrees.models import Merge, Worktree
from kandev_worktrees.repository_lock import writing_to_all
from kandev_worktrees.sandboxes.exchange import inside_of, try_exchange

UNFINISHED = Merge.objects.filter(merged_at=None).select_related("repository").order_by("prefix")


@contextmanager
def lock_and_settle_merges(paths: Iterable[str]) -> Iterator[dict[str, Git]]:
    """Lock these repositories, once every merge that a kill left in them is confirmed."""
    wanted = set(paths)
    while True:
        with writing_to_all(wanted) as repositories:
            # A running merge has the locks of all its repositories, so none of these is running.
            groups = UNFINISHED.filter(repository__path__in=wanted).values("group")
            merges = list(UNFINISHED.filter(group__in=groups))
            if (needed := {merge.repository.path for merge in merges}) <= wanted:
                for group in {merge.group for merge in merges}:
                    own = [merge for merge in merges if merge.group == group]
                    confirm_merge(repositories, own, killed=True, abandoned=True)
                yield repositories
                return
        wanted |= needed


def settle_merges_in(path: str) -> None:
    if UNFINISHED.filter(repository__path=path).exists():
        with lock_and_settle_merges([path]):
            pass


def move_of(repository: Git, merge: Merge) -> BaseMove:
    return BaseMove(repository, merge.base_branch, merge.checkout, merge.pk, merge.base_commit, merge.commit)


def record_move(repository: Git, merge: Merge) -> BaseMove:
    """Record where the base is checked out now, and return its move."""
    merge.write(checkout=checkout_of(repository, merge.base_branch))
    return move_of(repository, merge)


def confirm_merge(
    repositories: Mapping[str, Git], merges: Sequence[Merge], *, killed: bool = False, abandoned: bool = False
) -> bool:
    """Leave the bases merged or as they were, unlock the task's files, and return whether it is merged."""
    # A repository with no change has no commit.
    built = [merge for merge in merges if merge.commit]
    landed = _settle_bases(repositories, built, killed)
    for merge in landed:
        worktree = Worktree.objects.filter(task__merges=merge, repository=merge.repository_id).first()
        if worktree and worktree.is_on_disk:
            git = replace(inside_of(worktree), locks=repositories[merge.repository.path].locks)
            if killed:
                clear_locks(git, git.branch(), merge.started_at)
            move_task_branch(git, merge.head, merge.work)
            try_exchange(worktree, with_base=False)
    task_id, missed, now = merges[0].task_id, [merge for merge in built if merge not in landed], timezone.now()
    notice = (sentences.MERGE_COMPLETED if landed else sentences.MERGE_ABANDONED) % merges[0].base_branch
    with locked_queues(tasks=filter(None, [task_id])) as queues:
        for merge in landed:
            merge.write(merged_at=now)
        UNFINISHED.filter(group=merges[0].group).delete()
        if landed:
            # The sweep brings this task's card, and those of the others on this base, up to date.
            announce(SWEEP_TOPIC, MERGE_LOOP_TOPIC)
        if landed and missed:
            Task.objects.filter(pk=task_id).update(attention=Task.Attention.NOT_MERGED)
            unlock_files(queues, sentences.PARTLY_MERGED % {"landed": _names(landed), "missed": _names(missed)})
        else:
            if landed:
                Task.objects.filter(pk=task_id, attention=Task.Attention.NOT_MERGED).update(attention="")
            unlock_files(queues, notice if abandoned else "")
    return bool(landed) and not missed


def _names(merges: list[Merge]) -> str:
    return ", ".join(merge.prefix.removesuffix("/") for merge in merges)


def _settle_bases(repositories: Mapping[str, Git], merges: list[Merge], killed: bool) -> list[Merge]:
    """Return those that have landed. Of a half-done merge, take back what has, unless somebody has built on that."""
    present = [merge for merge in merges if Path(merge.repository.path).exists()]
    moves = {merge: move_of(repositories[merge.repository.path], merge) for merge in present}
    for merge, move in moves.items() if killed else ():
        move.clear_locks(merge.started_at)
    landed = [merge for merge, move in moves.items() if move.has_landed()]
    rest = [merge for merge in moves if merge not in landed]
    # First, since on a full disk this frees the room that the others need.
    for merge in rest:
        moves[merge].put_back()
    if len(landed) < len(merges):
        if all(moves[merge].can_undo() for merge in landed):
            while landed:
                moves[landed.pop()].undo()
        else:
            landed += [merge for merge in rest if _finish(moves[merge].repository, merge)]
    for move in moves.values():
        move.rollback.discard()
    return landed


def _finish(repository: Git, merge: Merge) -> bool:
    move = record_move(repository, merge)
    try:
        if not move.in_the_way():
            move.prepare()
            move.run()
    except GitKilled:
        with suppress(GitFailed):
            move.clear_locks(merge.started_at)
    except GitFailed:
        pass
    if not (has_landed := move.has_landed()):
        move.put_back()
    move.rollback.discard()
    return has_landed


def move_task_branch(git: Git, head: str, commit: str) -> None:
    """Move it to a commit of its files, which are not touched."""
    if commit != head:
        git.attempt("update-ref", "-m", "kandev: commit before merging", "HEAD", commit, head)
    git.attempt("reset", "--quiet")
