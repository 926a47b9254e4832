"""What a person's request for work ends: an issue's hold, and the loop limit. Each function takes a locked task."""

from kandev.core.wakeups import announce
from kandev_tasks.loop_limit import reset_loop_limit
from kandev_tasks.models import Task
from kandev_tasks.workspaces import workspace_topic


def resume_task(task: Task, *, answers_plan: bool = True) -> None:
    end_issue_hold(task)
    reset_loop_limit(task, answers_plan=answers_plan)


def end_issue_hold(task: Task) -> None:
    if task.held_for:
        task.write(held_for="")
        announce(workspace_topic(task.workspace_id))
