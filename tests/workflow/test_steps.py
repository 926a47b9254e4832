import pytest
from django.utils import translation

from kandev.core.errors import Invalid
from kandev_workflow.removal import archive_task
from kandev_workflow.steps import apply_template, save_step
from kandev_workflow.workspaces import create_workspace
from tests.support.races import Racer


@pytest.fixture
def route(board):
    return f"/api/workspaces/{board.workspace.pk}/steps"


def names(board):
    return [step.name for step in board.workspace.steps.all()]


def test_an_admin_adds_changes_reorders_and_deletes_steps(board, api, route):
    client = api(board.user)
    fields = {"name": "Lint", "agent_id": "shell", "prompt": "make lint\n", "on_done_id": board.step("Done").pk}
    switches = {"is_test": True, "retests": False, "reviews": False, "requires_changes": False}
    switches |= {"is_done": False, "max_running": None, "merges_on_entry": False, "opens_pull_request": False}
    step = client.post(route, fields | {"position": 2, "is_test": True}).data
    assert step == fields | {"id": step["id"], "position": 2, "on_failure_id": None} | switches
    assert client.patch(f"{route}/{step['id']}", {"position": 99, "agent_id": None}).data["position"] == 4
    assert names(board) == ["Backlog", "In progress", "Review", "Done", "Lint"]

    assert client.delete(f"{route}/{board.step('Done').pk}").status_code == 204
    assert client.get(f"{route}/{step['id']}").data["on_done_id"] is None
    assert [step["position"] for step in client.get(route).data["steps"]] == [0, 1, 2, 3]


def test_members_only_read_steps_and_strangers_do_not(board, api, route, member, stranger):
    one = f"{route}/{board.step('Done').pk}"
    template = route.replace("steps", "apply-template")
    client = api(member)
    assert client.get(route).status_code == 200
    writes = [client.post(route, {"name": "X"}), client.patch(one, {}), client.delete(one), client.post(template, {})]
    assert {response.status_code for response in writes} == {403}
    assert {api(stranger).get(each).status_code for each in (route, one)} == {404}


def test_a_bad_step_is_refused_with_its_cause(board, api, route, tmp_path):
    foreign = create_workspace(board.user, name="Other", path=str(tmp_path)).steps.first()
    for fields, cause in [
        ({"name": " review "}, "Another step has this name"),
        ({"name": ""}, "name:"),
        ({"name": "X", "on_done_id": foreign.pk}, "no such step"),
        ({"name": "X", "agent_id": "nobody"}, "no agent"),
    ]:
        assert cause in api(board.user).post(route, fields).data["error"]
    assert api(board.user).patch(f"{route}/{foreign.pk}", {"name": "X"}).status_code == 404
    for number in range(26):
        board.set_step(str(number))
    assert "at most 30" in api(board.user).post(route, {"name": "X"}).data["error"]
    assert len(names(board)) == 30


def test_a_step_with_tasks_and_the_last_step_stay(board, api, route):
    task, client = board.task(), api(board.user)
    assert client.delete(f"{route}/{task.step_id}").status_code == 409
    archive_task(task.pk)
    assert [client.delete(f"{route}/{step.pk}").status_code for step in board.workspace.steps.all()] == [204] * 3 + [
        409
    ]
    assert board.where(task) == "Done"


def test_the_template_keeps_every_card_and_can_be_applied_again(board, api, route):
    task, client, route = board.task(), api(board.user), route.replace("steps", "apply-template")
    board.move(task, "In progress")
    for command in ("make test", "pytest"):
        steps = client.post(route, {"agent_id": board.agent.pk, "test_command": command}).data["steps"]
        assert [step["name"] for step in steps] == ["Backlog", "Implement", "Test", "Review", "Done"]
        assert steps[2]["prompt"] == command
    assert (board.where(task), board.fresh(task).sessions.count()) == ("Implement", 0)
    assert client.post(route, {"agent_id": "shell", "test_command": "x"}).status_code == 400


def test_the_template_adds_the_steps_that_a_board_lacks(board):
    board.workspace.steps.filter(name__in=["In progress", "Review"]).delete()
    board.use_template()
    assert names(board) == ["Backlog", "Implement", "Test", "Review", "Done"]
    assert (board.step("Test").on_done.name, board.step("Test").on_failure.name) == ("Review", "Implement")


def test_two_editors_cannot_add_one_name_twice(board):
    first = Racer(lambda: save_step(board.workspace.pk, name="Lint"), "INSERT INTO")
    second = Racer(lambda: save_step(board.workspace.pk, name="lint"))
    assert second.blocks()
    first.result()
    with pytest.raises(Invalid):
        second.result()


def test_the_template_reuses_steps_that_were_named_in_another_language(board, tmp_path):
    with translation.override("zh-hans"):
        workspace = create_workspace(board.user, name="Other", path=str(tmp_path))
        apply_template(workspace.pk, board.agent, "pytest")
    before = list(workspace.steps.values_list("pk", flat=True))
    apply_template(workspace.pk, board.agent, "pytest", merge=True)
    assert list(workspace.steps.values_list("pk", flat=True)) == before
