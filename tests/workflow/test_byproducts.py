"""What only a test or set-up command made is not the task's work, and a test sees no source that git ignores."""

import asyncio
import os
import time

import pytest

from kandev.core.text import new_id
from kandev_git import byproducts
from kandev_git.checkpoints.detail_store import DetailStore
from kandev_tasks.models import AgentProfile
from kandev_workflow.removal import archive_task
from kandev_workflow.workspaces import update_workspace
from kandev_worktrees.changes import changes_of
from kandev_worktrees.checkpoints.watcher import close_interrupted_checkpoints, notes_for_agent
from kandev_worktrees.cleanup import release_worktrees
from kandev_worktrees.diff_status import diff_status_of
from kandev_worktrees.folders import prepare_folder
from kandev_worktrees.merges import merge_task
from kandev_worktrees.setup import SetupFailed, set_up
from tests.support.sandboxes import as_agent
from tests.support.waiting import wait_for

LITTER = "mkdir -p __pycache__; date +%N | tee report.xml .env; echo bytecode > __pycache__/app.pyc"


@pytest.fixture
def task(board, repository):
    shell = AgentProfile.objects.get(pk="shell")
    board.set_step("Build", shell, prompt="make")
    board.set_step("Test", shell, prompt="make test", is_test=True)
    return board.task()


def run_step(board, task, script, name="Test", outcome="completed"):
    if board.where(task) == name:
        board.current(task).add(board.step(name).prompt)
    else:
        board.move(task, name)
    board.work(task, script, outcome)


def changed(task):
    with changes_of(task) as changes:
        return changes.state, [file.name for file in changes.files]


@pytest.mark.parametrize("sandbox", [True, False])
def test_what_a_test_leaves_is_named_and_never_merged(board, task, repository, client, sandbox):
    update_workspace(board.workspace, sandbox=sandbox)
    as_agent(task, "echo work > new.py")
    before = changed(task)
    for _run in range(2):
        run_step(board, task, LITTER)
        assert (changed(task), diff_status_of(task).has_passed) == (before, True)
    client.force_login(board.user)
    page = client.get(f"/tasks/{task.pk}/changes/files")
    assert (page.context["ignored"], page.context["byproducts"]) == ([], ["report.xml"])
    assert [name for name in ("new.py", "report.xml", "app.pyc", ".env") if name in page.text] == [
        "new.py",
        "report.xml",
    ]

    as_agent(task, "git add --all")
    merge_task(task, board.user, state=before[0])
    assert repository.git("show", "--name-only", "--format=", "main") == "new.py"
    checkout = board.checkout(task)
    archive_task(task.pk)
    release_worktrees()
    assert not checkout.folder.exists()


def test_it_is_work_once_somebody_changes_it_and_a_typed_command_is_no_test(board, task, repository):
    run_step(board, task, LITTER)
    as_agent(task, "git add --all; git commit -q --allow-empty -m All; echo mine >> report.xml")
    assert (changed(task)[1], as_agent(task, "git show --name-only --format=")) == (["report.xml"], "")
    board.current(task).add("echo typed > typed")
    board.work(task, "echo typed > typed")
    run_step(board, task, LITTER)
    assert changed(task)[1] == ["report.xml", "typed"]

    # Even committed it stays out, until the base has such a file.
    as_agent(task, "git add --force __pycache__; git commit -qm Forced")
    assert changed(task)[1] == ["report.xml", "typed"]
    repository.commit("Same", {"__pycache__/app.pyc": board.checkout(task).read("__pycache__/app.pyc")})
    as_agent(task, "git merge -q --no-edit main")
    assert changed(task)[1] == ["report.xml", "typed"]


def test_what_a_setup_leaves_is_not_work_even_if_it_failed_first(board, task):
    update_workspace(board.workspace, setup_command="test -e first || { touch first; false; }; touch second")
    folder = prepare_folder(task.pk)
    with pytest.raises(SetupFailed):
        asyncio.run(set_up(folder, new_id(), print))
    board.checkout(task).write({"mine": "by hand"})
    asyncio.run(set_up(folder, new_id(), print))
    assert ((folder.path / "second").exists(), changed(task)[1]) == (True, ["mine"])


def test_a_test_runs_without_new_sources_that_git_ignores(board, task, repository):
    repository.commit("Ignore", {".gitignore": ".env\nlib/\ndist/\nnode_modules/\nlocal.py\n"})
    repository.write({"local.py": "the user's"})
    kept = {".env": "key", "node_modules/a/index.js": "package", "local.py": "edited", "lib/data.db": "\0"}
    checkout = board.checkout(task)
    checkout.write(kept | {"lib/util.py": "needed"})
    run_step(board, task, "mkdir dist; echo built > dist/app.js", "Build")
    run_step(board, task, f"cat {' '.join(kept)} dist/app.js >/dev/null; test ! -e lib/util.py", outcome="failed")
    assert checkout.read("lib/util.py") == "needed"
    assert notes_for_agent(task.pk)[0].endswith(": lib/util.py")

    as_agent(task, "git add --force lib/util.py; git commit -qm Needed")
    board.move(task, "Build")
    board.work(task)
    run_step(board, task, "cat lib/util.py")
    assert (changed(task)[1], notes_for_agent(task.pk)) == (["lib/util.py"], {})


def test_a_worktree_from_before_any_record_is_tested_with_what_it_had(board, task, repository):
    repository.commit("Ignore", {".gitignore": "deps/\n"})
    checkout = board.checkout(task)
    checkout.write({"deps/installed.py": "by its set-up"})
    stamp = DetailStore.of(str(checkout.folder)).folder / "checkout"
    installed_at = (checkout.folder / "deps/installed.py").stat().st_ctime_ns
    wait_for(lambda: stamp.touch() or stamp.stat().st_ctime_ns > installed_at, "the file system's clock to tick")
    stamp.unlink()
    run_step(board, task, "cat deps/installed.py")

    checkout.write({"deps/new.py": "by its agent"})
    run_step(board, task, "cat deps/installed.py; test ! -e deps/new.py", outcome="failed")
    assert notes_for_agent(task.pk)[0].endswith(": deps/new.py")


def test_after_a_crash_sources_come_back_and_later_files_are_work(board, task, repository, monkeypatch):
    monkeypatch.setattr(byproducts.Byproducts, "_beat", lambda *args: None)
    monkeypatch.setattr(byproducts, "SLACK_SECONDS", 0)
    repository.commit("Ignore", {".gitignore": "lib/\n"})
    checkout = board.checkout(task)
    checkout.write({"lib/util.py": "needed"})
    board.move(task, "Test")
    watcher = board.begin(session := board.current(task))
    checkout.write({"report.xml": "half"})
    # Its last heartbeat.
    os.utime(watcher.parts[0].test.folder / byproducts.RECORD, (time.time(), time.time()))
    close_interrupted_checkpoints()
    assert (changed(task)[1], (checkout.folder / "lib/util.py").exists()) == ([], False)

    session.finish("interrupted")
    checkout.write({"mine": "while the server was down"})
    close_interrupted_checkpoints()
    assert (changed(task)[1], checkout.read("lib/util.py")) == (["mine"], "needed")
