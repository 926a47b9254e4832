import pytest

from kandev_execution.bubblewrap import sandbox_problem
from kandev_execution.home import MOVED
from kandev_execution.sandbox import Sandbox
from kandev_workflow.workspaces import update_workspace
from tests.support.machine import missing
from tests.support.repositories import Checkout
from tests.workflow.conftest import board, repository  # noqa: F401


@pytest.fixture(autouse=True)
def bubblewrap():
    if problem := sandbox_problem():
        missing(f"a bubblewrap that works: {problem}")


@pytest.fixture
def confined(board):  # noqa: F811
    update_workspace(board.workspace, sandbox=True)
    return board


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A stand-in for the user's."""
    home = Checkout(tmp_path / "user")
    home.write({".claude/settings.json": "{}", "data/set": "data", ".ssh/id": ""})
    monkeypatch.setenv("HOME", str(home.folder))
    for name in (*(variable for variable, _rest in MOVED.values()), "GIT_CONFIG_GLOBAL"):
        monkeypatch.delenv(name, raising=False)
    return home


@pytest.fixture
def sandbox(tmp_path):
    (tmp_path / "task").mkdir()
    return Sandbox(tmp_path / "task", tmp_path / "own home")
