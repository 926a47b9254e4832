from django.http import HttpRequest
from django.shortcuts import get_object_or_404

from kandev_schedules.models import Schedule
from kandev_tasks.access import workspace_for


def schedule_for(request: HttpRequest, workspace_id: str, schedule_id: str) -> Schedule:
    return get_object_or_404(workspace_for(request, workspace_id).schedules.all(), pk=schedule_id)
