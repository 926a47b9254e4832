import pytest

from kandev_queue.errors import EntryNotFound, TaskArchived
from kandev_queue.events import QueueEvent, publish, status_topic
from kandev_sessions.identity import SessionNotFound
from kandev_tasks.abilities import SHELL
from kandev_tasks.models import AgentProfile
from kandev_tasks.workspaces import workspace_topic
from kandev_workflow.removal import archive_task, delete_session, unarchive_task
from tests.support.queues import announcements, every_row

pytestmark = pytest.mark.both_databases


@pytest.mark.parametrize("what", ["session", "task", "workspace"])
def test_deleting_leaves_no_queue_row(local, api, what):
    session = local.busy_session()
    session.add("A", client_queue_id="key")
    session.do("auto_merge.set", enabled=True)
    route = {
        "session": "/api/sessions/{0.session_id}?session_incarnation_id={0.session_incarnation_id}",
        "task": "/api/tasks/{0.task_id}",
        "workspace": f"/api/workspaces/{local.workspace.pk}",
    }[what]
    assert api(local.user).delete(route.format(session.identity)).status_code == 204

    kinds = {name for name, rows in every_row().items() if rows}
    # What was spent outlasts its task, for the budget.
    assert kinds <= {"AgentProfile", "QueueSettings", "Workspace", "Step", "Task", "DeletedCost"}
    with pytest.raises(SessionNotFound):
        session.finish(generation=1)


def test_deleting_a_session_needs_its_present_incarnation(local, api):
    old = local.session()
    new, route = old.recreate(), f"/api/sessions/{old.identity.session_id}"
    client = api(local.user)
    assert client.delete(route).status_code == 400
    assert client.delete(f"{route}?session_incarnation_id={old.identity.session_incarnation_id}").status_code == 404
    assert new.status()["count"] == 0


def test_deleting_the_current_session_falls_back_on_an_agent_before_shell(local):
    first = local.paused_session()
    local.session(first.identity.task_id, AgentProfile.objects.get(pk=SHELL))
    delete_session(local.session(first.identity.task_id).identity)
    assert first.status("is_current") == (True,)


def test_archiving_stops_the_turn_empties_the_queue_and_keeps_both_switches(local):
    session = local.busy_session("A", "B")
    session.do("auto_merge.set", enabled=True)
    session.do("auto_run.set", enabled=False)
    removed = session.do("remove", entry_id=session.id_of("B"))["entry_id"]
    archive_task(session.identity.task_id)

    assert session.status("state", "count", "auto_run", "auto_merge", "is_archived") == (
        "stopping",
        0,
        False,
        True,
        True,
    )
    for action in ("add", "append"):
        with pytest.raises(TaskArchived):
            session.do(action, content="C")
    unarchive_task(session.identity.task_id)
    with pytest.raises(EntryNotFound):
        session.do("restore", entry_ids=[removed])


@pytest.mark.parametrize("claim", ["auto_run", "send_now"])
def test_work_claimed_before_the_archive_restores_nothing(local, claim):
    session = local.busy_session("A", "B")
    session.finish() if claim == "auto_run" else session.do("send_now", scope="all")
    archive_task(session.identity.task_id)
    unarchive_task(session.identity.task_id)
    session.restart()
    assert (session.run_dry(), session.waiting()) == (["running"], [])


def test_a_task_counts_the_visible_entries_of_all_its_sessions(local, api):
    old = local.busy_session("A", "B")
    old.do("remove", entry_id=old.id_of("B"))
    old.finish("failed")
    new = local.session(old.identity.task_id)
    new.add("reserved"), new.add("C")
    assert api(local.user).get(f"/api/tasks/{old.identity.task_id}").json()["queued_prompt_count"] == 2


def test_only_a_sessions_own_event_wakes_its_subscribers(local, caplog):
    identity, workspace = local.session().identity, local.workspace.pk
    for event, woken in [
        (QueueEvent(workspace, identity), {status_topic(identity), workspace_topic(workspace)}),
        (QueueEvent(workspace, task_id=identity.task_id), {workspace_topic(workspace)}),
        (QueueEvent(workspace), set()),
    ]:
        with announcements() as topics:
            publish(event)
        assert set(topics) == woken
    assert "Dropped a queue event" in caplog.text
