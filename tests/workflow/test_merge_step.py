"""A step that merges what enters it. The test plays the runner, and its looks at the files."""

import pytest

from kandev_queue.prompts import Sender
from kandev_workflow.merge_step import merge_due_tasks
from kandev_workflow.moves import request_move
from kandev_workflow.steps import save_step
from kandev_worktrees.changes import changes_of
from kandev_worktrees.checkpoints.base_update import update_from_base
from kandev_worktrees.checkpoints.restore import restore_checkpoint
from kandev_worktrees.diff_status import save_diff_status
from kandev_worktrees.lookups import worktree_of
from kandev_worktrees.merges import merge_task
from tests.support.races import Racer

pytestmark = pytest.mark.one_database


@pytest.fixture
def task(board, repository):
    """It has passed its test, and waits in Review."""
    board.use_template()
    board.set_step("Done", merges_on_entry=True)
    task = board.task()
    board.move(task, "Implement")
    (board.checkout(task).folder / "notes.txt").write_text("the task's\n")
    board.play(task)
    pass_test(board, task)
    return task


def pass_test(board, task):
    with changes_of(board.fresh(task)) as changes:
        save_diff_status(task.pk, changes)
    assert board.play(task) == "make test"


def move_base(repository, name):
    (repository.folder / name).write_text("the base's\n")
    repository.git("add", "."), repository.git("commit", "-m", "Base")


def notes(repository):
    return (repository.folder / "notes.txt").read_text()


@pytest.mark.parametrize("killed_after_the_update", [False, True])
def test_a_moved_base_is_taken_in_and_tested_before_the_merge(board, repository, task, killed_after_the_update):
    move_base(repository, "other.txt")
    board.move(task, "Done")
    if killed_after_the_update:
        update_from_base(worktree_of(task), None)
    merge_due_tasks()
    assert (board.where(task), notes(repository)) == ("Test", "notes\n")
    assert (board.checkout(task).folder / "other.txt").exists()

    save_step(board.workspace.pk, board.step("Done").pk, name="Shipped")
    pass_test(board, task), merge_due_tasks()
    assert (board.where(task), notes(repository), board.fresh(task).attention) == ("Shipped", "the task's\n", "")


def test_a_conflict_goes_back_to_the_agent(board, repository, task):
    move_base(repository, "notes.txt")
    board.move(task, "Done"), merge_due_tasks()
    assert (board.where(task), notes(repository)) == ("Implement", "the base's\n")
    assert "conflicts with main" in board.play(task)


def test_a_hooks_refusal_goes_to_the_agent(board, repository, task):
    repository.hook("pre-commit", "echo notes.txt has a key in it; exit 1")
    board.move(task, "Done"), merge_due_tasks()
    assert (board.where(task), notes(repository)) == ("Implement", "notes\n")
    assert "notes.txt has a key in it" in board.play(task)


def test_what_a_hook_changes_is_tested_before_the_merge(board, repository, task):
    repository.hook("pre-commit", "echo formatted > notes.txt; git add notes.txt")
    board.move(task, "Done"), merge_due_tasks()
    assert (board.where(task), notes(repository)) == ("Test", "notes\n")
    pass_test(board, task)
    board.move(task, "Done"), merge_due_tasks()
    assert notes(repository) == "formatted\n"


def test_neither_an_agents_move_nor_untested_files_merge(board, repository, task):
    request_move(task.pk, board.step("Done").pk, Sender.agent(task.pk))
    merge_due_tasks()
    assert (notes(repository), board.fresh(task).attention) == ("notes\n", "not_merged")

    (board.checkout(task).folder / "untested.txt").write_text("later")
    board.move(task, "Done"), merge_due_tasks()
    assert (notes(repository), board.fresh(task).attention) == ("notes\n", "not_merged")
    merge_task(task, board.user)
    assert board.fresh(task).attention == ""


def test_a_task_that_is_taken_back_meanwhile_is_not_merged(board, repository, task):
    board.move(task, "Done")
    landing = Racer(merge_due_tasks, pause_at="^SELECT .*kandev_workflow_review")
    board.move(task, "Review")
    landing.result()
    assert (notes(repository), board.fresh(task).attention) == ("notes\n", "")


def test_an_update_can_be_undone(board, repository, task):
    move_base(repository, "other.txt")
    checkout, checkpoint = board.checkout(task), update_from_base(worktree_of(task), None)
    assert (checkout.git("status", "--porcelain"), update_from_base(worktree_of(task), None)) == ("", None)
    restore_checkpoint(task, str(checkpoint.pk))
    assert ((checkout.folder / "other.txt").exists(), notes(checkout)) == (False, "the task's\n")
