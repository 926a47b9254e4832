"""The terminal and the app are pages that the task's page frames, so its own content security policy stays strict."""

from collections.abc import Callable
from typing import Any

from csp.constants import SELF, UNSAFE_INLINE
from csp.decorators import csp_replace
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.encoding import iri_to_uri
from django.views.decorators.cache import never_cache
from django.views.decorators.clickjacking import xframe_options_sameorigin
from django.views.decorators.http import require_safe

from kandev.core.accounts import signed_in
from kandev.core.errors import NotFound
from kandev_programs.host import host
from kandev_tasks.access import task_for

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


@require_safe
@never_cache
def ticket(request: HttpRequest, name: str) -> HttpResponse:
    """Send a member back to the app with a ticket. The proxy redirects here, where Kandev's cookie is sent."""
    from kandev_programs.proxy.passes import Pass, issue_ticket
    from kandev_programs.runs import ENTRANCE, run_named

    run = run_named(name)
    if not run.proxy_origin:
        raise NotFound
    admits = Pass(task_for(request, run.task_id).pk, signed_in(request).pk, request.session.session_key or "")
    target = "/" + iri_to_uri(request.GET.get("to", "")).removeprefix("/")
    return redirect(f"{run.proxy_origin}{ENTRANCE}?ticket={host().call(issue_ticket(admits, target))}")
