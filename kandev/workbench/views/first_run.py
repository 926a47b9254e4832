"""From the link that the server prints to an open task: account, folder, agent."""

from django import forms
from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import AuthenticationForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache

from kandev.accounts.people import create_first_admin, opens_setup, setup_secret
from kandev.core.accounts import admins_only, signed_in
from kandev.core.errors import NotFound
from kandev.core.forms import refusals_on
from kandev.core.idempotency import once
from kandev.workbench.forms.agents import FirstAgentForm, profile_from
from kandev.workbench.forms.people import AccountForm
from kandev.workbench.forms.workspaces import FolderForm
from kandev_runner.profiles import PRESETS, save_profile
from kandev_tasks.abilities import SHELL
from kandev_tasks.access import workspace_for
from kandev_tasks.models import AgentProfile, Workspace
from kandev_tasks.workspaces import locked_workspace
from kandev_workflow.task_start import begin_session, begin_task
from kandev_workflow.workspaces import create_workspace, update_workspace


def show(request: HttpRequest, step: int, heading: str, form: forms.Form) -> HttpResponse:
    return render(request, "workbench/first_run.html", {"step": step, "heading": heading, "form": form})


@login_not_required
@never_cache
def account(request: HttpRequest, secret: str) -> HttpResponse:
    if setup_secret() is None:
        return sign_in_again(request)
    if not opens_setup(secret):
        raise NotFound
    form = AccountForm(request.POST or None)
    if form.is_valid():
        try:
            admin = create_first_admin(secret, form.cleaned_data["username"], form.cleaned_data["password"])
        except NotFound:
            return sign_in_again(request)
        login(request, admin, "django.contrib.auth.backends.ModelBackend")
        return redirect("first-folder")
    # The same form, sent a moment sooner, may be what has taken the name.
    if setup_secret() is None:
        return sign_in_again(request)
    return show(request, 1, _("Create the admin account"), form)


def sign_in_again(request: HttpRequest) -> HttpResponse:
    """Sign in with the posted form once the link is used up. The browser may have dropped the first post's cookie."""
    form = AuthenticationForm(request, request.POST or None)
    if not form.is_valid():
        return redirect("home")
    login(request, form.get_user())
    return redirect("first-folder")


@admins_only
def folder(request: HttpRequest) -> HttpResponse:
    form = FolderForm(request.POST or None)
    form.clone()
    return _save_folder(request, form=form)


@once
def _save_folder(request: HttpRequest, form: FolderForm) -> HttpResponse:
    user = signed_in(request)
    if form.is_valid():
        # After the browser's Back, the same folder comes again.
        earlier = Workspace.objects.visible_to(user).filter(path=form.cleaned_data["path"]).first()
        if earlier and "name" in form.changed_data:
            update_workspace(earlier, name=form.cleaned_data["name"])
        if earlier and form.cleaned_data["copy_files"]:
            update_workspace(earlier, copy_files=form.cleaned_data["copy_files"])
        if earlier and form.cleaned_data["sandbox"]:
            update_workspace(earlier, sandbox=True)
        return redirect("first-agent", (earlier or create_workspace(user, **form.cleaned_data)).pk)
    return show(request, 2, _("Choose a folder"), form)


@admins_only
def agent(request: HttpRequest, workspace_id: str) -> HttpResponse:
    user = signed_in(request)
    workspace = workspace_for(request, workspace_id)
    form = FirstAgentForm(request.POST or None)
    if form.is_valid():
        with refusals_on(form), locked_workspace(workspace.pk):
            profile = save_chosen_profile(form.cleaned_data["agent"], form.cleaned_data["env"])
            # After Back, the task is there already.
            task = workspace.tasks.filter(title=_("First task"), archived_at=None).first()
            if task and not task.sessions.filter(is_current=True, agent=profile).exists():
                begin_session(user, task, profile)
            return redirect("task", (task or begin_task(user, workspace, _("First task"), "", profile)).pk)
    return show(request, 3, _("Choose an agent"), form)


def save_chosen_profile(key: str, env: dict[str, str]) -> AgentProfile:
    if key not in PRESETS:
        return AgentProfile.objects.get(pk=SHELL)
    profile = AgentProfile.objects.filter(name=PRESETS[key].name).first() or profile_from(PRESETS[key])
    return save_profile(profile, env=profile.env | env)
