import pytest

from kandev_queue.errors import EntryNotFound, TaskArchived
from kandev_queue.events import QueueEvent, publish, status_topic
from kandev_sessions.identity import SessionNotFound
from kandev_tasks.abilities import SHELL
from kandev_tasks.models import AgentProfile
from kandev_tasks.workspaces import workspace_topic
from kandev_workflow.removal import archive_task, delete_session, unarchive_task
from tests.support.queues import announcements, every_row


@pytest.mark.parametrize("what", ["session", "task", "workspace"])
def test_deleting_leaves_no_queue_row(desk, api, what):
    line = desk.busy_line()
    line.add("A", client_queue_id="key")
    line.do("auto_merge.set", enabled=True)
    route = {
        "session": "/api/sessions/{0.session_id}?session_incarnation_id={0.session_incarnation_id}",
        "task": "/api/tasks/{0.task_id}",
        "workspace": f"/api/workspaces/{desk.workspace.pk}",
    }[what]
    assert api(desk.user).delete(route.format(line.identity)).status_code == 204

    kinds = {name for name, rows in every_row().items() if rows}
    assert kinds <= {"AgentProfile", "QueueSettings", "Workspace", "Step", "Task"}
    with pytest.raises(SessionNotFound):
        line.finish(generation=1)


def test_deleting_a_session_needs_its_present_incarnation(desk, api):
    old = desk.line()
    new, route = old.recreate(), f"/api/sessions/{old.identity.session_id}"
    client = api(desk.user)
    assert client.delete(route).status_code == 400
    assert client.delete(f"{route}?session_incarnation_id={old.identity.session_incarnation_id}").status_code == 404
    assert new.status()["count"] == 0


def test_deleting_the_current_session_falls_back_on_an_agent_before_shell(desk):
    first = desk.paused_line()
    desk.line(first.identity.task_id, AgentProfile.objects.get(pk=SHELL))
    delete_session(desk.line(first.identity.task_id).identity)
    assert first.status("is_current") == (True,)


def test_archiving_stops_the_turn_empties_the_queue_and_keeps_both_switches(desk):
    line = desk.busy_line("A", "B")
    line.do("auto_merge.set", enabled=True)
    line.do("auto_run.set", enabled=False)
    removed = line.do("remove", entry_id=line.id_of("B"))["entry_id"]
    archive_task(line.identity.task_id)

    assert line.status("state", "count", "auto_run", "auto_merge", "is_archived") == ("stopping", 0, False, True, True)
    for action in ("add", "append"):
        with pytest.raises(TaskArchived):
            line.do(action, content="C")
    unarchive_task(line.identity.task_id)
    with pytest.raises(EntryNotFound):
        line.do("restore", entry_ids=[removed])


@pytest.mark.parametrize("claim", ["auto_run", "send_now"])
def test_work_claimed_before_the_archive_restores_nothing(desk, claim):
    line = desk.busy_line("A", "B")
    line.finish() if claim == "auto_run" else line.do("send_now", scope="all")
    archive_task(line.identity.task_id)
    unarchive_task(line.identity.task_id)
    line.restart()
    assert (line.run_dry(), line.waiting()) == (["running"], [])


def test_a_task_counts_the_visible_entries_of_all_its_sessions(desk, api):
    old = desk.busy_line("A", "B")
    old.do("remove", entry_id=old.id_of("B"))
    old.finish("failed")
    new = desk.line(old.identity.task_id)
    new.add("reserved"), new.add("C")
    assert api(desk.user).get(f"/api/tasks/{old.identity.task_id}").json()["queued_prompt_count"] == 2


def test_only_a_sessions_own_event_wakes_its_subscribers(desk, caplog):
    identity, workspace = desk.line().identity, desk.workspace.pk
    for event, woken in [
        (QueueEvent(workspace, identity), {status_topic(identity), workspace_topic(workspace)}),
        (QueueEvent(workspace, task_id=identity.task_id), {workspace_topic(workspace)}),
        (QueueEvent(workspace), set()),
    ]:
        with announcements() as topics:
            publish(event)
        assert set(topics) == woken
    assert "Dropped a queue event" in caplog.text
