"""Keeps the cards' diff statuses up with their bases, at a cost that does not grow with the number of open tasks."""

import random
from collections import defaultdict
from contextlib import suppress
from datetime import timedelta
from pathlib import PurePosixPath

from django.db.models import F, Q
from django.utils import timezone

from kandev.core.errors import Conflict
from kandev.core.events import Event, emit
from kandev.core.rounds import failing_alone
from kandev.core.wakeups import announce
from kandev_execution.executors import DIRECT
from kandev_git.commands import Git
from kandev_git.file_names import display_name
from kandev_tasks.models import Task
from kandev_tasks.workspaces import workspace_topic
from kandev_workflow.status import status_of
from kandev_worktrees.changes import changes_of
from kandev_worktrees.diff_status import NO_OPEN_TURN, refresh_diff_status
from kandev_worktrees.models import DiffStatus, Merge, Worktree

# In one round. A look takes some twenty git calls, and a comparison of two commits of a base takes three.
MOST_LOOKS = 4
MOST_COMPARISONS = 5
JUST_MERGED = timedelta(minutes=10)
CHANGED_NAMES = ("diff-tree", "-r", "-z", "--name-only")


def refresh_diff_statuses() -> None:
    """Update the tasks whose base has moved, that have been merged, or whose last look failed. The sweep calls this."""
    has_work = Q(file_count__gt=0) & ~Q(base_commit="")
    rows = DiffStatus.objects.filter(
        NO_OPEN_TURN, has_work | Q(state=""), task__archived_at=None, task__files_locked_for=""
    )
    statuses = rows.select_related("task__workspace").in_bulk()
    places, by_bases = defaultdict(list), defaultdict(list)
    for worktree in Worktree.objects.filter(task__in=rows.values("task"), repository__isnull=False).order_by("prefix"):
        places[worktree.task_id].append(worktree)
    for task_id, own in places.items():
        if task_id in statuses and all(each.is_on_disk for each in own):
            by_bases[tuple((each.repository_path, each.prefix, each.base_branch) for each in own)].append(
                statuses[task_id]
            )
    stale = []
    for group in by_bases.values():
        # Changes reports a missing base or folder, so it is not logged here.
        with failing_alone("diff status"), suppress(Conflict):
            stale += _follow_bases(places[group[0].pk], group)
    merged = set(Merge.objects.filter(merged_at__gt=timezone.now() - JUST_MERGED).values_list("task", flat=True))
    others = [status for status in stale if status.pk not in merged]
    # At random, so that a task that cannot be read holds up no other.
    chosen = random.sample(others, min(len(others), MOST_LOOKS))
    for status in [*(status for status in stale if status.pk in merged), *chosen]:
        with failing_alone("diff status"), suppress(Conflict), changes_of(status.task) as changes:
            was_clean = not status.conflicts
            if refresh_diff_status(status, changes).conflicts and was_clean:
                _notify_of_conflict(status.task)


def _notify_of_conflict(task: Task) -> None:
    """Notify people, unless the task goes on by itself or needs them for something else already."""
    if (status := status_of(task)).cause == "conflict":
        emit(Event.STUCK, task, status.headline)


def _follow_bases(worktrees: list[Worktree], statuses: list[DiffStatus]) -> list[DiffStatus]:
    """Count the bases' new commits for each task whose paths they leave alone. Return those that need a look."""
    gits = {each.prefix: Git(each.repository_path, DIRECT) for each in worktrees}
    tips = [gits[each.prefix].tip(each.base_branch) for each in worktrees]
    tip = " ".join(filter(None, tips))
    by_commit = defaultdict(list)
    for status in statuses:
        if all(tips) and status.base_commit != tip and status.state and status.paths is not None:
            by_commit[status.base_commit].append(status)
    followed: set[str] = set()
    for old, group in sorted(by_commit.items(), key=lambda item: -len(item[1]))[:MOST_COMPARISONS]:
        moves = [move for move in zip(gits.items(), old.split(), tips, strict=False) if move[1] != move[2]]
        if len(old.split()) != len(tips) or not all(git.has(new, was) for (_prefix, git), was, new in moves):
            continue
        changed, count = set[str](), 0
        for (prefix, git), was, new in moves:
            changed |= {display_name(prefix + name) for name in git.items(*CHANGED_NAMES, was, new)}
            count += int(git.run("rev-list", "--count", f"{was}..{new}", "--"))
        folders = _folders_of(changed)
        apart = [each for each in group if not _meets(each.paths or [], changed, folders)]
        # A turn or another runner may have measured one meanwhile.
        rows = DiffStatus.objects.filter(pk__in=[each.pk for each in apart], base_commit=old)
        if rows.update(base_commit=tip, behind=F("behind") + count):
            announce(*{workspace_topic(each.task.workspace_id) for each in apart})
        followed.update(each.pk for each in apart)
    return [each for each in statuses if each.pk not in followed and (each.base_commit != tip or not each.state)]


def _meets(paths: list[str], changed: set[str], folders: set[str]) -> bool:
    """Say whether both sides changed a path, or one has a file where the other has a folder."""
    return not (changed.isdisjoint({*paths, *_folders_of(set(paths))}) and folders.isdisjoint(paths))


def _folders_of(paths: set[str]) -> set[str]:
    return {str(folder) for path in paths for folder in PurePosixPath(path).parents}
