"""The migration that mends stored boards, run on rows that are put back as they were stored."""

from importlib import import_module

import pytest
from django.apps import apps

pytestmark = pytest.mark.both_databases

OPERATIONS = import_module("kandev_workflow.migrations.0008_strict_boards").Migration.operations


def migrate():
    for operation in OPERATIONS[:-1]:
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
