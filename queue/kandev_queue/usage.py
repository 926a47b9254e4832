"""What turns took and cost, as their agents reported it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from django.db.models import Count, DurationField, F, Max, QuerySet, Sum
from django.db.models.functions import TruncDate
from django.utils import timezone

from kandev_queue.models import QueueState, Turn
from kandev_sessions.models import Message

CHART_DAYS = 14
MOST_TOKENS = 2**31 - 1


@dataclass(frozen=True)
class Usage:
    turns: int = 0
    time: timedelta = timedelta()
    # The most tokens of context that a turn used, all tokens, and the costs by currency. Unknown is not 0.
    context: int | None = None
    tokens: int | None = None
    costs: tuple[tuple[str, float], ...] = ()

    @property
    def clock(self) -> str:
        minutes, seconds = divmod(round(self.time.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def apply_usage(turn: Turn, state: QueueState, messages: Iterable[Message]) -> None:
    """Set the usage of a turn that is ending from its agent's last report, which has the session's total cost."""
    report = next((message.data for message in messages if message.kind == Message.Kind.USAGE), None)
    if report is None:
        return
    turn.context_used = min(max(report["used"], 0), MOST_TOKENS)
    # A turn that was cut off has no count, but the model has read its context at least once.
    turn.tokens = turn.tokens or turn.context_used
    cost = report["cost"]
    if cost and 0 <= (total := cost["amount"]) < math.inf:
        turn.currency = cost["currency"][:10]
        counts_on = total >= state.cost_so_far and state.cost_currency in ("", turn.currency)
        turn.cost = total - state.cost_so_far if counts_on else total
        state.cost_so_far, state.cost_currency = total, turn.currency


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
            all_tokens=Sum("tokens"),
            spent=Sum("cost"),
        )
    )


def _add_up(rows: list[dict[str, Any]]) -> Usage:
    return Usage(
        sum(row["turns"] for row in rows),
        sum((row["time"] for row in rows), timedelta()),
        max((row["context"] for row in rows if row["context"] is not None), default=None),
        sum(row["all_tokens"] or 0 for row in rows) or None,
        tuple((row["currency"], row["spent"]) for row in rows if row["spent"] is not None),
    )
