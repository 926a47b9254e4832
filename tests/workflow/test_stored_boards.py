"""The migration that mends stored boards, run on rows that are put back as they were stored."""

from importlib import import_module

import pytest
from django.apps import apps

from kandev_tasks.models import Task

OPERATIONS = import_module("kandev_workflow.migrations.0008_strict_boards").Migration.operations


def migrate():
    for operation in OPERATIONS:
        operation.code(apps, None)


@pytest.mark.parametrize(
    ("implement", "mended"),
    [
        ({}, True),
        ({"name": "Build"}, True),
        ({"name": "Implementar", "prompt": "Faz isto"}, True),
        ({"name": "Build", "prompt": "My own words"}, False),
        ({"requires_changes": True}, False),
    ],
)
def test_only_a_board_that_the_template_left_lax_becomes_strict(board, implement, mended):
    board.use_template()
    steps, first = board.workspace.steps, board.step("Implement")
    steps.update(requires_changes=False, retests=False, is_test=False, is_done=False)
    steps.filter(pk=first.pk).update(**implement)
    migrate()
    assert steps.get(pk=first.pk).requires_changes == implement.get("requires_changes", mended)
    assert [step.name for step in steps.filter(is_test=True, retests=True)] == ["Test"] * mended
    assert steps.get(is_done=True).name == "Done"


def test_a_task_that_is_being_retested_still_returns_to_its_merge(board):
    done, task = board.set_step("Done", merges_on_entry=True), board.task()
    board.move(task, "Done"), board.move(task, "Review")
    Task.objects.update(merge_due=True)
    migrate()
    assert board.fresh(task).merging_step == done
