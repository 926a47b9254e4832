"""Clears away the worktrees of deleted and archived tasks."""

import logging
from collections.abc import Callable
from pathlib import Path

from django.db.models import Exists, OuterRef, Q, QuerySet

from kandev.core.rounds import failing_alone
from kandev.core.scratch import remove_folder
from kandev_git.commands import Git
from kandev_git.submodules import has_submodules
from kandev_queue.models import Turn
from kandev_worktrees.checkpoints.records import delete_checkpoints
from kandev_worktrees.folders import git_in, remove_half_made, unregister_if_gone
from kandev_worktrees.models import Repository, Worktree
from kandev_worktrees.repository_lock import writing_to
from kandev_worktrees.sandboxes.clones import remove_sandbox, sweep_sandboxes
from kandev_worktrees.setup import delete_locks
from kandev_worktrees.task_files import byproducts_of
from kandev_worktrees.unmerged_work import losses_in

logger = logging.getLogger(__name__)

# Each is called with a worktree's path, and ends what still runs there.
before_removal: list[Callable[[str], None]] = []


def release_worktrees() -> None:
    Worktree.objects.filter(task=None, stage=Worktree.Stage.IN_PLACE).delete()
    with failing_alone("sandboxes"):
        sweep_sandboxes()
    for pk, repository in list(_due().values_list("pk", "repository__path")):
        with failing_alone("release"), writing_to(repository) as git:
            # The task may have been unarchived, and its agent started, while this waited for the lock.
            if worktree := _due().filter(pk=pk).first():
                _release(git, worktree)
    Repository.objects.filter(workspace=None, worktrees=None, merges=None).delete()


def _due() -> QuerySet[Worktree]:
    still_stopping = Exists(Turn.objects.filter(task=OuterRef("task"), closed_at=None))
    archived = Q(
        ~still_stopping, task__files_locked_for="", task__archived_at__isnull=False, release=Worktree.Release.IF_MERGED
    )
    return Worktree.objects.filter(Q(task=None) | archived).exclude(stage=Worktree.Stage.IN_PLACE)


def _release(git: Git, worktree: Worktree) -> None:
    for vacate in list(before_removal):
        vacate(worktree.path)
    remove_half_made(git, worktree)
    discard = worktree.release == Worktree.Release.DISCARD
    # The agent may have written more between the question and its own end.
    removed = (discard or _has_nothing_to_keep(worktree)) and _remove(git, worktree, force=discard)
    if removed or worktree.task_id is None:
        delete_checkpoints(git, worktree)
    if worktree.task_id is None:
        if not removed:
            logger.warning("Left a deleted task's worktree", extra={"operation": "release", "folder": worktree.path})
        worktree.delete()
    else:
        worktree.write(release="", stage=Worktree.Stage.PLANNED if removed else worktree.stage)


def _has_nothing_to_keep(worktree: Worktree) -> bool:
    work = losses_in(worktree)
    return work is None or (not work.is_unmerged and {*work.ignored} <= {*worktree.given_up_files})


def _remove(git: Git, worktree: Worktree, *, force: bool) -> bool:
    # Git's own last look would run outside the sandbox.
    if force or worktree.sandboxed:
        remove_folder(Path(worktree.path))
    elif Path(worktree.path).exists():
        # Git looks once more, and refuses if it finds a changed file. It would refuse a submodule or a test's file too.
        flags = ["--force"] if byproducts_of(worktree).made or has_submodules(git_in(worktree)) else []
        git.attempt("-c", "status.showUntrackedFiles=all", "worktree", "remove", *flags, worktree.path)
    if Path(worktree.path).exists():
        return False
    unregister_if_gone(git, worktree)
    remove_sandbox(git, worktree)
    delete_locks(worktree.path)
    # Refused if the user has checked the branch out, and then it stays.
    git.attempt("branch", "--delete", "--force", worktree.branch)
    return True
