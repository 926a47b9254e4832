"""No action works on, or tells anything about, a session other than the one that its triplet names."""

import re
from contextlib import suppress
from dataclasses import asdict, replace

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from kandev_queue.actions import ACTIONS, perform
from kandev_queue.plans import NoOpenPlan
from kandev_sessions.identity import SessionNotFound
from kandev_workflow.removal import delete_session, delete_task, delete_workspace
from tests.support.queues import announcements, every_row


@pytest.fixture
def line(local):
    """Idle and paused, with something for each action to act on."""
    session = local.busy_session("A", "B", "removed")
    session.restart()
    session.removed = session.do("remove", entry_id=session.id_of("removed"))["entry_id"]
    return session


def payloads(line):
    a, b, other = line.id_of("A"), line.id_of("B"), line.local.session()
    queue = {
        "get": {},
        "add": {"content": "C"},
        "append": {"content": "C"},
        "resend": {"message_id": line.prompts().get().pk},
        "update": {"entry_id": a, "content": "C"},
        "remove": {"entry_id": a},
        "cancel": {},
        "restore": {"entry_ids": [line.removed]},
        "merge": {"entry_id": b},
        "reorder": {"ordered_ids": [b, a]},
        "drain": {},
        "resume_at": {"at": None},
        "approve_plan": {"turn_generation": 1},
        "send_now": {"scope": "all"},
        "auto_run.set": {"enabled": True},
        "auto_merge.set": {"enabled": True},
        "transfer": {f"to_{name}": value for name, value in asdict(other.identity).items()},
    }
    return {f"message.queue.{name}": payload for name, payload in queue.items()} | {"agent.cancel": {}}


@pytest.mark.parametrize("action", ACTIONS)
def test_a_stale_or_foreign_triplet_gets_the_one_answer_and_changes_nothing(local, line, stranger, action, caplog):
    payload, own, other = payloads(line)[action], line.identity, local.session().identity
    wrong = [
        (stranger, own),
        (local.user, replace(own, session_incarnation_id=other.session_incarnation_id)),
        (local.user, replace(own, task_id=other.task_id)),
        (local.user, replace(own, session_id=other.session_id)),
        (local.user, replace(own, session_id="unknown")),
        (local.user, replace(own, task_id="unknown")),
    ]
    before = every_row()
    with announcements() as topics:
        for user, identity in wrong:
            with pytest.raises(SessionNotFound) as refusal:
                perform(user, action, asdict(identity) | payload)
            assert (refusal.value.code, refusal.value.message) == ("NOT_FOUND", "Session not found")
    assert (every_row(), topics) == (before, [])
    assert (caplog.records[0].session_id, caplog.records[0].operation) == (own.session_id, action)
    # The payload itself was sound, though there is no plan to approve.
    with suppress(NoOpenPlan):
        perform(local.user, action, asdict(own) | payload)


def locking_order(call):
    """The tables that the call's transaction names, in order, with each statement's lock."""
    with CaptureQueriesContext(connection) as captured, suppress(NoOpenPlan):
        call()
    statements = [query["sql"] for query in captured]
    inside = statements[next(n for n, sql in enumerate(statements) if sql.startswith("BEGIN")) + 1 :]
    tables = [re.search(r'(?:FROM|INTO|UPDATE) "kandev_[a-z]+_(\w+)"|$', sql)[1] for sql in inside]
    return [(table, sql) for table, sql in zip(tables, inside, strict=True) if table not in (None, "workspace")]


# Only PostgreSQL has row locks, of which there are these two kinds.
ROW_LOCKS = [pytest.param(name, marks=pytest.mark.both_databases) for name in ("message.queue.add", "delete task")]


@pytest.mark.parametrize(
    "action", [*ROW_LOCKS, *sorted({*ACTIONS} - {"message.queue.add"}), "delete session", "delete workspace"]
)
def test_tasks_are_locked_before_sessions_and_both_before_anything_else(local, line, action):
    calls = {
        "delete session": lambda: delete_session(line.identity),
        "delete task": lambda: delete_task(line.identity.task_id),
        "delete workspace": lambda: delete_workspace(local.workspace.pk),
    }
    payload = asdict(line.identity) | payloads(line).get(action, {})
    order = locking_order(calls.get(action, lambda: perform(local.user, action, payload)))
    if connection.vendor == "sqlite" or action == "message.queue.get":
        # The write lock or a snapshot covers both, so one statement reads them.
        first = next(sql for table, sql in order if table != "task" or "kandev_sessions_session" in sql)
        assert 'FROM "kandev_tasks_task" LEFT OUTER JOIN "kandev_sessions_session"' in first
        return
    first = next(n for n, (table, sql) in enumerate(order) if table != "task")

    assert [table for table, sql in order[first - 1 : first + 1]] == ["task", "session"]
    lock = " FOR UPDATE" if action in calls else " FOR NO KEY UPDATE"
    for table, sql in order[first - 1 : first + 1]:
        assert sql.endswith(f'_{table}"."id" ASC' + lock)


def test_over_rest_a_strangers_session_is_one_that_does_not_exist(line, api, stranger):
    body = {"session_incarnation_id": line.identity.session_incarnation_id, "content": "x", "option_id": "x"}
    routes = [
        *(("get", route) for route in ("", "/queue", "/messages", "/options", "/transcript", "/queue/entries/x")),
        *(("post", route) for route in ("/queue", "/make-current", "/permissions/1")),
        ("get", "/queue/receipt?client_queue_id=x"),
        ("delete", f"?session_incarnation_id={line.identity.session_incarnation_id}"),
    ]
    client = api(stranger)
    for method, route in routes:
        real, unknown = (
            getattr(client, method)(f"/api/sessions/{key}{route}", body if method == "post" else None)
            for key in (line.identity.session_id, "unknown")
        )
        assert (real.status_code, real.content) == (404, unknown.content), route
