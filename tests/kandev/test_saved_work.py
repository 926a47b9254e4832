"""What a backup holds of a task's folder that is in no commit."""

import shutil

import pytest

from kandev.core.errors import Conflict
from kandev.server import backups
from kandev.server.takeover import take_over
from kandev_git.snapshots import LARGE_BYTES
from kandev_workflow.workspaces import update_workspace
from kandev_worktrees.bundles import FOLDER
from kandev_worktrees.folders import prepare_folder
from kandev_worktrees.models import Worktree
from tests.support.repositories import Checkout
from tests.support.sandboxes import as_agent
from tests.workflow.conftest import board, repository  # noqa: F401


@pytest.fixture(params=[False, True], ids=["no sandbox", "sandbox"])
def task(request, board, repository, settings, tmp_path):  # noqa: F811
    settings.HOME = tmp_path / "data"
    settings.HOME.mkdir()
    repository.commit("Ignore more", {".gitignore": ".env\nlocal/\npackages/\n"})
    update_workspace(board.workspace, sandbox=request.param)
    return board.task()


def test_ignored_files_and_work_in_an_inner_repository_come_back(task, settings, tmp_path):
    (tmp_path / "outside").write_text("not the task's")
    as_agent(
        task,
        f"""
        echo key > .env; mkdir local packages; echo run > local/$'\\xe9'; chmod 750 local/*
        ln -s {tmp_path}/outside local/link; truncate -s {LARGE_BYTES + 1} packages/large
        git init -q inner; cd inner; echo one > a; git add a; git -c user.name=a -c user.email=a commit -qm A
        echo two > b
        """,
    )
    assert backups._save_work(settings.HOME / FOLDER) == []
    shutil.rmtree(settings.WORKTREES)
    assert prepare_folder(task.pk).notices == ()
    found = as_agent(task, "cat .env inner/a inner/b local/$'\\xe9'; stat -c %a local/*; test ! -e packages")
    assert found.split() == ["key", "one", "two", "run", "750"]
    assert list((settings.HOME / FOLDER).iterdir()) == []


def test_they_are_kept_aside_if_the_task_has_gone_on(task, settings):
    as_agent(task, "echo key > .env")
    assert backups._save_work(settings.HOME / "elsewhere") == []
    as_agent(task, "git commit -q --allow-empty -m Later")
    (settings.HOME / "elsewhere").rename(settings.HOME / FOLDER)
    shutil.rmtree(Worktree.objects.get().path)
    notices = prepare_folder(task.pk).notices
    [kept] = (settings.HOME / FOLDER).iterdir()
    assert str(kept) in notices[-1]


@pytest.mark.parametrize("original", ["is gone", "goes on"])
def test_a_copied_folder_of_worktrees_shares_none_with_the_original(task, settings, tmp_path, original):
    as_agent(task, "echo draft > new")
    before, settings.WORKTREES = settings.WORKTREES, tmp_path / "copy"
    theirs = Checkout(Worktree.objects.get().path)
    shutil.copytree(before, settings.WORKTREES, symlinks=True)
    if original == "is gone":
        shutil.rmtree(before)
    take_over()
    if original == "is gone":
        assert as_agent(task, "git add new; git commit -qm Mine; git log -1 --format=%s; cat new") == "Mine\ndraft"
        repository_of = Checkout(Worktree.objects.get().repository_path)
        assert str(settings.WORKTREES) in repository_of.git("worktree", "list")
    else:
        with pytest.raises(Conflict, match=str(before)):
            as_agent(task, "git add new; git commit -qm Mine")
        assert theirs.git("status", "--short") == "?? new"
