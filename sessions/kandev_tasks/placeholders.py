"""The fields of a task that a step's prompt may name, as in {{title}}."""

import re

from kandev_tasks.models import Task

FIELD = re.compile(r"\{\{\s*(title|description)\s*\}\}")
ELLIPSIS = re.compile(r"(.+)(?:…|\.\.\.)")


def fill_in(prompt: str, task: Task) -> str:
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
