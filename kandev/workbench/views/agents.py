import json

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from kandev.core.accounts import admins_only
from kandev.core.database import release_connection
from kandev.core.forms import refusals_on
from kandev.core.idempotency import once
from kandev.workbench.forms.agents import AgentForm, profile_from
from kandev_runner.assignments import launch_of
from kandev_runner.profiles import PRESETS, delete_profile, save_profile
from kandev_tasks.abilities import BUILT_IN
from kandev_tasks.models import AgentProfile


@admins_only
def agents(request: HttpRequest) -> HttpResponse:
    return render(request, "workbench/settings/agents.html", {"agents": AgentProfile.objects.all(), "presets": PRESETS})


@admins_only
@once
def edit(request: HttpRequest, agent_id: str | None = None) -> HttpResponse:
    if agent_id:
        profile = get_object_or_404(AgentProfile.objects.exclude(pk__in=BUILT_IN), pk=agent_id)
    else:
        preset = PRESETS.get(request.GET.get("preset", ""))
        profile = profile_from(preset) if preset else AgentProfile()
    heading = profile.name if agent_id else _("Add an agent")
    form = AgentForm(request.POST or None, profile)
    if form.is_valid():
        with refusals_on(form):
            save_profile(profile, **form.profile_fields())
            messages.success(request, _("Saved. Press Test to see whether the agent starts."))
            return redirect("settings-agents")
    return render(request, "workbench/settings/agent.html", {"form": form, "heading": heading, "agent_id": agent_id})


@admins_only  # type: ignore[arg-type]
@require_POST
def test(request: HttpRequest, agent_id: str) -> StreamingHttpResponse:
    """Test the agent, streaming a line of JSON each second and then the result. A disconnect cancels the test."""
    from kandev_runner.probe import trial_sandbox, watch_agent_start  # imports the ACP library

    profile = get_object_or_404(AgentProfile, pk=agent_id)
    launch, sandbox = launch_of(profile), trial_sandbox(profile)
    release_connection()
    lines = (f"{json.dumps(report)}\n" async for report in watch_agent_start(launch, sandbox, agent_id))
    return StreamingHttpResponse(lines, content_type="application/x-ndjson", headers={"X-Accel-Buffering": "no"})


@admins_only
@require_POST
def delete(request: HttpRequest, agent_id: str) -> HttpResponse:
    profile = get_object_or_404(AgentProfile, pk=agent_id)
    AgentForm(None, profile).require_unchanged(request.POST)
    delete_profile(profile)
    messages.success(request, _("The agent is deleted."))
    return redirect("settings-agents")
