"""The sandbox's promises, in a task's folder that holds several worktrees."""

import asyncio
import shutil

import pytest

from kandev.core.text import new_id
from kandev_workflow.workspaces import update_workspace
from kandev_worktrees.folders import FolderUnavailable, prepare_folder
from kandev_worktrees.merges import merge_task
from kandev_worktrees.setup import set_up
from tests.support.sandboxes import as_agent
from tests.support.shop import Shop


def test_the_agent_has_its_worktrees_and_nothing_of_the_users(confined, tmp_path):
    shop = Shop(confined.workspace.path)
    shop.add("libs/ui")
    shop.api.hook("pre-commit", "test -e ../web/client.js && ! touch ../web/by-the-hook")
    read_only = [{"path": "libs/ui", "is_writable": False}]
    update_workspace(confined.workspace, repositories=read_only, setup_command="touch libs/ui/built ~/set-up")
    task, before = confined.task(), shop.everything()
    folder = prepare_folder(task.pk)
    asyncio.run(set_up(folder, new_id(), print))

    refused = [
        f"cat '{shop.folder}/.env'",
        f"cat '{shop.web.folder}/client.js'",
        "cat .env",
        "touch libs/ui/new",
        "git -C libs/ui commit --allow-empty -m Sly",
        "mv web other",
        "mv libs other",
        "echo other > api/.git",
        "git init .",
    ]
    script = "".join(f'if ({command}) >/dev/null 2>&1; then echo "allowed: {command}"; fi\n' for command in refused)
    script += """
        test -e ~/set-up -a -e libs/ui/built
        sed -i s/price/cost/ api/app.py web/client.js
        cd web; git commit -qam Client; git branch --force main HEAD
    """
    assert (as_agent(task, script), shop.everything()) == ("", before)
    merge_task(task, confined.user)
    assert (shop.renamed(), shop.web.git("log", "-1", "--format=%s")) == ([True, True], "Client")

    shutil.rmtree(folder.path / "web")
    (folder.path / "web").symlink_to(tmp_path)
    with pytest.raises(FolderUnavailable, match="link"):
        prepare_folder(task.pk)
    (folder.path / "web").unlink()
    assert as_agent(task, "grep -c cost web/client.js") == "1"
