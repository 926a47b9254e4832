"""What Changes shows of the merge line."""

from django import template

from kandev_tasks.models import Task
from kandev_workflow.landings import places

register = template.Library()


@register.filter
def place_in_line(task: Task) -> int | None:
    return places([task.pk]).get(task.pk)


@register.filter
def has_test_step(task: Task) -> bool:
    return task.workspace.steps.filter(is_test=True).exists()
