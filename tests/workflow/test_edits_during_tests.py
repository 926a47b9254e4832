"""What a person saves or creates while a test runs neither counts as tested nor is lost."""

import asyncio

import pytest

from kandev.core.text import new_id
from kandev_git.byproducts import MOST_SOURCES, sources_among
from kandev_queue.prompts import Sender
from kandev_workflow.approvals import approve
from kandev_workflow.merge_line import advance_lines
from kandev_workflow.retests import run_tests
from kandev_workflow.status import status_of
from kandev_workflow.steps import apply_template
from kandev_workflow.workspaces import update_workspace
from kandev_worktrees.checkpoints.watcher import notes_for_agent
from kandev_worktrees.diff_status import diff_status_of
from kandev_worktrees.folders import prepare_folder
from kandev_worktrees.ignored_files import ignored_work, only_here
from kandev_worktrees.lookups import worktree_of
from kandev_worktrees.setup import set_up
from kandev_worktrees.task_files import files_of


@pytest.fixture
def task(board, repository):
    board.use_template()
    update_workspace(board.workspace, sandbox=False, setup_command="echo generated > schema.py")
    task = board.task()
    asyncio.run(set_up(prepare_folder(task.pk), new_id(), print))
    board.move(task, "Implement")
    board.work(task, "echo work > notes.txt")
    return task


def test_a_pass_during_which_a_file_changed_is_run_again(board, repository, task):
    board.work(task, "echo saved > notes.txt")
    assert (board.where(task), diff_status_of(task).verdict, status_of(task).state) == ("Test", "changed", "working")
    board.work(task, "echo saved > notes.txt")
    assert (board.where(task), diff_status_of(task).verdict) == ("Review", "passed")
    approve(task, board.user), advance_lines()
    assert (board.where(task), repository.read("notes.txt")) == ("Done", "saved\n")


@pytest.mark.parametrize(("merge", "runs", "state"), [(False, 2, "ready"), (True, 12, "needs_you")])
def test_a_test_that_always_rewrites_a_file_ends_and_never_passes(board, repository, task, merge, runs, state):
    apply_template(board.workspace.pk, board.agent, "make test", merge=merge)
    for _ in range(runs):
        board.work(task, "echo again >> notes.txt"), advance_lines()
    assert (status_of(task).state, diff_status_of(task).verdict) == (state, "changed")
    assert repository.read("notes.txt") == "notes\n"


def test_no_later_test_passes_through_a_file_created_during_one_and_it_is_named(board, task):
    board.work(task, "echo mine > helper.py; echo 1 > report.xml")
    run_tests(task.pk, Sender.person(board.user))
    board.work(task, "ls > report.xml", "failed")
    checkout, worktree = board.checkout(task), worktree_of(task)
    assert {"helper.py", "schema.py"} & {*checkout.read("report.xml").split()} == {"schema.py"}
    assert (checkout.read("helper.py"), notes_for_agent(task.pk)[0].endswith(": helper.py")) == ("mine\n", True)
    with files_of(worktree) as files:
        assert ignored_work(worktree, files) == only_here(worktree, files) == ["helper.py"]

    board.work(task, "touch helper.py")
    board.work(task, "cat helper.py")
    assert (diff_status_of(task).paths, diff_status_of(task).verdict) == (["helper.py", "notes.txt"], "passed")


def test_packages_and_caches_that_a_test_made_stay_in_place(tmp_path):
    many = [f"out/{number}.js" for number in range(MOST_SOURCES + 1)]
    names = ["src/new.py", "src/env/pyvenv.cfg", "src/env/lib/a.py", "node_modules/a.js", ".coverage", *many]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("text")
    assert sources_among(str(tmp_path), names) == ["src/new.py"]
