"""Clears away the worktrees of deleted and archived tasks."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet

from kandev.core.rounds import failing_alone
from kandev.core.scratch import remove_folder
from kandev_git.checkpoints.detail_store import DetailStore
from kandev_git.commands import Git
from kandev_git.submodules import has_submodules
from kandev_queue.models import Turn
from kandev_worktrees.checkpoints.records import delete_checkpoints
from kandev_worktrees.folders import exchange_and_open_git, remove_half_made, unregister_if_gone
from kandev_worktrees.kept_files import keep_byproducts, kept_folder
from kandev_worktrees.models import Repository, Worktree
from kandev_worktrees.repository_lock import writing_to_all
from kandev_worktrees.sandbox_layout import Layout
from kandev_worktrees.sandboxes.clones import remove_sandbox, sweep_sandboxes
from kandev_worktrees.setup import delete_locks
from kandev_worktrees.task_files import byproducts_of
from kandev_worktrees.unmerged_work import losses_in

logger = logging.getLogger(__name__)

# Each is called with a task's folder, and ends what still runs there.
before_removal: list[Callable[[str], None]] = []


def release_worktrees() -> None:
    Worktree.objects.filter(task=None, stage=Worktree.Stage.IN_PLACE).delete()
    with failing_alone("sandboxes"):
        sweep_sandboxes()
    for top in dict.fromkeys(worktree.top for worktree in _due()):
        own = Worktree.objects.inside(top)
        with failing_alone("release"), writing_to_all([each.repository_path for each in own]) as repositories:
            # The task may have been unarchived, and its agent started, while this waited for the locks.
            worktrees = list(own.all())
            if worktrees and _due().filter(pk__in=[each.pk for each in worktrees]).count() == len(worktrees):
                _release(repositories, worktrees)
    Repository.objects.filter(workspace=None, worktrees=None, merges=None).delete()


def _due() -> QuerySet[Worktree]:
    still_stopping = Exists(Turn.objects.open_for(OuterRef("task")))
    archived = Q(
        ~still_stopping, task__files_locked_for="", task__archived_at__isnull=False, release=Worktree.Release.IF_MERGED
    )
    return Worktree.objects.filter(Q(task=None) | archived).exclude(stage=Worktree.Stage.IN_PLACE)


def _release(repositories: Mapping[str, Git], worktrees: list[Worktree]) -> None:
    """Remove the whole folder, or nothing if one of its worktrees has something to keep."""
    gits = {each: repositories[each.repository_path] for each in worktrees}
    top, is_deleted = worktrees[0].top, worktrees[0].task_id is None
    for vacate in list(before_removal):
        vacate(top)
    for worktree, git in gits.items():
        remove_half_made(git, worktree)
    discarded = [each for each in worktrees if each.release == Worktree.Release.DISCARD]
    # The agent may have written more between the question and its own end.
    may_go = all(each in discarded or _has_nothing_to_keep(each) for each in worktrees)
    for worktree in worktrees if may_go and not is_deleted else ():
        keep_byproducts(worktree)
    removed = [each for each, git in gits.items() if may_go and _remove(git, each, force=each in discarded)]
    if is_gone := removed == worktrees:
        for folder in (Path(top), Layout.of(worktrees[0]).shared.root, DetailStore.of(top).folder):
            remove_folder(folder)
        delete_locks(top)
    elif is_deleted:
        logger.warning("Left a deleted task's worktree", extra={"operation": "release", "folder": top})
    for worktree, git in gits.items():
        if is_gone or is_deleted:
            delete_checkpoints(git, worktree)
        if is_deleted:
            remove_folder(kept_folder(worktree))
    # In one write, or a kill would leave rows that stand for part of a folder.
    with transaction.atomic():
        for worktree in worktrees:
            if is_deleted:
                worktree.delete()
            else:
                worktree.write(release="", stage=Worktree.Stage.PLANNED if worktree in removed else worktree.stage)


def _has_nothing_to_keep(worktree: Worktree) -> bool:
    work = losses_in(worktree)
    return work is None or (not work.is_unmerged and {*work.ignored} <= {*worktree.given_up_files})


def _remove(git: Git, worktree: Worktree, *, force: bool) -> bool:
    if worktree.is_behind_link:
        return False
    # Git's own last look would run outside the sandbox.
    if force or worktree.sandboxed:
        remove_folder(Path(worktree.path))
    elif Path(worktree.path).exists():
        # Git looks once more, and refuses if it finds a changed file. It would refuse a submodule or a test's file too.
        flags = ["--force"] if byproducts_of(worktree).made or has_submodules(exchange_and_open_git(worktree)) else []
        git.attempt("-c", "status.showUntrackedFiles=all", "worktree", "remove", *flags, worktree.path)
    if Path(worktree.path).exists():
        return False
    unregister_if_gone(git, worktree)
    remove_sandbox(git, worktree)
    # Refused if the user has checked the branch out, and then it stays.
    git.attempt("branch", "--delete", "--force", worktree.branch)
    return True
