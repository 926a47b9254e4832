import pytest

from kandev_execution.sandbox import sandbox_problem
from kandev_tasks.workspaces import update_workspace
from tests.support.machine import missing
from tests.workflow.conftest import board, repository  # noqa: F401


@pytest.fixture(autouse=True)
def bubblewrap():
    if problem := sandbox_problem():
        missing(f"a bubblewrap that works: {problem}")


@pytest.fixture
def confined(board):  # noqa: F811
    update_workspace(board.workspace, sandbox=True)
    return board
