"""The pages' ways to put an agent to work. They share one form."""

from collections.abc import Callable
from dataclasses import replace

from django.http import HttpRequest, HttpResponse, JsonResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.translation import gettext as _

from kandev.core.accounts import User, signed_in
from kandev.core.errors import NotFound
from kandev.core.forms import refusals_on
from kandev.core.idempotency import once
from kandev.core.text import storable
from kandev.workbench.forms.task_start import NewTaskForm, StartForm
from kandev_tasks.abilities import abilities_of
from kandev_tasks.access import task_for, workspace_for
from kandev_tasks.models import Task, Workspace
from kandev_workflow.attempts.new_attempts import begin_attempts
from kandev_workflow.task_start import (
    Choice,
    begin_first_session,
    begin_session,
    begin_task,
    named_choice,
    starts_by_itself,
)
from kandev_workflow.tasks import update_task
from kandev_worktrees.branches import branch_names
from kandev_worktrees.lookups import worktrees_of


def new(request: HttpRequest) -> HttpResponse:
    workspaces = Workspace.objects.visible_to(signed_in(request))
    named = storable(request.GET.get("workspace", ""))
    workspace = (workspaces.filter(pk=named) if named else workspaces).first()
    if workspace is None:
        raise NotFound
    return _make_task(request, NewTaskForm(request.POST or None, workspace), "now")


def new_task(request: HttpRequest, workspace_id: str) -> HttpResponse:
    """Create a task from the board, to start later by default."""
    return _make_task(request, NewTaskForm(request.POST or None, workspace_for(request, workspace_id)), "later")


def _make_task(request: HttpRequest, form: NewTaskForm, when: str) -> HttpResponse:
    """Create the form's task. `when` is the default for a form that was sent by neither of its buttons."""
    workspace, board = form.workspace, reverse("board", args=[form.workspace.pk])
    starts = request.POST.get("when", when) == "now"

    def create() -> str:
        task = _begin(signed_in(request), form, starts=starts)
        return reverse("task-attempts" if form.more_attempts else "task", args=[task.pk]) if starts else board

    heading = _("New task in %(workspace)s") % {"workspace": workspace.name}
    return _submit(request, form, create, heading, board)


def _begin(user: User, form: NewTaskForm, *, starts: bool) -> Task:
    fields, workspace, extras = form.cleaned_data, form.workspace, form.extras
    agent, step, words = fields["agent"], fields["step"], (fields["title"], fields["prompt"])
    options = {"step": step, "base_branch": fields.get("base_branch", ""), "source": form.source}
    if form.more_attempts:
        choices = [Choice(agent, extras.model, extras.effort), *form.more_attempts]
        extras = replace(extras, model="", effort="")
        return begin_attempts(user, workspace, *words, choices, starts=starts, extras=extras, **options)
    if agent and (starts or "agent" in form.changed_data):
        options["chosen"] = named_choice(workspace, step, agent, extras)
    prompted = agent if starts and not starts_by_itself(step) else None
    return begin_task(user, workspace, *words, prompted, extras=extras, **options)


def session_form(task: Task, data: QueryDict | None = None, *, is_first: bool = False) -> StartForm:
    """Build the form for a new session. Prefill a first prompt with the task's text, unless Shell would run it."""
    # Never ignore a base that was sent: `update_task` refuses it if it has come too late.
    takes_base = "base_branch" in data if data else is_first and not worktrees_of(task.pk).exists()
    initial = {"base_branch": task.base_branch} | ({"agent": task.agent_id} if is_first and task.agent_id else {})
    form = StartForm(data, task.workspace, takes_base=takes_base, initial=initial, auto_id="new-session-%s")
    offers_words = is_first and abilities_of(form.initial["agent"]).converses
    form.initial["prompt"] = task.description or task.title if offers_words else ""
    return form


def start_session(request: HttpRequest, task_id: str) -> HttpResponse:
    task = task_for(request, task_id)
    is_first = not task.sessions.exists()
    form = session_form(task, request.POST or None, is_first=is_first)
    page = reverse("task", args=[task.pk])

    def create() -> str:
        fields = form.cleaned_data
        if "base_branch" in form.changed_data:
            update_task(task, base_branch=fields["base_branch"])
        begin = begin_first_session if is_first else begin_session
        begin(signed_in(request), task, fields["agent"], fields["prompt"], extras=form.extras)
        return page

    return _submit(request, form, create, _("New session"), page)


def branches(request: HttpRequest, workspace_id: str) -> HttpResponse:
    return JsonResponse({"branches": branch_names(workspace_for(request, workspace_id))})


def _submit(request: HttpRequest, form: StartForm, create: Callable[[], str], heading: str, back: str) -> HttpResponse:
    """Run `create` once if the form is valid. Answer `start.js` in JSON, so a refusal keeps what was typed."""
    # Before the transaction, since it may run git, or call a forge.
    is_valid = form.is_valid()

    @once
    def act(request: HttpRequest) -> HttpResponse:
        if is_valid:
            with refusals_on(form):
                return redirect(create())
        return HttpResponse()

    response = act(request)
    location = response.get("Location")
    if request.headers.get("X-Requested-With") == "fetch":
        errors = {name: " ".join(map(str, problems)) for name, problems in form.errors.items()}
        return JsonResponse({"location": location} if location else {"errors": errors})
    context = {"form": form, "heading": heading, "back": back}
    return response if location else render(request, "workbench/start/page.html", context)
