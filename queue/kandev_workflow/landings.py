"""The merge line's rows: joining it, leaving it, and a task's place. `merge_line` does the work.

Each function that writes takes a locked task.
"""

import hashlib
from collections import Counter
from collections.abc import Collection

from django.db.models import Case, Exists, OuterRef, Q, QuerySet, When
from django.utils import timezone

from kandev.core.text import new_id
from kandev.core.wakeups import announce
from kandev_queue.events import MERGE_LOOP_TOPIC, QueueEvent, publish
from kandev_queue.prompts import Sender
from kandev_tasks.models import Step, Task
from kandev_workflow.models import Landing
from kandev_worktrees.diff_status import diff_status_of
from kandev_worktrees.lookups import find_worktree

Stage = Landing.Stage
# A condition on tasks.
IN_LINE = Q(Exists(Landing.objects.filter(task=OuterRef("pk"), stage__in=Landing.IN_LINE)))


def lined_up() -> QuerySet[Landing]:
    """List every line's tasks in the order in which they go."""
    is_waiting = Case(When(stage=Stage.WAITING, then=1), default=0)
    return Landing.objects.filter(stage__in=Landing.IN_LINE).order_by(is_waiting, "-is_returning", "asked_at", "pk")


def landing_of(task: Task) -> Landing | None:
    """Return the task's row, if it is in line."""
    return Landing.objects.filter(task=task, stage__in=Landing.IN_LINE).first()


def places(task_ids: Collection[str]) -> dict[str, int]:
    """Return the place, from 1, of each of these tasks that is in line."""
    lines = Landing.objects.filter(task__in=task_ids).values("line")
    lengths: Counter[str] = Counter()
    found = {}
    for task_id, line in lined_up().filter(line__in=lines).values_list("task", "line"):
        lengths[line] += 1
        found[task_id] = lengths[line]
    return {task_id: found[task_id] for task_id in task_ids if task_id in found}


def line_name(repository_path: str, base_branch: str) -> str:
    """Name a base's line. Two workspaces in one folder share it."""
    return hashlib.sha256(ascii((repository_path, base_branch)).encode()).hexdigest()


def join_line(task: Task, step: Step | None, **fields: object) -> None:
    """Put the task at the end of its base's line, or at the front if the line had sent it away."""
    earlier, worktree = Landing.objects.filter(task=task).first(), find_worktree(task.pk)
    landing = Landing(task=task, step=step, **fields)
    # Tasks over several repositories may share any of their bases, so their folder has one line.
    base = worktree.base_branch if worktree and not worktree.prefix else ""
    landing.line = line_name(worktree.source if worktree else "", base)
    if earlier:
        landing.base_commit = earlier.base_commit
        if earlier.stage != Stage.WITHDRAWN:
            landing.asked_at = earlier.asked_at
            landing.is_returning = earlier.is_returning or earlier.stage == Stage.RETURNED
        earlier.delete()
    landing.save()
    announce_line(task)


def join_by_move(task: Task, step: Step, sender: Sender) -> None:
    """Put a task in line because it was moved to a merging step, or to a done step while it was in line."""
    earlier = Landing.objects.filter(task=task).first()
    is_same = earlier is not None and (not earlier.states or diff_status_of(task).state in earlier.states)
    if earlier and is_same and earlier.stage in Landing.IN_LINE:
        earlier.write(step=step)
    elif sender.is_person:
        # They have been told why it stopped, and move it on all the same.
        join_line(task, step, diff_was_seen=bool(earlier and is_same and earlier.stage == Stage.RETURNED))
    elif not (earlier and is_same and earlier.stage == Stage.WITHDRAWN):
        join_line(task, step)


def leave_line(task: Task, stage: Landing.Stage | None = None) -> None:
    """Take the task out of line. With a stage, keep the row, which decides how the task may come back."""
    rows = Landing.objects.filter(task=task)
    if stage:
        has_left = rows.filter(stage__in=Landing.IN_LINE).update(stage=stage, token=new_id())
    else:
        has_left = rows.exclude(stage=Stage.RETURNED).delete()[0]
    if has_left:
        announce_line(task)


def is_due(landing: Landing) -> bool:
    return landing.retry_at is None or landing.retry_at <= timezone.now()


def announce_line(task: Task) -> None:
    publish(QueueEvent(task.workspace_id, task_id=task.pk))
    announce(MERGE_LOOP_TOPIC)
