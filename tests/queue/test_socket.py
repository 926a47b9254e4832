"""The socket, on a real server."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.support.client import Refused, Socket
from tests.support.waiting import wait_for

pytestmark = pytest.mark.both_databases

STATUS = "message.queue.status_changed"


def test_a_bad_frame_gets_an_error_on_a_socket_that_stays_usable(project):
    session, socket = project.busy_session(), Socket(project.server)

    def frame(action="message.queue.add", **changes):
        return json.dumps(
            {"id": 1, "type": "request", "action": action, "payload": session | {"content": "x"} | changes}
        )

    deep = "[" * 100_000 + "]" * 100_000
    cases = {
        "BAD_REQUEST": [
            *("", "{", "null", "[]", "7", '"text"', "{}", b"\xff\xfe", deep, "1" * 5000),
            *('{"action": 5}', '{"action": ["x"]}', '{"action": "\\ud800"}', frame().replace("request", "response")),
            frame().replace('"x"', deep),
        ],
        "UNKNOWN_ACTION": [frame("message.queue.nothing"), frame("session.nothing"), frame("")],
        "VALIDATION_ERROR": [
            *(frame(content=content) for content in (None, 7, ["x"], "a\0b", "\ud83d", "x" * 200_001, "x" * 5 * 2**20)),
            *(frame(**{name: value}) for name in session for value in (None, 7, "", "a\0", "\ud800", "x" * 201)),
            *(frame(attachments=value) for value in ("x", ["x"], [{}], [{"attachment_id": "a\0"}], [{}] * 100_000)),
            *(
                frame(entity_references=[value])
                for value in ("x", {"ref": 1}, {"ref": "\0"}, {"ref": "x", "\ud800": 1})
            ),
            *(frame(context_files=[value]) for value in (1, {"a": {}}, {"a": float("nan")}, "x" * 2001)),
            frame(plan_mode="yes"),
            frame(model="\0"),
            frame("message.queue.auto_merge.set", enabled=1),
            frame("message.queue.auto_run.set"),
            frame("message.queue.send_now", scope=["all"]),
            frame("message.queue.reorder", ordered_ids="abc"),
            frame("message.queue.get", offset=2**80),
            frame("session.subscribe", session_id={}),
            '{"action": "message.queue.get", "payload": [1]}',
            '{"action": "message.queue.get", "id": {"a": "\\ud800"}}',
        ],
    }
    for code, frames in cases.items():
        for data in frames:
            reply = socket.exchange(data)
            assert (reply["type"], reply["payload"]["code"]) == ("error", code), data[:300]
            assert reply["timestamp"].endswith("+00:00")
    assert socket.queue("get", session)["count"] == 0
    assert "Traceback" not in project.server.log.read_text()


def test_a_full_queue_of_the_longest_prompts_shows_and_runs(project):
    session, socket = project.busy_session(), Socket(project.server)
    socket.ask("session.subscribe", session_id=session["session_id"])
    texts = [f"{number}{'😀' * 199_999}" for number in range(10)]
    for text in texts:
        socket.add(session, text)

    entries = socket.notified(STATUS, lambda status: status["count"] == 10)["entries"]
    assert [socket.queue("get", session, entry_id=entry["id"])["content"] for entry in entries] == texts
    project.touch()
    project.until(session)
    assert project.prompts()[1:] == texts


def test_subscribers_to_long_prompts_each_get_their_own_sessions_status_whole(project):
    sessions = [project.busy_session(), project.busy_session()]
    watchers = [(Socket(project.server), session) for session in sessions * 2]
    for socket, session in watchers:
        socket.ask("session.subscribe", session_id=session["session_id"])
    for socket, session in watchers[:2]:
        socket.add(session, f"é{session['session_id']}" * 2000)

    for socket, session in watchers:
        [entry] = socket.notified(STATUS, lambda status: status["count"])["entries"]
        assert entry["content"] == f"é{session['session_id']}" * 2000


def test_requests_sent_without_waiting_run_in_order(project):
    session, socket = project.session(), Socket(project.server)
    project.server.ok("PATCH", "/api/settings/queue", max_per_session=0)
    texts = [str(number) for number in range(40)]
    for text in texts:
        socket.connection.send(
            json.dumps({"id": text, "action": "message.queue.add", "payload": session | {"content": text}})
        )
    assert [json.loads(socket.connection.recv(60))["id"] for _ in texts] == texts
    project.until(session)
    assert project.prompts() == texts


def test_a_subscription_follows_one_incarnation_and_never_gets_a_recount(project):
    server, session = project.server, project.busy_session("A")
    watcher, other = Socket(server, "member"), project.session(task=session["task_id"])
    assert watcher.ask("session.subscribe", session_id=other["session_id"]).items() >= other.items()
    watcher.ask("workspace.subscribe", workspace_id=project.workspace["id"])
    project.add(other, "B")
    assert watcher.notified(STATUS)["entries"][0]["content"] == "B"

    server.ok("DELETE", "/api/sessions/{session_id}?session_incarnation_id={session_incarnation_id}".format(**other))
    replacement = project.session(task=session["task_id"], id=other["session_id"])
    project.add(replacement, "private")
    server.ok("DELETE", f"/api/tasks/{session['task_id']}")

    def actions():
        watcher.ask("session.unsubscribe", session_id="none")
        return {frame["action"] for frame in watcher.notifications}

    wait_for(lambda: actions() >= {"session.removed", "task.deleted", "workspace.changed"}, "the notifications")
    assert STATUS not in actions()
    server.ok("DELETE", f"/api/workspaces/{project.workspace['id']}")
    assert watcher.notified("workspace.deleted") == {"workspace_id": project.workspace["id"]}


def test_a_restart_changes_the_epoch_and_keeps_the_policy_and_the_receipts(project):
    server, session = project.server, project.session()
    before = Socket(server)
    before.queue("auto_run.set", session, enabled=False)
    entry, status = before.add(session, "A", client_queue_id="key"), before.queue("get", session)
    server.crash()
    after = Socket(server.start())

    assert after.add(session, "A", client_queue_id="key") == entry
    again = after.queue("get", session)
    assert again.pop("queue_status_epoch") != status.pop("queue_status_epoch")
    assert (again, again["auto_merge_revision"]) == (status, 1)


def test_the_manuals_client_runs(project):
    page = (Path(__file__).parents[2] / "docs" / "socket.md").read_text()
    session, server = project.session(), project.server
    command = [sys.executable, "-c", re.search("```python\n(.*?)```", page, re.S)[1], session["session_id"], "Hello"]
    env = {"KANDEV_URL": server.url, "KANDEV_TOKEN": server.tokens["member"]}
    assert subprocess.check_output(command, env=env, text=True, timeout=120) == "0 waiting, paused: None\n"
    assert project.said(session) == ["Echo: Hello"]


class TestAccess:
    def assert_closes(self, socket):
        with pytest.raises(ConnectionClosed) as closed:
            socket.connection.recv(20)  # sooner than the recheck on a timer
        assert closed.value.rcvd.code == 4401

    def test_a_stranger_gets_the_answer_for_a_session_that_does_not_exist(self, project):
        session, socket = project.session(), Socket(project.server, "stranger")
        for action in ("session.subscribe", "message.queue.get"):
            for payload in (session, dict.fromkeys(session, "unknown")):
                with pytest.raises(Refused) as refusal:
                    socket.ask(action, **payload)
                assert refusal.value.payload == {"code": "NOT_FOUND", "message": "Session not found"}
        with pytest.raises(Refused, match="NOT_FOUND"):
            socket.ask("workspace.subscribe", workspace_id=project.workspace["id"])

    def test_a_cookie_works_from_the_exact_origin_alone_and_until_sign_out(self, server):
        browser = server.sign_in("member")
        cookie = {"Cookie": f"kandev_session={browser.cookies['kandev_session']}"}
        for headers, origin in [
            ({}, server.url),
            (cookie, None),
            (cookie, "null"),
            (cookie, "https://example.test"),
            (cookie, f"http://127.0.0.1:{server.port + 1}"),
            (cookie | {"Authorization": "Bearer wrong"}, server.url),
        ]:
            with pytest.raises(InvalidStatus, match="403"):
                Socket(server, None, headers, origin=origin)

        socket, by_token = Socket(server, None, cookie, origin=server.url), Socket(server, "member")
        browser.post(
            f"{server.url}/sign-out", {"csrfmiddlewaretoken": browser.cookies["kandev_csrf"]}
        ).raise_for_status()
        self.assert_closes(socket)
        assert by_token.ask("session.unsubscribe", session_id="none") == {"session_id": "none"}

    def test_losing_a_workspace_closes_the_socket(self, project):
        socket = Socket(project.server, "member")
        project.server.ok("PATCH", f"/api/workspaces/{project.workspace['id']}", members=["admin"])
        self.assert_closes(socket)
