"""What the merge line costs in test runs and git calls. Run it with `pytest -qs`."""

import time

import pytest

from kandev_git.commands import Git
from kandev_tasks.models import Workspace
from kandev_workflow.approvals import approve
from kandev_workflow.merge_loop import run_round
from kandev_workflow.sweep import sweep
from kandev_worktrees.changes import changes_of
from kandev_worktrees.diff_status import save_diff_status
from tests.support.review_backlog import ReviewBacklog
from tests.workflow.conftest import board, repository  # noqa: F401


@pytest.fixture
def project(project):
    """Counts do not depend on the sandbox, which makes git slower."""
    project.server.ok("PATCH", f"/api/workspaces/{project.workspace['id']}", sandbox=False)
    return project


def test_thirty_tasks(project):
    morning = ReviewBacklog(project)
    assert set(morning.at_rest().values()) == {"ready"}
    began = time.monotonic()
    morning.approve(*morning.tasks)
    states = morning.at_rest()
    runs, seconds = morning.test_runs(), time.monotonic() - began
    landed = [task for task, state in states.items() if state == "done"]
    print(f"\n{len(landed)} landed in {seconds:.0f} s, {runs} test runs, {runs / len(states):.2f} for each task")
    assert (sorted(landed), morning.red_commits()) == (sorted(morning.clean), [])
    assert runs <= 2.2 * len(states)


def test_eight_that_append_to_one_file_with_no_review(project):
    morning = ReviewBacklog(project, count=0, breaking=0, conflicting=0, merge=True)
    lines = [f"Line{number}" for number in range(8)]
    for line in lines:
        morning.start(line, f"append 0 {line}")
    assert set(morning.at_rest().values()) == {"done"}
    assert sorted(morning.base.read("log_0.txt").split()) == ["Begin", *lines]
    print(f"\n8 landed, {morning.test_runs()} test runs")


def test_git_calls_of_a_merge(board, repository, monkeypatch):  # noqa: F811
    """One task in ten changes the file that the merged task does."""
    Workspace.objects.update(sandbox=False)
    calls, attempt, tasks, found = [], Git.attempt, [], {}
    monkeypatch.setattr(Git, "attempt", lambda *given, **options: calls.append(1) or attempt(*given, **options))

    def add(name):
        task = board.task()
        board.checkout(task).write({name: f"{task.pk}\n"})
        with changes_of(task) as changes:
            save_diff_status(task.pk, changes)
        return task

    for count in (30, 300):
        tasks += [add(f"{number}.txt" if number % 10 else "notes.txt") for number in range(len(tasks), count)]
        task = add("notes.txt")
        calls.clear()
        approve(task, board.user), run_round(), sweep()
        assert board.where(task) == "Done"
        found[count] = len(calls)
    print(f"\ngit calls by open tasks: {found}, ratio {found[300] / found[30]:.2f}")
    assert found[300] <= 2 * found[30]
