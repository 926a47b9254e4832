"""Each is a page of its own, which the task's page frames. So that one's content security policy stays as strict."""

from collections.abc import Callable
from typing import Any

from csp.constants import SELF, UNSAFE_INLINE
from csp.decorators import csp_replace
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.clickjacking import xframe_options_sameorigin
from django.views.decorators.http import require_safe

from kandev_workflow.access import task_for

# The types of django-csp allow a view no arguments.
Policy = Callable[..., Callable[..., Any]]
# xterm.js writes styles of its own.
terminal_policy: Policy = csp_replace({"frame-ancestors": [SELF], "style-src": [SELF, UNSAFE_INLINE]})
app_policy: Policy = csp_replace({"frame-ancestors": [SELF], "frame-src": ["http://*.localhost:*"]})


@require_safe
def panel(request: HttpRequest, task_id: str, page: str) -> HttpResponse:
    return render(request, "programs/panel.html", {"task": task_for(request, task_id), "page": page})


@require_safe
@xframe_options_sameorigin
@terminal_policy
def terminal(request: HttpRequest, task_id: str) -> HttpResponse:
    return render(request, "programs/terminal.html", {"task": task_for(request, task_id)})


@require_safe
@xframe_options_sameorigin
@app_policy
def app(request: HttpRequest, task_id: str) -> HttpResponse:
    return render(request, "programs/app.html", {"task": task_for(request, task_id)})
