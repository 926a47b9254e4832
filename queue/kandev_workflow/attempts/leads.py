"""Which attempt stands for its group, where there is one card, one row or one notification for them all."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from django.db.models import CharField, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce

from kandev_sessions.models import Session
from kandev_tasks.attempt_landings import HAS_RIVALS
from kandev_tasks.models import Task
from kandev_workflow.models import State
from kandev_workflow.status import Status, statuses_of
from kandev_worktrees.models import DiffStatus

# An agent that is blocked comes first. Then nobody is called while an attempt is under way, unless it waits for hours.
ORDER = (
    *("asks", "silent", "plan", State.WORKING, State.WAITING),
    *(State.READY, "timer", State.NEEDS_YOU, State.IDLE, State.DONE),
)

_authors = Session.objects.filter(task=OuterRef("pk")).authoring_agents()
_AGENT = {
    f"author_{name}": Coalesce(Subquery(_authors.order_by("-recency").values(path)[:1]), path, output_field=CharField())
    for name, path in (("id", "agent__id"), ("name", "agent__name"))
}


@dataclass(frozen=True)
class Attempt:
    task: Task
    status: Status
    # The agent that has it now, or None until a step has chosen one.
    agent_id: str | None
    agent_name: str | None
    diff: DiffStatus | None

    @property
    def model(self) -> str:
        return self.task.model if self.agent_id == self.task.agent_id else ""

    @property
    def effort(self) -> str:
        return self.task.effort if self.agent_id == self.task.agent_id else ""

    @property
    def is_kept(self) -> bool:
        return bool(self.task.attempt_group and self.task.attempt_group.kept_id == self.task.pk)

    @property
    def rank(self) -> tuple[int, bool, bool]:
        place = ORDER.index(self.status.cause if self.status.cause in ORDER else self.status.state)
        return place, not self.is_kept, not (self.diff and self.diff.has_passed)


@dataclass(frozen=True)
class Group:
    """Two or more open attempts, oldest first."""

    attempts: list[Attempt]

    @property
    def lead(self) -> Attempt:
        return min(self.attempts, key=lambda each: each.rank)

    @property
    def passed(self) -> int:
        return sum(bool(each.diff and each.diff.has_passed) for each in self.attempts)

    @property
    def task_ids(self) -> list[str]:
        return [each.task.pk for each in self.attempts]


def read_attempts(tasks: QuerySet[Task]) -> list[Attempt]:
    rows = tasks.select_related("attempt_group", "diff_status", "step").annotate(**_AGENT)
    found: list[Any] = list(rows.order_by("created_at", "pk"))
    statuses = statuses_of([task.pk for task in found])
    return [
        Attempt(task, statuses[task.pk], task.author_id, task.author_name, getattr(task, "diff_status", None))
        for task in found
        if task.pk in statuses
    ]


def groups_of(tasks: QuerySet[Task]) -> dict[str, Group]:
    """Return the groups that these tasks are open in, by the id of each attempt. With none, it takes one query."""
    named = Q(attempt_group__in=tasks.exclude(attempt_group=None).order_by().values("attempt_group"))
    by_group = defaultdict(list)
    for attempt in read_attempts(Task.objects.filter(named, HAS_RIVALS, archived_at=None)):
        by_group[attempt.task.attempt_group_id].append(attempt)
    return {task_id: group for group in map(Group, by_group.values()) for task_id in group.task_ids}


def group_of(task: Task) -> Group | None:
    return groups_of(Task.objects.filter(pk=task.pk)).get(task.pk) if task.attempt_group_id else None


def followers(groups: dict[str, Group]) -> set[str]:
    """Return the ids of the attempts that another stands for."""
    return {task_id for task_id, group in groups.items() if group.lead.task.pk != task_id}
