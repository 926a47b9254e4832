from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from kandev.core.accounts import signed_in
from kandev.workbench import overview
from kandev_tasks.models import Workspace


def context_for(request: HttpRequest) -> dict[str, Any]:
    user = signed_in(request)
    return {
        "workspaces": list(Workspace.objects.visible_to(user)),
        "needs": overview.needing_attention(user),
        "running": overview.running_tasks(user),
        "recent": overview.recent_tasks(user),
    }


def page(request: HttpRequest) -> HttpResponse:
    return render(request, "workbench/home/page.html", context_for(request))


def lists(request: HttpRequest) -> HttpResponse:
    return render(request, "workbench/home/lists.html", context_for(request))
