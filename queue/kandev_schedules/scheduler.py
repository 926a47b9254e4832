"""The loop that runs schedules. Any number may run: a task and the move to the next run commit together."""

import contextlib
import logging
from typing import Any

from django.db import OperationalError, transaction
from django.utils import timezone

from kandev.core.database import in_database
from kandev.core.errors import NotFound
from kandev.core.wakeups import listening
from kandev_schedules.cron import next_runs
from kandev_schedules.models import Schedule
from kandev_schedules.schedules import TOPIC
from kandev_tasks.workspaces import locked_workspace
from kandev_workflow.status import status_of
from kandev_workflow.tasks import create_task

logger = logging.getLogger(__name__)

POLL_SECONDS = 60


async def keep_running() -> None:
    with listening(TOPIC) as listener:
        while True:
            await listener.wait(await in_database(run_earliest))


def run_earliest() -> float:
    """Run the earliest schedule if it is due, and return the seconds to sleep. When idle, it reads one index row."""
    waiting = Schedule.objects.filter(next_run_at__isnull=False).order_by("next_run_at")
    earliest = waiting.values_list("next_run_at", "workspace", "pk").first()
    if earliest is None or earliest[0] is None:
        return POLL_SECONDS
    seconds = (earliest[0] - timezone.now()).total_seconds()
    if seconds > 0:
        return min(seconds, POLL_SECONDS)
    with contextlib.suppress(NotFound):
        run_if_due(*earliest[1:])
    return 0


def run_if_due(workspace_id: str, schedule_id: str) -> None:
    with locked_workspace(workspace_id) as workspace:
        now = timezone.now()
        # Another runner may have run it since the read.
        schedule = workspace.schedules.filter(pk=schedule_id, next_run_at__lte=now).first()
        if schedule is None:
            return
        changes: dict[str, Any] = {"last_run_at": now, "next_run_at": None}
        try:
            with transaction.atomic():
                # From now, so that all the runs that were missed become this one.
                [changes["next_run_at"]] = next_runs(schedule.cron, schedule.timezone, now, 1)
                changes |= _run(schedule)
        except OperationalError:
            raise
        except Exception:
            # It would otherwise stay the earliest, and hold up every other schedule.
            logger.exception("A schedule failed", extra={"operation": f"schedule {schedule.pk}"})
            changes["last_outcome"] = Schedule.Outcome.FAILED
        Schedule.objects.filter(pk=schedule.pk).update(**changes)


def _run(schedule: Schedule) -> dict[str, Any]:
    if schedule.step is None:
        return {"last_outcome": Schedule.Outcome.NO_STEP}
    if not schedule.workspace.members.filter(pk=schedule.author_id or 0, is_active=True).exists():
        return {"last_outcome": Schedule.Outcome.NO_AUTHOR}
    # Paused prompts count too: a new task would pile up behind them.
    if schedule.last_task and status_of(schedule.last_task).has_work_ahead:
        return {"last_outcome": Schedule.Outcome.STILL_WORKING}
    task = create_task(schedule.workspace, schedule.title, schedule.description, schedule.step)
    return {"last_outcome": Schedule.Outcome.CREATED, "last_task": task}
