"""Making worktrees, and clearing them away."""

import shutil
import subprocess
from pathlib import Path

import pytest

from kandev_execution.executors import DIRECT
from kandev_git.commands import GitFailed
from kandev_sessions.identity import SessionNotFound
from kandev_tasks.models import Task
from kandev_workflow.removal import archive_task, delete_task, unarchive_task
from kandev_workflow.workspaces import update_workspace
from kandev_worktrees import cleanup
from kandev_worktrees.cleanup import release_worktrees
from kandev_worktrees.folders import FolderUnavailable, mark_set_up, prepare_folder
from kandev_worktrees.models import Worktree
from kandev_worktrees.repository_lock import writing_to
from tests.support.races import Racer
from tests.support.repositories import Checkout
from tests.support.sandboxes import as_agent, run_with


def test_each_task_gets_its_own_worktree_and_branch(board, repository):
    titles = ["Same", "Same", "--force `touch x` $(touch y) ../é", "修复"]
    checkouts = [board.checkout(board.task(title)) for title in titles]
    assert len({checkout.folder for checkout in checkouts}) == len(repository.branches()) - 1 == 4
    assert [checkout.git("branch", "--show-current")[:-9] for checkout in checkouts[1:]] == [
        "kandev/same",
        "kandev/force-touch-x-touch-y-e",
        "kandev/task",
    ]
    assert {checkout.read("notes.txt") for checkout in checkouts} == {"notes\n"}
    assert repository.git("status", "--short") == ""


@pytest.mark.parametrize("kind", ["plain folder", "no commit", "turned off", "inside a repository"])
def test_a_folder_is_used_as_it_is_and_the_task_stays_there(board, kind):
    folder, task = Path(board.workspace.path), board.task()
    if kind != "plain folder":
        files = None if kind == "no commit" else {"a": "a"}
        Checkout.create(folder.parent if kind == "inside a repository" else folder, files)
    update_workspace(board.workspace, use_worktrees=kind != "turned off", setup_command="never")
    assert (prepare_folder(task.pk).path, prepare_folder(task.pk).setup_command) == (folder, "")

    Checkout.create(folder, {"b": "b"})
    update_workspace(board.workspace, use_worktrees=True)
    assert prepare_folder(task.pk).path == folder != prepare_folder(board.task().pk).path
    delete_task(task.pk)
    release_worktrees()
    assert ((folder / "b").exists(), Worktree.objects.count()) == (True, 1)


def test_without_a_sandbox_no_git_runs_once_the_worktree_is_there(board, repository, monkeypatch):
    update_workspace(board.workspace, sandbox=False)
    task = board.task()
    first = prepare_folder(task.pk)
    monkeypatch.delattr(subprocess, "run")
    assert prepare_folder(task.pk) == first


def test_the_setup_command_is_due_until_it_has_succeeded(board, repository):
    task = board.task()
    update_workspace(board.workspace, setup_command="make deps")
    assert [prepare_folder(task.pk).setup_command for _ in range(2)] == ["make deps"] * 2
    mark_set_up(task.pk)
    assert prepare_folder(task.pk).setup_command == ""
    shutil.rmtree(prepare_folder(task.pk).path)
    assert prepare_folder(task.pk).setup_command == "make deps"


def test_a_removed_worktree_is_reported_and_comes_back_with_its_commits(board, repository, api, tmp_path):
    task, client = board.task(), api(board.user)
    checkout = board.checkout(task)
    checkout.commit("Keep me", {"kept.txt": "kept"})
    repository.git("worktree", "add", str(tmp_path / "unplugged"))
    for folder in (checkout.folder, tmp_path / "unplugged"):
        shutil.rmtree(folder)

    route = f"/api/tasks/{task.pk}"
    assert (
        client.get(f"{route}/changes").data["code"] == client.post(f"{route}/merge").data["code"] == "worktree_missing"
    )
    assert client.delete(route).data["work"][0]["commits"][0].endswith(" Keep me")
    assert prepare_folder(task.pk).was_restored
    assert checkout.read("kept.txt") == "kept"
    assert "unplugged" in repository.git("worktree", "list")


def test_a_checkout_that_never_finished_is_no_work_to_show_merge_or_keep(board, repository, api):
    task, client = board.task(), api(board.user)
    checkout = board.checkout(task)
    (checkout.folder / "notes.txt").unlink()
    repository.git("worktree", "lock", str(checkout.folder))
    Path(checkout.git("rev-parse", "--absolute-git-dir"), "index").unlink()
    assert client.post(f"/api/tasks/{task.pk}/merge").data["code"] == "worktree_missing"
    assert client.delete(f"/api/tasks/{task.pk}").status_code == 204
    release_worktrees()
    assert (checkout.folder.exists(), repository.branches()) == (False, ["main"])


@pytest.mark.parametrize("sandbox", [True, False])
def test_a_whole_checkout_is_kept_though_git_has_failed_around_it(board, repository, tmp_path, sandbox):
    update_workspace(board.workspace, sandbox=sandbox)
    hook, task = repository.folder / ".git/hooks/post-checkout", board.task()
    hook.write_text("#!/bin/sh\necho draft > draft.txt; echo no git-lfs; exit 2")
    hook.chmod(0o755)
    [notice] = prepare_folder(task.pk).notices
    assert ("hook failed" in notice, notice.endswith("no git-lfs"), "sandbox" in notice) == (True, True, sandbox)
    checkout = board.checkout(task)

    repository.git("worktree", "move", str(checkout.folder), str(tmp_path / "away"))
    with pytest.raises(GitFailed):
        prepare_folder(task.pk)
    repository.git("worktree", "move", str(tmp_path / "away"), str(checkout.folder))
    repository.git("worktree", "lock", str(checkout.folder))
    assert board.checkout(task).read("draft.txt") == "draft\n"


@pytest.mark.parametrize("sandbox", [True, False])
def test_a_folder_that_git_no_longer_knows_is_left_alone(board, repository, api, tmp_path, sandbox):
    update_workspace(board.workspace, sandbox=sandbox)
    Checkout.create(tmp_path, {"outer": "a repository above the worktrees"})
    task = board.task()
    checkout = board.checkout(task)
    checkout.write({"draft.txt": "draft"})
    (checkout.folder / ".git").unlink()
    for _ in range(2):
        with pytest.raises(GitFailed, match="already exists"):
            prepare_folder(task.pk)
    [work] = api(board.user).delete(f"/api/tasks/{task.pk}").data["work"]
    assert work["files"] == ["draft.txt"] if sandbox else "not a git repository" in work["problem"]
    assert checkout.read("draft.txt") == "draft"


def test_a_missing_folder_or_git_names_the_fix(board, repository, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(GitFailed, match="Install git"):
        prepare_folder(board.task().pk)
    shutil.rmtree(repository.folder)
    with pytest.raises(FolderUnavailable, match="does not exist"):
        prepare_folder(board.task().pk)


def test_a_task_with_no_work_deletes_plainly_and_leaves_nothing(board, repository, api):
    before, task = repository.snapshot(), board.task()
    checkout = board.checkout(task)
    repository.commit("The base moves on", {"later.txt": ""})
    assert api(board.user).delete(f"/api/tasks/{task.pk}").status_code == 204
    release_worktrees()
    repository.git("reset", "--hard", "HEAD^")
    assert (checkout.folder.exists(), Worktree.objects.count(), repository.snapshot()) == (False, 0, before)


@pytest.mark.parametrize(("what", "by"), [("task", "agent"), ("workspace", "person")])
def test_deleting_work_takes_a_confirmation_that_names_all_of_it(board, repository, api, what, by):
    task, client = board.task("Mine"), api(board.user)
    checkout = board.checkout(task)
    script = "git switch --detach; git commit --allow-empty --message 'On no branch'"
    if by == "agent":
        as_agent(task, script)
    else:
        run_with(DIRECT, checkout.folder, ["sh", "-ec", script])
    checkout.write({"nova pasta/é.txt": "new"})
    route = f"/api/tasks/{task.pk}" if what == "task" else f"/api/workspaces/{board.workspace.pk}"

    refusal = client.delete(route)
    [work] = refusal.data["work"]
    assert (refusal.status_code, refusal.data["code"]) == (409, "unmerged_work")
    assert (work["title"], work["files"], work["commits"][0][9:]) == ("Mine", ["nova pasta/é.txt"], "On no branch")

    checkout.write({"later.txt": "not named"})
    again = client.delete(f"{route}?confirm={refusal.data['confirm']}")
    assert (again.status_code, again.data["work"][0]["file_count"], Task.objects.count()) == (409, 2, 1)
    assert client.delete(f"{route}?confirm={again.data['confirm']}").status_code == 204
    release_worktrees()
    assert (checkout.folder.exists(), repository.branches(), repository.read("notes.txt")) == (
        False,
        ["main"],
        "notes\n",
    )


@pytest.mark.parametrize("committed", [False, True])
def test_work_that_an_agent_adds_during_a_plain_delete_stays_on_disk(board, repository, committed):
    task = board.task()
    checkout = board.checkout(task)
    delete_task(task.pk)
    checkout.commit("Late", {"late.txt": "late"}) if committed else checkout.write({"late.txt": "late"})
    release_worktrees()
    assert (checkout.read("late.txt"), len(repository.branches())) == ("late", 2)


def test_archiving_names_work_and_keeps_it(board, repository, api):
    task, client = board.task(), api(board.user)
    checkout = board.checkout(task)
    checkout.write({"app.py": "changed"})
    refusal = client.post(f"/api/tasks/{task.pk}/archive").data
    assert (refusal["work"][0]["files"], board.fresh(task).archived_at) == (["app.py"], None)
    assert client.post(f"/api/tasks/{task.pk}/archive?confirm={refusal['confirm']}").data["archived_at"]
    release_worktrees()
    unarchive_task(task.pk)
    assert board.checkout(task).read("app.py") == "changed"


def test_archiving_removes_a_clean_worktree_once_the_agent_has_stopped(board, repository):
    session = board.busy_session()
    checkout = board.checkout(session)
    archive_task(session.identity.task_id)
    release_worktrees()
    assert checkout.folder.exists()
    session.finish()
    release_worktrees()
    assert (checkout.folder.exists(), repository.branches()) == (False, ["main"])

    repository.commit("Later", {"later.txt": "later"})
    unarchive_task(session.identity.task_id)
    assert not prepare_folder(session.identity.task_id).was_restored
    assert checkout.read("later.txt") == "later"


def test_the_sweep_spares_a_task_that_was_unarchived_while_it_waited(board, repository, monkeypatch):
    task = board.task()
    checkout = board.checkout(task)
    archive_task(task.pk)

    def unarchive_first(folder, real=cleanup.writing_to_all):
        unarchive_task(task.pk)
        prepare_folder(task.pk)
        return real(folder)

    monkeypatch.setattr(cleanup, "writing_to_all", unarchive_first)
    release_worktrees()
    assert checkout.folder.exists()


def test_a_delete_during_the_making_of_a_worktree_leaves_nothing(board, repository, settings):
    task = board.task()
    maker = Racer(lambda: prepare_folder(task.pk), 'UPDATE "kandev_workflow_worktree" SET "base_branch"')
    delete_task(task.pk)
    maker.result()
    release_worktrees()
    assert (list(settings.WORKTREES.glob("task-*")), repository.branches()) == ([], ["main"])


def test_no_worktree_is_made_for_a_task_that_was_deleted_after_it_was_planned(board, repository, monkeypatch):
    task = board.task()

    def delete_first(folder):
        delete_task(task.pk)
        release_worktrees()
        return writing_to(folder)

    monkeypatch.setattr("kandev_worktrees.folders.writing_to", delete_first)
    with pytest.raises(SessionNotFound):
        prepare_folder(task.pk)
    assert repository.branches() == ["main"]
