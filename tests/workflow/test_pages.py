import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from kandev.workbench.cards import columns_of
from kandev_tasks.models import Task, Workspace
from kandev_workflow.workspaces import create_workspace
from tests.support.forms import Tab
from tests.support.queues import every_row


@pytest.fixture
def home(board, client):
    client.force_login(board.user)
    return f"/workspaces/{board.workspace.pk}"


def titles(response):
    return re.findall(r'<a class="title"[^>]*>([^<]*)', response.text)


def test_a_long_column_is_paged_with_the_latest_arrival_first(board, client, home):
    tasks = [board.task(str(number)) for number in range(30)]
    board.move(tasks[0], "Done")
    board.move(tasks[0], "Backlog")
    first = client.get(home)
    assert titles(first) == ["0", *map(str, range(29, 5, -1))]
    older = re.search(r'href="(\?[^#]*)#[^"]*">Older', first.text)[1]
    assert titles(client.get(f"{home}/columns{older}")) == list("54321")
    assert titles(client.get(home, {tasks[0].step_id: "nonsense"})) == titles(first)


def test_the_board_asks_no_more_of_the_database_for_more_cards(board, client, home):
    counts = []
    for _ in range(2):
        board.move(board.busy_session("waiting"), "Done")
        with CaptureQueriesContext(connection) as queries:
            client.get(f"{home}/columns")
        counts.append(len(queries))
    assert counts[0] == counts[1]


def test_a_card_says_how_its_task_stands(board):
    board.task()
    board.busy_session("a", "b")
    board.busy_session("a").finish("failed")
    board.busy_session().finish("failed")
    board.busy_session().finish()
    Task.objects.filter(pk=board.task().pk).update(attention="move_loop")
    board.session(board.paused_session("held by the other session").identity.task_id)
    cards = reversed(columns_of(board.workspace, {})[0].cards)
    assert [(card.status.label, card.queued) for card in cards] == [
        ("Idle", 0),
        ("Running", 2),
        ("Paused", 1),
        ("Failed", 0),
        ("Ready", 0),
        ("Loop stopped", 0),
        ("Held", 1),
    ]


def test_the_board_link_leads_to_the_last_board_seen(board, client, home, stranger, tmp_path):
    other = create_workspace(board.user, name="Another", path=str(tmp_path))
    assert client.get("/board").url == f"/workspaces/{other.pk}"
    client.get(home)
    assert client.get("/board").url == home
    client.force_login(stranger)
    assert "Ask an admin" in client.get("/board").text


def test_strangers_get_404_and_members_cannot_edit_steps(board, client, home, member, stranger):
    task, step = board.task().pk, board.step("Done").pk
    admins = [f"{home}/{end}" for end in ("delete", "steps", "steps/new", f"steps/{step}", f"steps/{step}/delete")]
    admins.append(f"{home}/steps/{step}/position/0")
    members = [home, *(f"{home}/{end}" for end in ("columns", "new-task", "archived"))]
    members += [f"/tasks/{task}/{end}" for end in ("history", "archive", "delete", "changes")]
    members += [f"/tasks/{task}/changes/{end}" for end in ("files", "file", "resolve", "restore")]
    for user, routes, status in [(member, admins, 403), (stranger, admins + members, 404)]:
        client.force_login(user)
        before = every_row()
        assert {client.post(route, {"name": "X", "title": "X"}).status_code for route in routes} == {status}
        assert every_row() == before


def test_archiving_asks_first_if_it_would_stop_anything(board, client, home):
    line = board.busy_session("waiting")
    route = f"/tasks/{line.identity.task_id}/archive"
    asked = client.post(route)
    assert ("queued prompts move there unsent" in asked.text, line.waiting()) == (True, ["waiting"])
    assert client.post(route, {"confirm": asked.context["confirm"]}).url == home
    assert titles(client.get(f"{home}/archived")) == ["Task"]


def test_deleting_a_workspace_names_each_tasks_work(board, repository, client, home):
    for title in ("One", "Two", "Clean"):
        board.checkout(board.task(title)).write({} if title == "Clean" else {f"<{title}>.txt": ""})
    asked = client.get(f"{home}/delete")
    assert re.findall(r"<pre>&lt;(\w+)", asked.text) == ["One", "Two"]
    assert client.post(f"{home}/delete").status_code == 200
    assert client.post(f"{home}/delete", {"confirm": asked.context["confirm"]}).status_code == 302
    assert not Workspace.objects.exists()


def test_a_script_typed_in_a_browser_is_stored_with_plain_line_breaks(board, client, home):
    client.post(f"{home}/steps/new", {"name": "Lint", "agent": "shell", "prompt": "cd src\r\nmake lint"})
    assert board.step("Lint").prompt == "cd src\nmake lint"


def test_the_template_shows_what_was_saved_and_keeps_a_custom_prompt(board, client, home):
    other = board.other_agent()
    stale = Tab(client, f"{home}/steps")
    Tab(client, f"{home}/steps").save(agent=other.pk, test_command="pytest")
    board.set_step("Implement", other, prompt="Write tests first: {{title}}")
    shown = Tab(client, f"{home}/steps").values
    assert (shown["agent"], shown["test_command"]) == ([other.pk], ["pytest"])
    stale.save(agent=other.pk)
    assert (board.step("Implement").prompt, board.step("Test").prompt) == ("Write tests first: {{title}}", "pytest")

    board.set_step("Test", other, prompt="Try it by hand")
    assert "Rename it first" in Tab(client, f"{home}/steps").save().text
    assert board.step("Test").prompt == "Try it by hand"


def test_a_stale_step_form_changes_only_what_was_typed_and_twice_is_once(board, client, home):
    stale = Tab(client, f"{home}/steps/{board.step('Review').pk}")
    board.set_step("Review", board.agent, prompt="Look")
    stale.save(name="Check")
    assert (board.step("Check").agent, board.step("Check").prompt) == (board.agent, "Look")

    card, step = Tab(client, home, f"{home}/new-task"), Tab(client, f"{home}/steps/new")
    for _ in range(2):
        assert card.save(title="One").status_code == step.save(name="Lint").status_code == 302
    assert Task.objects.count() == 1


def test_a_move_that_has_applied_is_not_said_to_be_withdrawn(board, api):
    line = board.busy_session()
    board.move(line, "Done")
    route = f"/api/tasks/{line.identity.task_id}/move?step_id={board.step('Done').pk}"
    assert api(board.user).delete(route).status_code == 204
    board.move(line, "Done")
    line.finish()
    assert api(board.user).delete(route).data["error"] == "That move is no longer pending. The task is in Done."
