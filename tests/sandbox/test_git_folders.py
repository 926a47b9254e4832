"""Repositories in a folder that the sandbox shares with the user."""

import shutil
from pathlib import Path

import pytest

from kandev_execution.bubblewrap import SandboxUnavailable
from kandev_execution.mounts import Access
from kandev_workflow.workspaces import update_workspace
from kandev_worktrees.folders import prepare_folder
from tests.support.repositories import Checkout
from tests.support.sandboxes import as_agent


@pytest.mark.parametrize("shared_as", ["the workspace's folder", "a writable share"])
def test_no_git_folder_in_a_shared_folder_is_writable(confined, tmp_path, shared_as):
    shared = Checkout(confined.workspace.path).folder
    if shared_as == "a writable share":
        Checkout.create(shared, {"app.py": "one"})
        (shared := tmp_path / "output").mkdir()
        update_workspace(confined.workspace, shares=[{"path": str(shared), "writable": True}])
    task = confined.task()
    as_agent(task, "true")
    (shared / "deep/er").mkdir(parents=True)
    clone = Checkout.create(shared / "deep/er/api", {"api.py": "one"})
    clone.git("clone", "--bare", ".", str(shared / "backup"))
    clone.git("worktree", "add", str(shared / "linked"))
    attempts = [
        "git -C deep/er/api commit -qam Mine",
        "touch deep/er/api/.git/hooks/pre-commit",
        "mv deep/er/api/.git deep/er/api/old",
        "mv deep moved",
        "touch backup/hooks/update",
        "truncate -s 0 linked/.git",
    ]
    script = f'cd "{shared}"; echo two > deep/er/api/api.py; git -C deep/er/api status --short'
    assert as_agent(task, script + "".join(f"; ! {each} || echo {each}" for each in attempts)) == "M api.py"
    assert clone.git("log", "--format=%s") == "Begin"
    # Files edits by this.
    access = prepare_folder(task.pk).executor.access()
    assert access(shared / "backup/config") == access(Path(shutil.which("git")).resolve()) == Access.READ

    (shared / "deep/.git").symlink_to(clone.folder / ".git")
    with pytest.raises(SandboxUnavailable, match=r"deep/\.git is a link"):
        as_agent(task, "true")
