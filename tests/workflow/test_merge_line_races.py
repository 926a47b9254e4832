"""The merge line beside a person and a second runner, on both databases."""

import pytest
from django.db import IntegrityError, transaction

from kandev_sessions.models import Message
from kandev_workflow.approvals import approve, withdraw_approval
from kandev_workflow.merge_line import advance_lines
from kandev_workflow.models import Landing
from tests.support.races import Racer
from tests.workflow.test_merge_line import being_tested, make_tested, move_base, notes


@pytest.fixture
def task(board, repository):
    board.use_template()
    board.workspace.sandbox = False
    board.workspace.save(update_fields=["sandbox"])
    return make_tested(board, {"notes.txt": "the task's\n"})


@pytest.mark.parametrize("how", ["withdraw", "move"])
def test_a_task_that_is_taken_back_while_git_runs_is_not_merged(board, repository, task, how):
    approve(task, board.user)
    landing = Racer(advance_lines, pause_at='^SELECT .* FROM "kandev_tasks_step" WHERE .*is_test')
    withdraw_approval(task.pk) if how == "withdraw" else board.move(task, "Backlog")
    landing.result()
    assert (notes(repository), board.fresh(task).attention) == ("notes\n", "")
    assert not Message.objects.filter(kind="notice").exists()


def test_two_runners_test_one_task_at_a_time_and_once(board, repository, task):
    other = make_tested(board, {"more.txt": "new\n"})
    move_base(repository), approve(task, board.user), approve(other, board.user)
    first = Racer(advance_lines, pause_at='^SELECT .* FROM "kandev_tasks_step" WHERE .*is_test')
    second = Racer(advance_lines)
    first.result(), second.result()
    assert (being_tested(), board.history(task).count(("Test", "workflow"))) == ([task], 2)
    with pytest.raises(IntegrityError), transaction.atomic():
        Landing.objects.filter(task=other).update(stage="merging")
