import io
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone
from rest_framework.test import APIClient

from kandev.accounts.models import Token
from kandev.accounts.tokens import issue_token
from tests.support.client import Refused, Socket
from tests.support.forms import Tab, browser_of
from tests.support.queues import LocalProject


def client_with(secret):
    return APIClient(headers={"Authorization": f"Bearer {secret}"})


def test_each_scope_opens_its_own_routes_and_no_others(local, admin, tmp_path):
    own, other = local.session().identity, LocalProject(admin, tmp_path).session().identity
    workspace = local.workspace.pk

    def prompt(identity):
        return {"session_incarnation_id": identity.session_incarnation_id, "content": "hello"}

    requests = {
        "queue": ("POST", f"/api/sessions/{own.session_id}/queue", prompt(own)),
        "queue elsewhere": ("POST", f"/api/sessions/{other.session_id}/queue", prompt(other)),
        "new task": ("POST", "/api/tasks", {"workspace_id": workspace, "title": "New"}),
        "messages": ("GET", f"/api/sessions/{own.session_id}/messages", None),
        "messages elsewhere": ("GET", f"/api/sessions/{other.session_id}/messages", None),
        "sessions elsewhere": ("GET", f"/api/tasks/{other.task_id}/sessions", None),
        "own tasks": ("GET", f"/api/tasks?workspace_id={workspace}", None),
        "all tasks": ("GET", "/api/tasks", None),
        "settings": ("PATCH", f"/api/workspaces/{workspace}", {"setup_command": "true"}),
        "record": ("POST", "/api/sessions", {"participants": [{"discord_user_id": "1", "display_name": "A"}]}),
        "recordings": ("GET", "/api/sessions", None),
        "requests": ("GET", "/api/queue/tasks", None),
        "webhook's secret": ("GET", "/api/routing/webhook", None),
    }
    reading = {name for name, (method, _route, _body) in requests.items() if method == "GET"}
    for scope, expected in {
        "": set(requests),
        "read": reading - {"webhook's secret"},
        "send": {"queue", "new task", "messages", "own tasks"},
        "record": {"record"},
        "routing": {"requests", "webhook's secret"},
    }.items():
        client = client_with(issue_token(admin, scope=scope, workspace=local.workspace if scope == "send" else None))
        answers = {name: getattr(client, method.lower())(*rest) for name, (method, *rest) in requests.items()}
        assert {name for name, answer in answers.items() if answer.status_code < 300} == expected, scope
        assert {answers[name].status_code for name in requests.keys() - expected} <= {403, 404}


def test_a_scope_adds_no_right_and_goes_with_its_workspace(local, member):
    assert client_with(issue_token(member, scope="routing")).get("/api/routing/webhook").status_code == 403
    client = client_with(issue_token(member, scope="send", workspace=local.workspace))
    form = {"workspace_id": local.workspace.pk, "file": io.BytesIO(b"note")}
    assert client.post("/api/attachments", form, format="multipart").status_code == 201
    for body in ([], {"workspace_id": 7}, {"workspace_id": "\0"}):
        assert client.post("/api/tasks", body).json()["code"] == "OUT_OF_SCOPE"
    local.workspace.delete()
    assert client.get("/api/tasks").status_code == 401


def test_settings_makes_a_limited_token_and_shows_its_last_use_and_its_end(local, admin):
    browser = browser_of(admin)
    answer = Tab(browser, "/settings/tokens").save(label="CI", scope=f"send:{local.workspace.pk}", days="7")
    client, route = client_with(answer.context["secret"]), f"/api/workspaces/{local.workspace.pk}"
    token = Token.objects.get()
    assert (token.workspace, (token.expires_at - timezone.now()).days, "not yet" in answer.text) == (
        local.workspace,
        6,
        True,
    )

    assert client.get(route).status_code == 200
    used = Token.objects.get().last_used_at
    client.get(route)
    assert Token.objects.get().last_used_at == used
    assert "not yet" not in browser.get("/settings/tokens").text

    Token.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    assert client.get(route).status_code == 401
    assert "Expired" in browser.get("/settings/tokens").text


@pytest.mark.parametrize(
    ("flags", "reason"),
    [("--scope send", "go together"), ("--scope send --workspace nowhere", "no workspace"), ("--days 0", "from 1")],
)
def test_the_command_names_what_is_wrong(admin, flags, reason):
    with pytest.raises(CommandError, match=reason):
        call_command("token", "admin", *flags.split())


def test_a_scope_holds_on_the_socket_and_is_enough_for_kandev_send(project):
    server, session = project.server, project.session()
    elsewhere = server.ok("POST", "/api/workspaces", name="Elsewhere", path=str(project.folder))["id"]
    other = project.session(task=server.ok("POST", "/api/tasks", workspace_id=elsewhere, title="Other")["id"])
    server.tokens["reader"] = server.command("token", "admin", "--scope", "read", "--days", "1")
    server.tokens["sender"] = server.command("token", "admin", "--scope", "send", "--workspace", "Work")
    reader, sender = Socket(server, "reader"), Socket(server, "sender")

    reader.ask("session.subscribe", session_id=other["session_id"])
    sender.ask("session.subscribe", session_id=session["session_id"])
    sender.add(session, "by socket")
    for refused, code in [
        (lambda: reader.add(session, "no"), "OUT_OF_SCOPE"),
        (lambda: sender.ask("agent.cancel", **session), "OUT_OF_SCOPE"),
        (lambda: sender.add(other, "no"), "NOT_FOUND"),
        (lambda: sender.add(other | {"session_id": session["session_id"]}, "no"), "NOT_FOUND"),
        (lambda: sender.ask("workspace.subscribe", workspace_id=elsewhere), "NOT_FOUND"),
    ]:
        with pytest.raises(Refused, match=f"(?i){code}"):
            refused()
    server.command(
        "send", session["task_id"], "by command", "--wait", KANDEV_URL=server.url, KANDEV_TOKEN=server.tokens["sender"]
    )
    assert project.prompts() == ["by socket", "by command"]
