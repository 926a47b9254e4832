"""What a token with a scope may do, within its account's rights. A route that is not listed here is closed to it."""

import re
from collections.abc import Mapping
from typing import Any

from django.utils.translation import gettext_lazy as _
from rest_framework.request import Request

from kandev.accounts.models import Token
from kandev.core.errors import Forbidden, NotFound
from kandev_tasks.models import Workspace

Scope = Token.Scope
ID = "[^/]+"
ROUTES = {
    # The webhook's settings hold its secret, with which requests can be filed. The others call out with credentials.
    Scope.READ: [rf"GET (?!/api/(routing/webhook|tasks/{ID}/base|workspaces/{ID}/issue)$).*"],
    Scope.SEND: [
        "GET /api/workspaces",
        rf"GET /api/workspaces/(?P<workspace_id>{ID})(/agents)?",
        r"(GET|POST) /api/tasks",
        rf"GET /api/tasks/(?P<task_id>{ID})(/attempts)?",
        rf"(GET|POST) /api/tasks/(?P<task_id>{ID})/sessions",
        rf"(GET|POST) /api/sessions/(?P<session_id>{ID})/queue",
        rf"GET /api/sessions/(?P<session_id>{ID})/(messages|options|queue/receipt|queue/entries/{ID})",
        r"POST /api/attachments",
    ],
    Scope.RECORD: [
        r"POST /api/(sessions|sessions/import|uploads)",
        rf"(GET|PATCH|DELETE) /api/uploads/{ID}",
        rf"(PUT|PATCH) /api/sessions/{ID}/tracks/{ID}/audio",
        rf"POST /api/sessions/{ID}/close",
        rf"GET /api/sessions/{ID}/status",
    ],
    Scope.ROUTING: [r"\w+ (/api)?/queue/tasks(/.*)?", r"\w+ /api/routing/.*"],
}
WATCHING = {
    "message.queue.get",
    *(f"{what}.{verb}" for what in ("session", "workspace") for verb in ("subscribe", "unsubscribe")),
}
ACTIONS = {Scope.READ: WATCHING, Scope.SEND: {*WATCHING, "message.queue.add", "message.queue.append"}}
# From a workspace to each kind of id.
PATHS = {"workspace_id": "pk", "task_id": "tasks", "session_id": "tasks__sessions"}


class OutOfScope(Forbidden):
    code = "OUT_OF_SCOPE"
    message = _("This token's scope does not allow that. Make another token in Settings.")


def check_request(token: Token, request: Request) -> None:
    if not token.scope:
        return
    method = "GET" if request.method == "HEAD" else request.method
    matches = (re.fullmatch(route, f"{method} {request.path_info}") for route in ROUTES[Scope(token.scope)])
    if not (match := next(filter(None, matches), None)):
        raise OutOfScope
    # The list of workspaces narrows itself to the token's.
    if token.scope == Scope.SEND and match[0] != "GET /api/workspaces":
        sent = request.query_params if method == "GET" else request.data
        _check_workspace(token, match.groupdict() or _named(sent, "workspace_id"))


def check_action(token: Token, action: str, payload: Any) -> None:
    """Refuse a socket action that the token's scope does not allow."""
    if action not in ACTIONS.get(Scope(token.scope), ()):
        raise OutOfScope
    if token.scope == Scope.SEND and not action.endswith(".unsubscribe"):
        _check_workspace(token, _named(payload, "workspace_id" if action == "workspace.subscribe" else "session_id"))


def _named(sent: Any, name: str) -> dict[str, str]:
    value = sent.get(name) if isinstance(sent, Mapping) else None
    if not isinstance(value, str) or not value.isprintable():
        raise OutOfScope(_("This token works in one workspace, so the request must name its %s.") % name)
    return {name: value}


def _check_workspace(token: Token, ids: Mapping[str, str]) -> None:
    own = Workspace.objects.filter(pk=str(token.workspace_id))
    if not own.filter(**{PATHS[name]: value for name, value in ids.items()}).exists():
        raise NotFound
