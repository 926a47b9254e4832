from django.contrib import messages
from django.forms import model_to_dict
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from kandev.core import idempotency
from kandev.core.forms import refusals_on
from kandev.workbench.forms.steps import StepForm, TemplateForm
from kandev_tasks.access import administered_workspace
from kandev_workflow.steps import apply_template, delete_step, save_step


def overview(request: HttpRequest, workspace_id: str) -> HttpResponse:
    workspace = administered_workspace(request, workspace_id)
    form = TemplateForm(request.POST or None, workspace=workspace)
    if form.is_valid():
        with refusals_on(form):
            apply_template(workspace.pk, **form.cleaned_data)
            messages.success(request, _("The steps are ready. Move a task to Implement to start it."))
            return redirect("steps", workspace.pk)
    steps = workspace.steps.select_related("agent", "on_done", "on_failure")
    return render(request, "workbench/steps/overview.html", {"workspace": workspace, "steps": steps, "form": form})


@idempotency.once
def edit(request: HttpRequest, workspace_id: str, step_id: str | None = None) -> HttpResponse:
    workspace = administered_workspace(request, workspace_id)
    step = get_object_or_404(workspace.steps.all(), pk=step_id) if step_id else None
    form = StepForm(workspace, request.POST or None, initial=step and model_to_dict(step))
    if form.is_valid():
        with refusals_on(form):
            save_step(workspace.pk, step_id, **(form.changes if step else form.cleaned_data))
            return redirect("steps", workspace.pk)
    return render(request, "workbench/steps/edit.html", {"workspace": workspace, "step": step, "form": form})


@require_POST
def reorder(request: HttpRequest, workspace_id: str, step_id: str, position: int) -> HttpResponse:
    save_step(administered_workspace(request, workspace_id).pk, step_id, position=position)
    return redirect("steps", workspace_id)


@require_POST
def delete(request: HttpRequest, workspace_id: str, step_id: str) -> HttpResponse:
    workspace = administered_workspace(request, workspace_id)
    step = get_object_or_404(workspace.steps.all(), pk=step_id)
    StepForm(workspace, initial=model_to_dict(step)).require_unchanged(request.POST)
    delete_step(workspace.pk, step_id)
    return redirect("steps", workspace_id)
