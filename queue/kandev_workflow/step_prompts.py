"""The text that a step queues when a task enters it."""

from kandev.core.text import fenced
from kandev_tasks.models import Step, Task
from kandev_tasks.placeholders import fill_in

FAILURE_CHARACTERS = 4000


def step_prompt(step: Step, task: Task, failure: str, *, shell: bool) -> str:
    if shell:
        # A script gets these as variables (see `shell_variables`), or a task's title could run as a command.
        return step.prompt
    filled = fill_in(step.prompt, task)
    if not failure:
        return filled
    return f"{filled}\n\nThe last step failed. Its output ended with:\n\n{fenced(failure)}".lstrip()


def shell_variables(task: Task) -> dict[str, str]:
    last_move = task.step_changes.last()
    return {
        "TASK_ID": task.pk,
        "TASK_TITLE": task.title,
        "TASK_DESCRIPTION": task.description,
        "TASK_FAILURE": last_move.failure if last_move else "",
    }
