"""Home's "While you were away": what has run since this person last marked it as read."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Count, Max, Q, Sum
from django.utils import timezone

from kandev.core.accounts import User
from kandev_notifications.models import Bookmark
from kandev_queue.models import Turn
from kandev_queue.usage import Usage, usage_by_task, usage_of
from kandev_tasks.models import Task
from kandev_worktrees.models import Checkpoint, DiffStatus, Merge

LONGEST = timedelta(days=7)
MOST_TASKS = 10


@dataclass(frozen=True)
class Story:
    task: Task
    agents: list[str]
    usage: Usage
    failed_turns: int
    diff_status: DiffStatus | None
    # The lines that its turns added and removed, for when a merge has emptied its diff.
    added: int
    removed: int
    is_merged: bool


@dataclass(frozen=True)
class Summary:
    stories: list[Story]
    more: int
    usage: Usage
    until: datetime


def summary_for(user: User) -> Summary | None:
    """Summarise the tasks that ran last, in the order in which they ended."""
    since = max([timezone.now() - LONGEST, *Bookmark.objects.filter(user=user).values_list("read_until", flat=True)])
    turns = Turn.objects.filter(
        closed_at__gt=since, sent_at__isnull=False, task__workspace__members=user, task__archived_at=None
    )
    failed = Q(outcome__in=[Turn.Outcome.FAILED, Turn.Outcome.INTERRUPTED])
    by_task = turns.values_list("task").annotate(end=Max("closed_at"), failed=Count("pk", filter=failed))
    latest = list(by_task.order_by("-end")[:MOST_TASKS])
    if not latest:
        return None
    ids = [task_id for task_id, _end, _failed in latest]
    tasks = Task.objects.select_related("step").defer("description").in_bulk(ids)
    statuses = DiffStatus.objects.in_bulk(ids)
    merged = set(Merge.objects.filter(task__in=ids, merged_at__gt=since).values_list("task", flat=True))
    checkpoints = Checkpoint.objects.filter(task__in=ids, kind=Checkpoint.Kind.TURN, created_at__gt=since)
    sums = checkpoints.values_list("task").annotate(plus=Sum("added"), minus=Sum("removed"))
    lines = {task_id: (plus, minus) for task_id, plus, minus in sums}
    agents = list(turns.filter(task__in=ids).values_list("task", "session__agent__name").distinct())
    usages = usage_by_task(turns.filter(task__in=ids))
    stories = [
        Story(
            tasks[task_id],
            sorted(name for key, name in agents if key == task_id),
            usages.get(task_id, Usage()),
            failed_turns,
            statuses.get(task_id),
            *lines.get(task_id, (0, 0)),
            task_id in merged,
        )
        for task_id, _end, failed_turns in reversed(latest)
        if task_id in tasks
    ]
    return Summary(stories, by_task.count() - len(stories), usage_of(turns), latest[0][1])


def mark_read(user: User, until: datetime) -> None:
    """Mark the summary as read up to `until`, the end of what the page showed. Later turns stay unread."""
    until = min(until, timezone.now())
    Bookmark.objects.get_or_create(user=user, defaults={"read_until": until})
    # A stale tab must not bring back what another has marked.
    Bookmark.objects.filter(user=user, read_until__lt=until).update(read_until=until)
