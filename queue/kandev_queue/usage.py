"""What turns took and cost, as their agents reported it."""

import math
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from django.db.models import Count, DurationField, F, Max, Q, QuerySet, Sum
from django.db.models.functions import TruncDate
from django.utils import timezone

from kandev_queue.models import DeletedCost, QueueState, Turn

BUDGET_PERIOD = timedelta(hours=24)
CHART_DAYS = 14
MOST_TOKENS = 2**31 - 1


@dataclass(frozen=True)
class Usage:
    turns: int = 0
    time: timedelta = timedelta()
    # The most tokens of context that a turn used, and the costs by currency. Unknown is not 0.
    context: int | None = None
    costs: tuple[tuple[str, float], ...] = ()

    @property
    def clock(self) -> str:
        minutes, seconds = divmod(round(self.time.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def apply_usage_report(turn: Turn, state: QueueState, report: dict[str, Any]) -> None:
    """Set the turn's usage from its agent's report of the session's total. A lower total means a restarted count."""
    turn.context_used = min(max(report["used"], 0), MOST_TOKENS)
    cost = report["cost"]
    if cost and 0 <= (total := cost["amount"]) < math.inf:
        turn.cost = total - state.cost_so_far if total >= state.cost_so_far else total
        turn.currency, state.cost_so_far = cost["currency"][:10], total


def spent_lately(workspace_id: str) -> float:
    lately = Q(closed_at__gt=timezone.now() - BUDGET_PERIOD, cost__isnull=False)
    costs = (Turn.objects.filter(task__workspace=workspace_id), DeletedCost.objects.filter(workspace=workspace_id))
    spent: float = sum(rows.filter(lately).aggregate(spent=Sum("cost", default=0.0))["spent"] for rows in costs)
    # Ten costs of 0.1 must reach a budget of 1.
    return round(spent, 6)


def save_deleted_costs(session_id: str, workspace_id: str) -> None:
    """Save the recent costs of a session that is about to be deleted, so that deleting it frees no budget."""
    since = timezone.now() - BUDGET_PERIOD
    turns = Turn.objects.filter(session=session_id, closed_at__gt=since, cost__isnull=False)
    costs = [DeletedCost(workspace_id=workspace_id, **row) for row in turns.values("closed_at", "cost", "currency")]
    if DeletedCost.objects.bulk_create(costs):
        DeletedCost.objects.filter(workspace=workspace_id, closed_at__lte=since).delete()


def usage_of(turns: QuerySet[Turn]) -> Usage:
    return _add_up(list(_by(turns, "currency")))


def usage_by_task(turns: QuerySet[Turn]) -> dict[str, Usage]:
    rows = list(_by(turns, "task", "currency"))
    return {task: _add_up([row for row in rows if row["task"] == task]) for task in {row["task"] for row in rows}}


def usage_by_day(turns: QuerySet[Turn]) -> dict[date, Usage]:
    """Add up each of the last 14 days, oldest first, in UTC."""
    days = [timezone.now().date() - timedelta(days=back) for back in reversed(range(CHART_DAYS))]
    rows = list(_by(turns.annotate(day=TruncDate("closed_at")).filter(day__gte=days[0]), "day", "currency"))
    return {day: _add_up([row for row in rows if row["day"] == day]) for day in days}


def _by(turns: QuerySet[Turn], *groups: str) -> Any:
    return (
        turns.filter(sent_at__isnull=False, closed_at__isnull=False)
        .values(*groups)
        .order_by(*groups)
        .annotate(
            turns=Count("pk"),
            time=Sum(F("closed_at") - F("sent_at"), output_field=DurationField()),
            context=Max("context_used"),
            spent=Sum("cost"),
        )
    )


def _add_up(rows: list[dict[str, Any]]) -> Usage:
    return Usage(
        sum(row["turns"] for row in rows),
        sum((row["time"] for row in rows), timedelta()),
        max((row["context"] for row in rows if row["context"] is not None), default=None),
        tuple((row["currency"], row["spent"]) for row in rows if row["spent"] is not None),
    )
