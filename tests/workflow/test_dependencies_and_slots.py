"""Tasks that wait for others, and steps with room for only some."""

import pytest

from kandev.core.errors import Invalid
from kandev_tasks.models import Task
from kandev_workflow.clock import run_due_timers
from kandev_workflow.dependencies import set_waits, update_waits
from kandev_workflow.models import Wait
from kandev_workflow.removal import archive_task, delete_task
from kandev_workflow.slots import place_task
from kandev_worktrees.merges import merge_task
from tests.support.races import Racer

pytestmark = pytest.mark.both_databases


def waiting_session(board, *others):
    session = board.session()
    set_waits(board.fresh(session), [other.pk for other in others])
    session.add("after")
    return session


def test_a_task_is_held_until_the_base_has_the_work_of_each(board, repository):
    board.set_step("Done", is_done=True)
    merged, empty = board.task("Merged"), board.task("Empty")
    session = waiting_session(board, merged, empty)
    (board.checkout(merged).folder / "new.txt").write_text("work")

    for step in [lambda: board.move(merged, "Done"), lambda: merge_task(merged, board.user)]:
        step(), update_waits()
        assert session.status()["hold"]["reason"] == "other_tasks"
    board.move(empty, "Done"), update_waits()
    assert session.starting() == ["after"]
    assert (board.checkout(session).folder / "new.txt").read_text() == "work"


def test_a_done_step_does_not_count_while_there_is_work_to_merge(board, repository):
    board.set_step("Done", is_done=True)
    first = board.task()
    session = waiting_session(board, first)
    (board.checkout(first).folder / "new.txt").write_text("work")
    board.move(first, "Done"), update_waits()
    assert session.starting() == []


@pytest.mark.parametrize("remove", [archive_task, delete_task])
def test_a_task_that_goes_unmerged_leaves_the_other_held_until_a_person_decides(board, api, remove):
    first = board.task("First")
    line = waiting_session(board, first)
    remove(first.pk), update_waits()
    assert (line.starting(), Wait.objects.values_list("title", "is_abandoned").get()) == ([], ("First", True))
    assert api(board.user).patch(f"/api/tasks/{line.identity.task_id}", {"waits_for": []}, format="json").data
    assert line.starting() == ["after"]


def test_a_new_task_waits_from_the_start_and_a_circle_or_a_stranger_is_refused(board, api):
    client, first = api(board.user), board.task()
    board.set_step("Backlog", board.agent, prompt="work")
    body = {"workspace_id": board.workspace.pk, "title": "Second", "waits_for": [first.pk]}
    second = client.post("/api/tasks", body, format="json").data
    assert (second["waits_for"], board.current(Task(pk=second["id"])).starting()) == ([first.pk], [])

    for other in [second["id"], first.pk, "unknown"]:
        change = {"title": "Changed", "waits_for": [other]}
        assert client.patch(f"/api/tasks/{first.pk}", change, format="json").status_code == 400
    assert client.post("/api/tasks", body | {"waits_for": ["unknown"]}, format="json").status_code == 400
    assert sorted(Task.objects.values_list("title", flat=True)) == ["Second", "Task"]


@pytest.mark.postgresql
def test_two_changes_at_once_cannot_close_a_circle(board):
    one, other = board.task(), board.task()
    first = Racer(lambda: set_waits(one, [other.pk]), pause_at="^INSERT .*wait")
    second = Racer(lambda: set_waits(other, [one.pk]))
    assert second.blocks()
    first.result()
    with pytest.raises(Invalid):
        second.result()


def test_a_step_runs_only_so_many_and_the_rest_start_in_the_columns_order(board):
    board.set_step("In progress", board.agent, prompt="{{title}}", max_running=2)
    tasks = {name: board.task(name) for name in "ABCDE"}
    for task in tasks.values():
        board.move(task, "In progress")

    def running():
        run_due_timers()
        return "".join(name for name, task in tasks.items() if board.current(task).starting())

    assert (running(), board.current(tasks["C"]).status()["hold"]["reason"]) == ("AB", "step_full")
    place_task(board.fresh(tasks["E"]), 0)
    board.current(tasks["A"]).add("more")
    board.play(tasks["A"])
    assert running() == "AB"
    board.play(tasks["A"])
    assert running() == "BE"
    board.move(tasks["B"], "Review")
    assert running() == "CE"
    board.set_step("In progress", board.agent, max_running=None)
    assert running() == "CDE"
