"""What a person saves or creates while a test runs neither counts as tested nor is lost."""

import asyncio
import os
import shutil

import pytest

from kandev.core.text import new_id
from kandev_git.unsaved_files import sources_among
from kandev_queue.prompts import Sender
from kandev_workflow.approvals import approve
from kandev_workflow.merge_line import advance_lines
from kandev_workflow.removal import archive_task, delete_task, unarchive_task
from kandev_workflow.retests import run_tests
from kandev_workflow.status import status_of
from kandev_workflow.workspaces import update_workspace
from kandev_worktrees.checkpoints.watcher import notes_for_agent
from kandev_worktrees.cleanup import release_worktrees
from kandev_worktrees.diff_status import diff_status_of
from kandev_worktrees.folders import prepare_folder
from kandev_worktrees.ignored_files import MOST_KEPT_BYTES, only_here, to_keep, unmerged_byproducts
from kandev_worktrees.kept_files import kept_folder, pack_kept_files, unpack_kept_files
from kandev_worktrees.lookups import first_worktree, worktrees_of
from kandev_worktrees.setup import set_up
from kandev_worktrees.task_files import byproducts_of, files_of
from kandev_worktrees.unmerged_work import WorkNotMerged, find_work
from tests.support.project import identity_of
from tests.support.repositories import Checkout
from tests.support.server import Server
from tests.support.waiting import wait_for


@pytest.fixture
def task(board, repository):
    board.use_template()
    update_workspace(board.workspace, sandbox=False, setup_command="echo generated > schema.py")
    task = board.task()
    asyncio.run(set_up(prepare_folder(task.pk), new_id(), print))
    board.move(task, "Implement")
    board.work(task, "echo work > notes.txt")
    return task


def test_a_pass_during_which_a_file_changed_is_run_again(board, repository, task):
    board.work(task, "echo saved > notes.txt")
    assert (board.where(task), diff_status_of(task).verdict, status_of(task).state) == ("Test", "changed", "working")
    board.work(task, "echo saved > notes.txt")
    assert (board.where(task), diff_status_of(task).verdict) == ("Review", "passed")
    approve(task, board.user), advance_lines()
    assert (board.where(task), repository.read("notes.txt")) == ("Done", "saved\n")


def test_edits_in_one_run_after_another_never_pass(board, repository, task):
    for word in ("first", "second", "third"):
        board.work(task, f"echo {word} >> notes.txt")
    assert (status_of(task).state, diff_status_of(task).verdict) == ("ready", "changed")
    assert board.checkout(task).read("notes.txt") == "work\nfirst\nsecond\nthird\n"


def test_a_first_test_step_whose_files_never_settle_is_stopped_by_the_loop_limit(board, repository, task):
    board.set_step("Lint", board.step("Test").agent, prompt="make lint", is_test=True, on_done="Test")
    board.move(task, "Lint")
    for run in range(30):
        if status_of(board.fresh(task)).state == "working":
            board.work(task, f"echo word{'s' * run} >> notes.txt" if board.where(task) == "Lint" else "true")
    assert (board.fresh(task).attention, repository.git("log", "--format=%s")) == ("move_loop", "Begin")


def test_a_number_that_is_edited_in_two_runs_is_kept_and_never_lands_untested(board, repository, task):
    for number in (5, 6):
        board.work(task, f"sed -i '1s/=.*/= {number}/' app.py")
    with files_of(worktree := first_worktree(task)) as files:
        assert "app.py.during-test" in unmerged_byproducts(worktree, files)
    assert board.checkout(task).read("app.py.during-test").startswith("one = 6\n")
    approve(task, board.user), advance_lines()
    assert (board.where(task), repository.git("show", "--name-only", "--format=", "main")) == ("Done", "notes.txt")


def test_no_kept_version_is_overwritten_by_a_later_one(board, task):
    for number in (5, 6):
        board.work(task, f"sed -i '1s/=.*/= {number}/' app.py")
    run_tests(task.pk, Sender.person(board.user))
    board.work(task, "sed -i '1s/=.*/= 7/' app.py")
    versions = [board.checkout(task).read(f"app.py{ending}")[:7] for ending in ("", ".during-test", ".during-test-2")]
    assert (versions, diff_status_of(task).paths) == (["one = 1", "one = 6", "one = 7"], ["notes.txt"])


def test_a_file_that_is_saved_while_it_is_put_back_stays(board, task, monkeypatch):
    board.work(task, "sed -i '1s/=.*/= 5/' app.py")
    checkout, rename = board.checkout(task), os.rename

    def rename_then_save(old, new, **folders):
        rename(old, new, **folders)
        if new == "app.py.during-test":
            checkout.write({"app.py": "saved\n"})

    monkeypatch.setattr(os, "rename", rename_then_save)
    board.work(task, "sed -i '1s/=.*/= 6/' app.py")
    assert (checkout.read("app.py"), diff_status_of(task).verdict) == ("saved\n", "changed")


@pytest.mark.parametrize("use_checkpoints", [True, False])
def test_what_a_test_rewrites_on_every_run_does_not_land_and_the_task_does(board, repository, task, use_checkpoints):
    update_workspace(board.workspace, use_checkpoints=use_checkpoints)
    stamp = "sed -i /^#/d notes.txt; date '+# Generated at %N' >> notes.txt"
    for _run in range(2):
        board.work(task, stamp)
    assert (board.where(task), diff_status_of(task).verdict) == ("Review", "passed")
    repository.commit("Meanwhile", {"other.py": "other"})
    approve(task, board.user), advance_lines()
    board.work(task, stamp), advance_lines()
    assert (board.where(task), repository.read("notes.txt")) == ("Done", "work\n")


def test_a_formatters_work_lands_once_it_was_tested_without_the_binary_report(board, repository):
    repository.commit("Report", {"cover age.db": "\0 0"})
    board.use_template()
    board.move(task := board.task(), "Implement")
    board.work(task, "echo work > notes.txt")
    for run in range(1, 4):
        assert board.where(task) == "Test"
        board.work(task, f"echo formatted > app.py; printf '\\0 {run}' > 'cover age.db'")
    assert (board.where(task), diff_status_of(task).paths) == ("Review", ["app.py", "notes.txt"])


def test_a_report_is_put_back_though_other_timings_change_in_each_run(board, repository, task):
    for run, line in enumerate((2, 3)):
        board.work(task, f"sed -i '1s/=.*/= 1{run}/; {line}s/=.*/= 9/' app.py")
    assert (board.where(task), diff_status_of(task).paths) == ("Review", ["notes.txt"])


def test_no_later_test_passes_through_a_file_created_during_one(board, task):
    board.work(task, "echo mine > helper.py; echo 1 > report.xml")
    run_tests(task.pk, Sender.person(board.user))
    board.work(task, "ls > report.xml", "failed")
    checkout, worktree = board.checkout(task), first_worktree(task)
    assert {"helper.py", "schema.py"} & {*checkout.read("report.xml").split()} == {"schema.py"}
    assert (checkout.read("helper.py"), notes_for_agent(task.pk)[0].endswith(": helper.py")) == ("mine\n", True)
    assert (byproducts_of(worktree).folder / "replaced/report.xml").read_text() == "1\n"

    board.work(task, "touch helper.py")
    board.work(task, "cat helper.py")
    assert (diff_status_of(task).paths, diff_status_of(task).verdict) == (["helper.py", "notes.txt"], "passed")


def test_what_appeared_during_a_command_is_named_kept_by_archive_and_asked_about_by_delete(board, repository, task):
    litter = "mkdir -p __pycache__ node_modules/a; touch __pycache__/a.pyc node_modules/a/index.js report.xml"
    board.work(task, f"{litter}; mkdir docs; echo mine > docs/plan.md")
    checkout, named = board.checkout(task), ["docs/plan.md", "report.xml", "schema.py"]
    with files_of(worktree := first_worktree(task)) as files:
        assert unmerged_byproducts(worktree, files) == named
    approve(task, board.user), advance_lines()
    assert repository.git("show", "--name-only", "--format=", "main") == "notes.txt"

    def asked_by_delete():
        with pytest.raises(WorkNotMerged) as refusal:
            delete_task(task.pk)
        assert sorted(refusal.value.details["work"][0]["ignored"]) == named
        return refusal.value.details["confirm"]

    for _round in range(2):
        asked_by_delete()
        archive_task(task.pk), release_worktrees()
        assert not checkout.folder.exists()
        asked_by_delete()
        unarchive_task(task.pk)
        asyncio.run(set_up(prepare_folder(task.pk), new_id(), print))
        assert (checkout.read("docs/plan.md"), (checkout.folder / "node_modules").exists()) == ("mine\n", False)
        assert find_work(worktrees_of(task.pk)) == []
    archive_task(task.pk), release_worktrees()
    delete_task(task.pk, asked_by_delete()), release_worktrees()
    assert not kept_folder(worktree).exists()


@pytest.mark.parametrize("moment", ["at rest", "during a test", "archived"])
def test_a_backup_has_what_appeared_during_a_test(board, repository, task, tmp_path, moment):
    board.work(task, "mkdir docs; echo mine > docs/plan.md")
    if moment == "during a test":
        run_tests(task.pk, Sender.person(board.user))
        board.begin(board.current(task)).close()
        assert not (board.checkout(task).folder / "docs/plan.md").exists()
    elif moment == "archived":
        approve(task, board.user), advance_lines()
        archive_task(task.pk), release_worktrees()
    (backup := tmp_path / "backup").mkdir()
    pack_kept_files(worktree := worktrees_of(task.pk).get(), backup)
    shutil.rmtree(kept_folder(worktree), ignore_errors=True)
    unpack_kept_files(backup)
    assert (kept_folder(worktree) / "docs/plan.md").read_text() == "mine\n"


def test_archive_asks_about_what_there_is_no_room_to_keep(board, task):
    board.work(task, f"truncate --size {MOST_KEPT_BYTES + 1} data.csv")
    with files_of(worktree := first_worktree(task)) as files:
        assert (only_here(worktree, files), to_keep(worktree, files)) == (["data.csv"], ["schema.py"])


def test_only_packages_caches_and_secrets_stay_in_place_for_a_test(tmp_path):
    sources = [".config/own.js", *(f"out/{number:03}.js" for number in range(201)), "src/new.py"]
    others = ["src/env/pyvenv.cfg", "src/env/lib/a.py", "node_modules/a.js", ".env", "out/tmp/CACHEDIR.TAG"]
    Checkout(tmp_path).write(dict.fromkeys([*sources, *others], "text"))
    assert sources_among(str(tmp_path), [".config/", ".env", "out/", "src/", "node_modules/a.js"]) == sources


def test_a_committed_report_is_put_back_with_a_notice_and_its_copy_survives_a_backup(project, tmp_path):
    server = project.server
    Checkout.create(project.folder, {"report.xml": "<run time='0'/>\n"})
    template = {"agent_id": project.agent, "test_command": "date \"+<run time='%s%N'/>\" > report.xml"}
    steps = server.ok("POST", f"/api/workspaces/{project.workspace['id']}/apply-template", **template)["steps"]
    step = {each["name"]: each["id"] for each in steps}
    route = "/api/tasks/" + project.task("Write", description="[sh echo work > work.txt]")
    server.ok("POST", f"{route}/move", step_id=step["Implement"])
    wait_for(lambda: server.ok("GET", route)["step_id"] == step["Review"], "the tests to pass", 120)
    assert [file["path"] for file in server.ok("GET", f"{route}/changes")["files"]] == ["work.txt"]
    sessions = [identity_of(each) for each in server.ok("GET", f"{route}/sessions")["sessions"]]
    assert any(text.endswith("is not merged: report.xml") for each in sessions for text in project.said(each, "notice"))

    server.command("backup", tmp_path / "kandev.zip")
    (tmp_path / "fresh").mkdir()
    with Server(tmp_path / "fresh") as fresh:
        fresh.command("restore", tmp_path / "kandev.zip")
        assert [path.name for path in fresh.home.glob("worktrees/.kept/*/*")] == ["report.xml.during-test"]
