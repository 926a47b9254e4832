from django.contrib import messages
from django.db import transaction
from django.forms import model_to_dict
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _

from kandev.core.accounts import admins_only, signed_in
from kandev.core.errors import Conflict, Invalid
from kandev.core.idempotency import once
from kandev.workbench.forms.workspaces import WorkspaceForm
from kandev_tasks.models import Workspace
from kandev_workflow.workspaces import clean_folder, create_workspace, update_workspace
from kandev_worktrees.copied_files import env_files_in
from kandev_worktrees.models import Worktree
from kandev_worktrees.repositories import several_in


@admins_only
def workspaces(request: HttpRequest) -> HttpResponse:
    found = Workspace.objects.managed_by(signed_in(request)).prefetch_related("members")
    return render(request, "workbench/settings/workspaces.html", {"workspaces": found})


@admins_only
def env_files(request: HttpRequest) -> HttpResponse:
    """Name the files that the form offers to copy, for a path that may be half typed."""
    try:
        return JsonResponse({"files": env_files_in(clean_folder(request.GET.get("path", "")))})
    except (Invalid, Conflict):
        return JsonResponse({"files": []})


@admins_only
def add(request: HttpRequest) -> HttpResponse:
    form = WorkspaceForm(request.POST or None, initial={"members": [signed_in(request)]})
    form.clone()
    return _save_new(request, form=form)


@once
def _save_new(request: HttpRequest, form: WorkspaceForm) -> HttpResponse:
    user = signed_in(request)
    if form.is_valid():
        with transaction.atomic():
            workspace = create_workspace(user, **form.cleaned_data)
            # Its creator is a member from the start, and may have unticked that.
            update_workspace(workspace, members=form.cleaned_data["members"])
        messages.success(request, _("Saved."))
        return redirect("settings-workspaces")
    return render(request, "workbench/settings/workspace.html", {"form": form, "heading": _("Add a workspace")})


@admins_only
def edit(request: HttpRequest, workspace_id: str) -> HttpResponse:
    workspace = get_object_or_404(Workspace.objects.managed_by(signed_in(request)), pk=workspace_id)
    form = WorkspaceForm(request.POST or None, initial=model_to_dict(workspace), repositories=several_in(workspace))
    # A task with a worktree is a branch of the repository that it began in.
    staying = Worktree.objects.filter(task__workspace=workspace).exclude(stage=Worktree.Stage.IN_PLACE).exists()
    if staying:
        form.fields["path"].help_text = _("Tasks that have a worktree stay in this folder if you choose another.")
    if form.is_valid():
        before = workspace.path
        update_workspace(workspace, **form.changes)
        messages.success(request, _("Saved."))
        if staying and workspace.path != before:
            text = _("Tasks that have a worktree stay in %(folder)s, and merge there. The others use the new folder.")
            messages.warning(request, text % {"folder": before})
        return redirect("settings-workspaces")
    return render(
        request, "workbench/settings/workspace.html", {"form": form, "heading": workspace.name, "workspace": workspace}
    )
