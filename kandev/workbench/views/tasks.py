"""The task page, its live parts and its forms."""

from operator import attrgetter
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from kandev.core.accounts import signed_in
from kandev.core.forms import refusals_on
from kandev.core.text import storable
from kandev.workbench.attempts.forms import try_form
from kandev.workbench.forms.saved_prompts import SavedPromptForm
from kandev.workbench.forms.task_start import NewTaskForm
from kandev.workbench.forms.tasks import EditTaskForm, HandOverForm
from kandev.workbench.views.composer import last_choices
from kandev.workbench.views.conversation import latest_page
from kandev.workbench.views.task_start import session_form
from kandev_queue import controls
from kandev_queue.holds import Reason
from kandev_queue.models import QueueState
from kandev_queue.plans import open_plan
from kandev_queue.prompts import MAX_ATTACHMENT_BYTES
from kandev_queue.status import with_prompt_counts
from kandev_runner.api import Offered
from kandev_runner.offers import offer_of
from kandev_sessions.identity import SessionIdentity
from kandev_sessions.models import Session
from kandev_tasks.access import task_for
from kandev_tasks.models import Task
from kandev_workflow import handover, sessions
from kandev_workflow.attempts.leads import followers, group_of, groups_of
from kandev_workflow.removal import unarchive_task
from kandev_workflow.status import statuses_of
from kandev_workflow.tasks import update_task

LISTED_TASKS = 100


def header_of(request: HttpRequest, task: Task) -> dict[str, Any]:
    """Build the header's context, for the URL's session, else the current one unless that is a step's Shell."""
    own = list(task.sessions.select_related("agent").order_by("-started_at"))
    current = next((session for session in own if session.is_current), None)
    named = request.GET.get("session")
    busy = next((session for session in own if session.state != Session.State.IDLE), None)
    talker = max((session for session in own if session.is_authoring_agent), key=attrgetter("recency"), default=None)
    # A person who opens a task during its test means to talk to the agent, and their words would run as a script.
    is_testing = current and not current.abilities.converses and current.agent_id == task.step.agent_id
    usual = talker if talker and is_testing else current
    shown = next((session for session in own if session.pk == named), None) if named else usual
    return {
        "task": task,
        "sessions": own,
        "session": shown,
        "current": current,
        "busy": busy,
        "talker": talker,
        "open_plan": shown and open_plan(task, shown),
        "group": group_of(task),
        "waits": task.waits.filter(is_met=False).select_related("other"),
    }


def list_beside(task: Task) -> dict[str, Any]:
    others = with_prompt_counts(task.workspace.tasks.filter(archived_at=None)).select_related("step", "diff_status")
    groups = groups_of(task.workspace.tasks.all())
    # The open task stands for its own attempts.
    hidden = (followers(groups) | set(groups[task.pk].task_ids if task.pk in groups else ())) - {task.pk}
    others = others.exclude(pk__in=hidden)
    newest = list(others.defer("description").order_by("-created_at")[: LISTED_TASKS + 1])
    by_step = sorted(newest[:LISTED_TASKS], key=lambda each: (each.step.position, each.step_id))
    statuses = statuses_of([each.pk for each in by_step])
    rows = [
        {"task": each, "step": each.step, "status": statuses[each.pk], "group": groups.get(each.pk)}
        for each in by_step
        if each.pk in statuses
    ]
    return {"task": task, "rows": rows, "more_tasks": len(newest) > LISTED_TASKS}


@never_cache
def page(request: HttpRequest, task_id: str) -> HttpResponse:
    task = task_for(request, task_id)
    context = header_of(request, task) | list_beside(task)
    session: Session | None = context["session"]
    if session is None and request.GET.get("session"):
        return redirect("task", task.pk)
    is_own = session and session.is_author and session.agent_id == task.agent_id
    context |= {
        "conversation": session and latest_page(session, for_admin=signed_in(request).is_superuser),
        "new_task": NewTaskForm(None, task.workspace),
        "edit_task": EditTaskForm(task=task, auto_id="edit-task-%s"),
        "new_session": session_form(task, is_first=session is None),
        "hand_over": HandOverForm(None, context["current"], context["talker"]),
        "try_form": try_form(task),
        "saved_prompt": SavedPromptForm(auto_id="save-prompt-%s"),
        "holds": dict(Reason.choices),
        "page_data": {
            "task": {"id": task.pk, "workspace_id": task.workspace_id},
            "session": session
            and {"id": session.pk, "task_id": task.pk, "queue_incarnation_id": session.queue_incarnation_id},
            "chosen": session and last_choices(signed_in(request), task, session),
            "started": {name: getattr(task, name) if is_own else "" for name in ("model", "effort")},
            "offer": session and session.agent and Offered(offer_of(session.agent, task.workspace_id)).data,
            "username": signed_in(request).username,
            "states": dict(Session.State.choices),
            "pauses": dict(QueueState.Pause.choices),
            "max_file_bytes": MAX_ATTACHMENT_BYTES,
        },
    }
    return render(request, "workbench/task/page.html", context)


def header(request: HttpRequest, task_id: str) -> HttpResponse:
    return render(request, "workbench/task/header.html", header_of(request, task_for(request, task_id)))


def task_list(request: HttpRequest, task_id: str) -> HttpResponse:
    return render(request, "workbench/task/list.html", list_beside(task_for(request, task_id)))


def form_page(request: HttpRequest, form: forms.Form, heading: str, verb: str, back: str) -> HttpResponse:
    """Render a dialog's form as a page of its own, which is also how its errors are shown."""
    return render(request, "workbench/task/form.html", {"form": form, "heading": heading, "verb": verb, "back": back})


def edit(request: HttpRequest, task_id: str) -> HttpResponse:
    task = task_for(request, task_id)
    form = EditTaskForm(request.POST or None, task=task)
    if form.is_valid():
        with refusals_on(form):
            update_task(task, **form.changes)
            return redirect("task", task.pk)
    return form_page(request, form, _("Edit task"), _("Save"), f"/tasks/{task.pk}")


def hand_over(request: HttpRequest, task_id: str) -> HttpResponse:
    task = task_for(request, task_id)
    form = HandOverForm(request.POST or None)
    if form.is_valid():
        with refusals_on(form):
            handover.hand_over(task.pk, form.cleaned_data["agent"])
            return redirect("task", task.pk)
    return form_page(request, form, _("Hand over"), _("Hand over"), f"/tasks/{task.pk}")


@require_POST
def make_current(request: HttpRequest, task_id: str) -> HttpResponse:
    task = task_for(request, task_id)
    # A button may name another session than the page's own.
    named = request.GET if "incarnation" in request.GET else request.POST
    session_id, incarnation = (storable(named.get(name, "")) for name in ("session", "incarnation"))
    session = sessions.make_current(SessionIdentity(task.pk, session_id, incarnation))
    query = {} if session.abilities.converses else {"session": session.pk}
    return redirect(reverse("task", args=[task.pk], query=query))


@require_POST
def stop(request: HttpRequest, task_id: str, session_id: str, incarnation: str, generation: int) -> HttpResponse:
    """Stop a turn in another session than the page's own, and return to the page's session."""
    task = task_for(request, task_id)
    controls.stop(SessionIdentity(task.pk, session_id, incarnation), generation)
    return redirect(reverse("task", args=[task.pk], query={"session": request.POST.get("session", "")}))


@require_POST
def unarchive(request: HttpRequest, task_id: str) -> HttpResponse:
    unarchive_task(task_for(request, task_id).pk)
    return redirect("task", task_id)
