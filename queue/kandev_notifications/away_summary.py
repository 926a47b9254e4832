"""Home's "While you were away": what has run since this person last marked it as read."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import CharField, Count, Exists, Max, OuterRef, Q, Sum
from django.db.models.functions import Coalesce
from django.utils import timezone

from kandev.core.accounts import User
from kandev_notifications.models import Bookmark
from kandev_queue.models import Turn
from kandev_queue.usage import Usage, usage_by_task, usage_of
from kandev_tasks.models import Task
from kandev_workflow.attempts.leads import Group, followers, groups_of
from kandev_worktrees.models import Checkpoint, DiffStatus, Merge

LONGEST = timedelta(days=7)
MOST_TASKS = 10


@dataclass(frozen=True)
class Story:
    task: Task
    # The open attempts that it stands for.
    group: Group | None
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
    """Summarise the tasks that ran last, in the order in which they ended. Attempts count as one task."""
    since = max([timezone.now() - LONGEST, *Bookmark.objects.filter(user=user).values_list("read_until", flat=True)])
    still_open = Task.objects.filter(archived_at=None)
    # Keeping an attempt archives the others, whose cost still counts.
    is_shown = Q(task__archived_at=None) | Exists(still_open.filter(attempt_group=OuterRef("task__attempt_group")))
    turns = Turn.objects.filter(is_shown, closed_at__gt=since, sent_at__isnull=False, task__workspace__members=user)
    turns = turns.annotate(story=Coalesce("task__attempt_group", "task", output_field=CharField()))
    failed = Q(outcome__in=[Turn.Outcome.FAILED, Turn.Outcome.INTERRUPTED])
    by_story = turns.values_list("story").annotate(end=Max("closed_at"), failed=Count("pk", filter=failed))
    latest = list(by_story.order_by("-end")[:MOST_TASKS])
    if not latest:
        return None
    keys = [key for key, _end, _failed in latest]
    groups = groups_of(told := still_open.filter(Q(pk__in=keys) | Q(attempt_group__in=keys)))
    leads = told.exclude(pk__in=followers(groups)).select_related("step").defer("description")
    tasks = {task.attempt_group_id or task.pk: task for task in leads}
    ids = [task.pk for task in tasks.values()]
    statuses = DiffStatus.objects.in_bulk(ids)
    merged = set(Merge.objects.filter(task__in=ids, merged_at__gt=since).values_list("task", flat=True))
    checkpoints = Checkpoint.objects.filter(task__in=ids, kind=Checkpoint.Kind.TURN, created_at__gt=since)
    sums = checkpoints.values_list("task").annotate(plus=Sum("added"), minus=Sum("removed"))
    lines = {task_id: (plus, minus) for task_id, plus, minus in sums}
    agents = list(turns.filter(story__in=keys).values_list("story", "session__agent__name").distinct())
    usages = usage_by_task(turns.filter(task__in=ids))
    stories = [
        Story(
            task,
            groups.get(task.pk),
            sorted(name for story, name in agents if story == key),
            usages.get(key) or usage_of(turns.filter(story=key)),
            failed_turns,
            statuses.get(task.pk),
            *lines.get(task.pk, (0, 0)),
            task.pk in merged,
        )
        for key, _end, failed_turns in reversed(latest)
        if (task := tasks.get(key))
    ]
    return Summary(stories, by_story.count() - len(stories), usage_of(turns), latest[0][1])


def mark_read(user: User, until: datetime) -> None:
    """Mark the summary as read up to `until`, the end of what the page showed. Later turns stay unread."""
    until = min(until, timezone.now())
    Bookmark.objects.get_or_create(user=user, defaults={"read_until": until})
    # A stale tab must not bring back what another has marked.
    Bookmark.objects.filter(user=user, read_until__lt=until).update(read_until=until)
