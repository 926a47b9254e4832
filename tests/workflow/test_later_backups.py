"""A backup that is made after a restore, when the tasks' folders had outlasted the database."""

import shutil

import pytest

from kandev.server import backups
from kandev_workflow.workspaces import update_workspace
from kandev_worktrees.bundles import FOLDER
from tests.support.sandboxes import as_agent
from tests.support.shop import Shop


@pytest.mark.parametrize("name", ["api/app.py", "AGENTS.md"])
def test_it_has_the_work_since_then(board, settings, tmp_path, name):
    settings.HOME = tmp_path / "data"
    settings.HOME.mkdir()
    restored, later = settings.HOME / FOLDER, tmp_path / "later"
    update_workspace(board.workspace, sandbox=False)
    Shop(board.workspace.path)
    as_agent(task := board.task(), f"echo old > {name}")
    assert backups._save_work(restored) == []

    as_agent(task, f"echo new > {name}")
    assert backups._save_work(later) == []
    for folder in (restored, settings.WORKTREES):
        shutil.rmtree(folder)
    later.rename(restored)
    assert as_agent(task, f"cat {name}") == "new"
