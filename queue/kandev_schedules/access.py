from django.http import HttpRequest
from django.shortcuts import get_object_or_404

from kandev.core.accounts import signed_in
from kandev_schedules.models import Schedule
from kandev_tasks.models import Workspace


def workspace_for(request: HttpRequest, workspace_id: str) -> Workspace:
    """Return the workspace, or 404 for anybody but a member."""
    return get_object_or_404(Workspace.objects.visible_to(signed_in(request)), pk=workspace_id)


def schedule_for(request: HttpRequest, workspace_id: str, schedule_id: str) -> Schedule:
    return get_object_or_404(workspace_for(request, workspace_id).schedules.all(), pk=schedule_id)
