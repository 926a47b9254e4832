from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from kandev.core.accounts import signed_in
from kandev.core.admin import Inspection
from kandev_tasks.models import AgentProfile, Task, Workspace


@admin.register(AgentProfile)
class AgentProfileAdmin(Inspection):
    list_display = ["name", "command", "approve_all"]
    exclude = ["env"]


@admin.register(Workspace)
class WorkspaceAdmin(Inspection):
    list_display = ["name", "path"]


@admin.register(Task)
class TaskAdmin(Inspection):
    list_display = ["title", "workspace", "step", "created_at", "archived_at"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Task]:
        return Task.objects.visible_to(signed_in(request)).select_related("workspace", "step")
