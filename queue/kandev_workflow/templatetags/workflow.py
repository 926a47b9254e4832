"""What the templates need beyond their context."""

from django import template
from django.utils.http import urlencode

from kandev_queue.models import PendingMove, Turn
from kandev_tasks.models import Step, Task

register = template.Library()


@register.filter
def pending_move(task: Task) -> PendingMove | None:
    return PendingMove.objects.filter(session__task=task).select_related("to_step").first()


@register.filter
def work_mark(task: Task) -> str:
    """Differs once the task's diff may have changed: after a turn, or the move that follows a merge.

    Blank before a prompt is sent, which git must not delay.
    """
    turn = Turn.objects.filter(task=task).order_by("pk").last()
    if turn is None:
        return "0"
    return f"{turn.pk}{turn.outcome}-{task.transition_generation}" if turn.sent_at or turn.closed_at else ""


@register.simple_tag(takes_context=True)
def column_page(context: template.RequestContext, step: Step, number: int) -> str:
    """The board's address with one column turned to this page."""
    return f"?{urlencode(context.request.GET.dict() | {step.pk: number})}#step-{step.pk}"
