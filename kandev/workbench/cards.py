"""What the board shows. Each column is read a page at a time, so a long one costs no more than a short one."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from django.core.paginator import Page, Paginator
from django.db.models import Count, OuterRef, Subquery

from kandev_forges.models import PullRequest
from kandev_queue.models import Entry, PendingMove
from kandev_reviews.verdicts import Opinion, opinions_of
from kandev_search.titles import ids_with_words
from kandev_sessions.models import Session
from kandev_tasks.models import Step, Task, Workspace
from kandev_workflow.attempts.leads import Group, followers, groups_of
from kandev_workflow.models import Wait
from kandev_workflow.slots import LINE
from kandev_workflow.status import Status, statuses_of
from kandev_worktrees.models import DiffStatus

CARDS_PER_PAGE = 25
ORDER = ("-entered_at", "id")
SHOWN = ("title", "step", "entered_at", "is_waiting", "slot", "rank")


@dataclass(frozen=True)
class Card:
    task: Task
    status: Status
    # With `waiting`.
    sessions: list[Any]
    diff_status: DiffStatus | None = None
    waits: Sequence[Wait] = ()
    pull: PullRequest | None = None
    opinion: Opinion | None = None
    # The attempts that it stands for.
    group: Group | None = None

    @property
    def current(self) -> Any:
        return next((session for session in self.sessions if session.is_current), None)

    @property
    def queued(self) -> int:
        return sum(session.waiting or 0 for session in self.sessions)

    @property
    def pending_move(self) -> PendingMove | None:
        return next((session.pending_move for session in self.sessions if hasattr(session, "pending_move")), None)


@dataclass(frozen=True)
class Column:
    step: Step
    page: "Page[Task]"
    cards: list[Card]


def columns_of(workspace: Workspace, page_numbers: Mapping[str, Any], typed: str = "") -> list[Column]:
    """Load the board's columns, filtered by the typed words. `page_numbers` maps a step's id to its page."""
    wanted = Task.objects.filter(archived_at=None)
    if typed:
        wanted = wanted.filter(pk__in=ids_with_words(wanted.filter(workspace=workspace), typed, "title", "description"))
    groups = groups_of(workspace.tasks.all())
    wanted = wanted.exclude(pk__in=followers(groups))
    pages, shown = {}, []
    for step in workspace.steps.select_related("agent"):
        column = wanted.filter(step=step).order_by(*(LINE if step.max_running else ORDER))
        page = pages[step] = Paginator(column, CARDS_PER_PAGE).get_page(page_numbers.get(step.pk))
        on_page = column.values("pk")[(page.number - 1) * CARDS_PER_PAGE :][:CARDS_PER_PAGE]
        shown.append(Task.objects.filter(pk__in=on_page).only(*SHOWN).order_by())
    # One statement, or a task that moves between two columns' reads would be in both or in neither.
    tasks = list(Task.objects.none().union(*shown, all=True).order_by(*ORDER))
    ids = [task.pk for task in tasks]
    statuses, sessions = statuses_of(ids), _sessions_by_task(ids)
    pulls, diffs = (
        PullRequest.objects.select_related("task__diff_status").foremost(ids),
        DiffStatus.objects.in_bulk(ids),
    )
    waits, opinions = defaultdict(list), opinions_of(ids)
    for wait in Wait.objects.filter(task__in=[task for task in tasks if task.is_waiting], is_met=False).select_related(
        "other"
    ):
        waits[wait.task_id].append(wait)
    cards = [
        Card(
            task,
            statuses[task.pk],
            sessions[task.pk],
            diffs.get(task.pk),
            waits[task.pk],
            pulls.get(task.pk),
            opinions.get(task.pk),
            groups.get(task.pk),
        )
        for task in tasks
        if task.pk in statuses
    ]
    return [Column(step, page, _cards_of(step, cards)) for step, page in pages.items()]


def _cards_of(step: Step, cards: list[Card]) -> list[Card]:
    own = [card for card in cards if card.task.step_id == step.pk]
    return sorted(own, key=lambda card: attrgetter(*LINE)(card.task)) if step.max_running else own


def _sessions_by_task(task_ids: list[str]) -> dict[str | None, list[Any]]:
    waiting = Entry.objects.filter(session=OuterRef("pk"), state=Entry.State.WAITING).order_by()
    sessions = Session.objects.filter(task__in=task_ids).annotate(
        waiting=Subquery(waiting.values("session").annotate(count=Count("pk")).values("count")),
    )
    by_task = defaultdict(list)
    for session in sessions.select_related("agent", "pending_move__to_step"):
        by_task[session.task_id].append(session)
    return by_task
