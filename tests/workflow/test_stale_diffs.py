"""Cards follow their base without a look at every task."""

import pytest

from kandev_tasks.models import Workspace
from kandev_workflow import stale_diffs
from kandev_workflow.stale_diffs import MOST_LOOKS, refresh_diff_statuses
from kandev_worktrees.changes import changes_of
from kandev_worktrees.diff_status import diff_status_of, save_diff_status
from kandev_worktrees.models import DiffStatus


@pytest.fixture
def looks(board, monkeypatch):
    Workspace.objects.update(sandbox=False)
    seen = []
    monkeypatch.setattr(stale_diffs, "changes_of", lambda task: seen.append(task) or changes_of(task))
    return seen


def measured(board, name):
    task = board.task()
    board.checkout(task).write({name: "the task's\n"})
    with changes_of(task) as changes:
        save_diff_status(task.pk, changes)
    return task


def test_only_tasks_whose_paths_the_base_changed_get_a_look(board, repository, looks):
    apart, *meeting = (measured(board, name) for name in ("docs/own.txt", "notes.txt", "lib", "tool/run"))
    repository.commit("One", {"notes.txt": "the base's\n", "docs/other.txt": ""})
    repository.commit("Two", {"lib/a.py": "", "tool": ""})
    refresh_diff_statuses(), refresh_diff_statuses()
    assert sorted(task.pk for task in looks) == sorted(task.pk for task in meeting)
    found = [(diff_status_of(task).behind, bool(diff_status_of(task).conflicts)) for task in (apart, *meeting)]
    assert found == [(2, False)] + [(2, True)] * 3


def test_a_round_looks_at_a_few_and_the_next_at_the_rest(board, repository, looks):
    tasks = [measured(board, "notes.txt") for _ in range(MOST_LOOKS + 1)]
    repository.commit("One", {"notes.txt": "the base's\n"})
    refresh_diff_statuses()
    assert len(looks) == MOST_LOOKS
    refresh_diff_statuses()
    assert (len(looks), set(looks)) == (len(tasks), set(tasks))


def test_a_test_whose_last_look_failed_still_counts_once_the_files_are_read(board, repository):
    board.use_template()
    task = measured(board, "notes.txt")
    board.move(task, "Test")
    board.begin(board.current(task)).close()
    DiffStatus.objects.update(state="")
    board.current(task).finish()
    assert diff_status_of(task).verdict == "unread"
    refresh_diff_statuses()
    assert diff_status_of(task).verdict == "passed"
