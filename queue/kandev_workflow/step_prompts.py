"""The text that a step queues when a task enters it."""

import re

from kandev.core.text import fenced
from kandev_tasks.models import Step, Task

FIELD = re.compile(r"\{\{\s*(title|description)\s*\}\}")
ELLIPSIS = re.compile(r"(.+)(?:…|\.\.\.)")
FAILURE_CHARACTERS = 4000


def step_prompt(step: Step, task: Task, failure: str, *, shell: bool) -> str:
    if shell:
        # A script gets these as variables (see `shell_variables`), or a task's title could run as a command.
        return step.prompt
    filled = _fill(step.prompt, task)
    if not failure:
        return filled
    return f"{filled}\n\nThe last step failed. Its output ended with:\n\n{fenced(failure)}".lstrip()


def _fill(prompt: str, task: Task) -> str:
    """Fill in the title and the description. A title that was taken from the description's first line is said once."""
    # A source's title is somebody else's words, which its description has quoted.
    values = {"title": task.source or task.title, "description": task.description}
    first, _, rest = task.description.strip().partition("\n")
    # A long line was cut short, with an ellipsis.
    cut = ELLIPSIS.fullmatch(task.title)
    is_repeated = first.strip() == task.title or bool(cut and first.startswith(cut[1]))
    repeats = is_repeated and set(FIELD.findall(prompt)) == set(values)
    if repeats:
        values = {"title": first.strip(), "description": rest.lstrip("\r\n")}
    filled = FIELD.sub(lambda field: values[field[1]], prompt)
    return filled.rstrip() if repeats else filled


def shell_variables(task: Task) -> dict[str, str]:
    last_move = task.step_changes.last()
    return {
        "TASK_ID": task.pk,
        "TASK_TITLE": task.title,
        "TASK_DESCRIPTION": task.description,
        "TASK_FAILURE": last_move.failure if last_move else "",
    }
