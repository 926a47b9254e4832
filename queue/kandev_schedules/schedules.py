"""Saving and deleting schedules. Like a run, each holds the workspace's lock."""

from typing import Any

from django.utils import timezone
from django.utils.translation import gettext as _

from kandev.core.accounts import User
from kandev.core.errors import Conflict, Invalid, NotFound
from kandev.core.wakeups import announce
from kandev.core.zones import clean_zone
from kandev_schedules.cron import clean_cron, next_runs
from kandev_schedules.models import Schedule
from kandev_tasks.models import Workspace
from kandev_tasks.workspaces import locked_workspace

TOPIC = "schedules"
MOST_SCHEDULES = 1000


def save_schedule(author: User, workspace_id: str, schedule_id: str | None = None, **fields: Any) -> Schedule:
    """Create or update a schedule. A new one uses the workspace's first step, unless it has a `step_id`."""
    for name, clean in (("cron", clean_cron), ("timezone", clean_zone)):
        if name in fields:
            fields[name] = clean(fields[name])
    if fields.get("step_id", "") is None:
        del fields["step_id"]
    with locked_workspace(workspace_id) as workspace:
        schedule = workspace.schedules.filter(pk=schedule_id).first() if schedule_id else _new(workspace)
        if schedule is None:
            raise NotFound
        if "step_id" in fields and not workspace.steps.filter(pk=fields["step_id"]).exists():
            raise Invalid(_("The workspace has no such step."))
        timing = (schedule.cron, schedule.timezone)
        for name, value in fields.items():
            setattr(schedule, name, value)
        schedule.author_id = author.pk
        if not schedule.is_active:
            schedule.next_run_at = None
        # An edit that leaves the timing alone must not drop a run that is due.
        elif schedule.next_run_at is None or timing != (schedule.cron, schedule.timezone):
            [schedule.next_run_at] = next_runs(schedule.cron, schedule.timezone, timezone.now(), 1)
        schedule.save()
        announce(TOPIC)
        return schedule


def _new(workspace: Workspace) -> Schedule:
    if workspace.schedules.count() >= MOST_SCHEDULES:
        raise Conflict(_("A workspace may have at most %d schedules.") % MOST_SCHEDULES)
    return Schedule(workspace=workspace, step=workspace.steps.first())


def delete_schedule(schedule: Schedule) -> None:
    with locked_workspace(schedule.workspace_id):
        Schedule.objects.filter(pk=schedule.pk).delete()
