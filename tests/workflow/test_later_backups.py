"""After a restore from a backup, when the tasks' folders had outlasted the database."""

import shutil

import pytest

from kandev.server import backups
from kandev_workflow.workspaces import update_workspace
from kandev_worktrees.bundles import FOLDER
from tests.support.sandboxes import as_agent
from tests.support.shop import Shop


@pytest.fixture
def restored(board, settings, tmp_path):
    settings.HOME = tmp_path / "data"
    settings.HOME.mkdir()
    update_workspace(board.workspace, sandbox=False)
    Shop(board.workspace.path)
    return settings.HOME / FOLDER


@pytest.mark.parametrize("name", ["api/app.py", "AGENTS.md"])
def test_a_later_backup_has_the_work_since_then(board, restored, settings, tmp_path, name):
    later = tmp_path / "later"
    as_agent(task := board.task(), f"echo old > {name}")
    assert backups._save_work(restored) == []

    as_agent(task, f"echo new > {name}")
    assert backups._save_work(later) == []
    for folder in (restored, settings.WORKTREES):
        shutil.rmtree(folder)
    later.rename(restored)
    assert as_agent(task, f"cat {name}") == "new"


def test_a_large_file_at_the_top_does_not_keep_its_neighbours_out_of_a_backup(board, restored, settings):
    as_agent(task := board.task(), "mkdir notes; echo mine > notes/plan.md; truncate -s 40M notes/film")
    assert backups._save_work(restored) == []
    shutil.rmtree(settings.WORKTREES)
    assert as_agent(task, "cat notes/*") == "mine"


def test_remaking_one_worktree_keeps_the_newer_files_at_the_top(board, restored):
    as_agent(task := board.task(), "echo old > AGENTS.md")
    assert backups._save_work(restored) == []
    as_agent(task, "echo new > AGENTS.md; rm -r web")
    assert as_agent(task, "test -e web/client.js; cat AGENTS.md") == "new"
