"""The rows that a request names, for pages and the API alike."""

from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from django.utils.translation import gettext as _

from kandev.core.accounts import signed_in
from kandev.core.errors import Forbidden, Invalid
from kandev_tasks.models import AgentProfile, Task, Workspace


def task_for(request: HttpRequest, task_id: str) -> Task:
    tasks = Task.objects.visible_to(signed_in(request)).select_related("workspace", "step")
    return get_object_or_404(tasks, pk=task_id)


def workspace_for(request: HttpRequest, workspace_id: str) -> Workspace:
    return get_object_or_404(Workspace.objects.visible_to(signed_in(request)), pk=workspace_id)


def managed_workspace(request: HttpRequest, workspace_id: str) -> Workspace:
    return get_object_or_404(Workspace.objects.managed_by(signed_in(request)), pk=workspace_id)


def administered_workspace(request: HttpRequest, workspace_id: str) -> Workspace:
    workspace = managed_workspace(request, workspace_id)
    if not signed_in(request).is_superuser:
        raise Forbidden
    return workspace


def agent_of(agent_id: str) -> AgentProfile:
    agent = AgentProfile.objects.filter(pk=agent_id).first()
    if agent is None:
        raise Invalid(_("There is no agent with this id."))
    return agent
