"""A workspace's budgets for any 24 hours: of turns, of tokens, and of cost in each currency."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from django.db import connection
from django.db.models import Q, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from kandev_queue import reads, sentences
from kandev_queue.models import DeletedCost, Turn
from kandev_queue.usage import apply_usage
from kandev_tasks.abilities import SHELL
from kandev_tasks.models import Workspace

if TYPE_CHECKING:
    from kandev_queue.session_queue import Queue

PERIOD = timedelta(hours=24)
MOST_DAILY_TURNS, MOST_DAILY_TOKENS = 10**9, 10**15
# When each amount was spent, oldest first.
Spending = list[tuple[datetime, float]]


@dataclass(frozen=True)
class Overrun:
    """A budget that is spent."""

    # What was spent, and what is allowed.
    figures: str
    # When enough of it is older than 24 hours. A budget of 0 never rolls over.
    until: datetime | None


def find_overrun(workspace: Workspace) -> Overrun | None:
    """Return the spent budget that takes longest to roll over, if any is spent."""
    if (workspace.daily_turns, workspace.daily_tokens, workspace.daily_budget) == (None, None, None):
        return None
    overruns = list(_overruns(workspace))
    return max(overruns, key=lambda each: (each.until is None, each.until or 0), default=None)


def _overruns(workspace: Workspace) -> Iterator[Overrun]:
    rows = _recent_usage(workspace.pk)
    costs: dict[str, Spending] = defaultdict(list)
    for at, _tokens, cost, currency in rows:
        if cost is not None:
            costs[currency.upper()].append((at, cost))
    budgets = [
        (sentences.TURNS_SPENT, workspace.daily_turns, [(row[0], 1.0) for row in rows], ""),
        (sentences.TOKENS_SPENT, workspace.daily_tokens, [(row[0], float(row[1] or 0)) for row in rows], ""),
        *((sentences.COST_SPENT, workspace.daily_budget, each, name) for name, each in (costs or {"": []}).items()),
    ]
    for words, allowed, spending, unit in budgets:
        spent = sum(amount for _at, amount in spending)
        if allowed is not None and _reaches(spent, allowed):
            figures = {"spent": _figure(spent, unit), "budget": _figure(allowed, unit)}
            yield Overrun(words % figures, _rolls_over_at(spending, spent, allowed))


def _reaches(spent: float, allowed: float) -> bool:
    # Ten costs of 0.1 must reach a budget of 1.
    return round(spent, 6) >= allowed


def _rolls_over_at(spending: Spending, spent: float, allowed: float) -> datetime | None:
    for at, amount in spending:
        spent -= amount
        if not _reaches(spent, allowed):
            return at + PERIOD
    return None


def _figure(amount: float, currency: str) -> str:
    if not currency:
        return f"{amount:.0f}"
    # A turn may cost less than a cent.
    return f"{amount:.{2 if round(amount, 2) else 4}f} {currency}"


def _recent_usage(workspace_id: str) -> list[tuple[datetime, int | None, float | None, str]]:
    """Return the time, tokens, cost and currency of each turn that counts, oldest first."""
    turns = _counted(Turn.objects.filter(task__workspace=workspace_id))
    deleted = DeletedCost.objects.filter(workspace=workspace_id, closed_at__gt=timezone.now() - PERIOD)
    usage = ("tokens", "cost", "currency")
    # One statement, so that a session that is deleted meanwhile counts exactly once.
    rows = turns.values_list(Coalesce("closed_at", "opened_at"), *usage).union(
        deleted.values_list("closed_at", *usage), all=True
    )
    return sorted(rows, key=lambda row: row[0])


def _counted(turns: QuerySet[Turn]) -> QuerySet[Turn]:
    """Select the agents' recent turns. An open one counts, or tasks that start together would all get the last."""
    since = timezone.now() - PERIOD
    recent = turns.filter(Q(closed_at__gt=since) | Q(closed_at=None, opened_at__gt=since))
    return recent.exclude(outcome=Turn.Outcome.WITHDRAWN).exclude(session__agent=SHELL)


def lock_turn_budget(workspace: Workspace) -> None:
    """Keep the workspace's other tasks from starting a turn until this transaction ends. SQLite does so by itself."""
    if workspace.daily_turns is not None and connection.vendor == "postgresql":
        # Not the workspace's row, which comes before the tasks' in the lock order.
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [f"turns {workspace.pk}"])


def save_deleted_costs(queue: "Queue") -> None:
    """Save the recent usage of a session that is about to be deleted, so that deleting it frees no budget."""
    now, workspace_id = timezone.now(), queue.task.workspace_id
    turns = list(_counted(Turn.objects.filter(session=queue.session, sent_at__isnull=False)))
    for turn in turns:
        if turn.closed_at is None:
            apply_usage(turn, queue.state, reads.messages_to_close(queue.session.pk, turn.generation))
    costs = [
        DeletedCost(
            workspace_id=workspace_id,
            closed_at=turn.closed_at or now,
            tokens=turn.tokens,
            cost=turn.cost,
            currency=turn.currency,
        )
        for turn in turns
    ]
    if DeletedCost.objects.bulk_create(costs):
        DeletedCost.objects.filter(workspace=workspace_id, closed_at__lte=now - PERIOD).delete()
