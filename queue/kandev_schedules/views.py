from typing import Any

from django.forms import model_to_dict
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from kandev.core.accounts import signed_in
from kandev.core.forms import refusals_on
from kandev.core.idempotency import once
from kandev.core.zones import zone_names
from kandev_schedules.access import schedule_for
from kandev_schedules.cron import next_runs
from kandev_schedules.forms import ScheduleForm, TimingForm
from kandev_schedules.schedules import delete_schedule, save_schedule
from kandev_tasks.access import workspace_for
from kandev_workflow.task_start import starting_step


def overview(request: HttpRequest, workspace_id: str) -> HttpResponse:
    workspace = workspace_for(request, workspace_id)
    context = {"workspace": workspace, "schedules": workspace.schedules.select_related("step").defer("description")}
    return render(request, "schedules/overview.html", context)


def edit(request: HttpRequest, workspace_id: str, schedule_id: str | None = None) -> HttpResponse:
    workspace = workspace_for(request, workspace_id)
    schedule = schedule_for(request, workspace_id, schedule_id) if schedule_id else None
    initial = model_to_dict(schedule) if schedule else {"step": starting_step(workspace)}
    form = ScheduleForm(workspace, request.POST or None, initial=initial)
    if form.is_valid():
        with refusals_on(form):
            save_schedule(signed_in(request), workspace.pk, schedule_id, **form.schedule_fields())
            return redirect("schedules", workspace.pk)
    context: dict[str, Any] = {"workspace": workspace, "schedule": schedule, "form": form}
    return render(request, "schedules/edit.html", context | {"zones": zone_names().values()})


add = once(edit)


def preview(request: HttpRequest) -> HttpResponse:
    form = TimingForm(request.GET)
    context: dict[str, Any] = {"form": form}
    if form.is_valid():
        zone = form.cleaned_data["timezone"]
        context |= {"zone": zone, "runs": next_runs(form.cleaned_data["cron"], zone, timezone.now(), 3)}
    return render(request, "schedules/runs.html", context)


@require_POST
def delete(request: HttpRequest, workspace_id: str, schedule_id: str) -> HttpResponse:
    schedule = schedule_for(request, workspace_id, schedule_id)
    ScheduleForm(schedule.workspace, initial=model_to_dict(schedule)).require_unchanged(request.POST)
    delete_schedule(schedule)
    return redirect("schedules", workspace_id)
