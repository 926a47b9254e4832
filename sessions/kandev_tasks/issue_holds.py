"""Ends the hold that a change to a task's issue has put on it. `kandev_workflow.sources` sets one."""

from kandev.core.wakeups import announce
from kandev_tasks.models import Task
from kandev_tasks.workspaces import workspace_topic


def end_issue_hold(task: Task) -> None:
    if task.held_for:
        task.held_for = ""
        task.save(update_fields=["held_for"])
        announce(workspace_topic(task.workspace_id))
