"""What a task's or an agent's turns took and cost."""

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse

from kandev.core.accounts import admins_only
from kandev_queue.models import Turn
from kandev_queue.usage import usage_by_day, usage_of
from kandev_tasks.access import task_for
from kandev_tasks.models import AgentProfile


def of_task(request: HttpRequest, task_id: str) -> HttpResponse:
    task = task_for(request, task_id)
    return _page(request, task.title, reverse("task", args=[task.pk]), Turn.objects.filter(task=task))


@admins_only
def of_agent(request: HttpRequest, agent_id: str) -> HttpResponse:
    agent = get_object_or_404(AgentProfile, pk=agent_id)
    return _page(request, agent.name, reverse("settings-agents"), Turn.objects.filter(session__agent=agent))


def _page(request: HttpRequest, name: str, back: str, turns: QuerySet[Turn]) -> HttpResponse:
    days = usage_by_day(turns)
    # Costs in two currencies cannot share a scale.
    by_cost = len({currency for usage in days.values() for currency, _cost in usage.costs}) == 1
    sizes = [sum(cost for _, cost in each.costs) if by_cost else each.time.total_seconds() for each in days.values()]
    rows = [(*day, round(100 * size / (max(sizes) or 1))) for day, size in zip(days.items(), sizes, strict=True)]
    context = {"name": name, "back": back, "total": usage_of(turns), "days": rows[::-1], "by_cost": by_cost}
    return render(request, "workbench/usage/page.html", context)
