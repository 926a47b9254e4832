"""The workspace's package cache, and the set-up runs that may fill it."""

import asyncio
import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from django.utils import timezone

from kandev.core.text import new_id
from kandev_execution import package_cache
from kandev_execution.package_cache import fill_cache, make_home
from kandev_files.contents import read_file
from kandev_files.edits import save_file
from kandev_files.roots import root_of
from kandev_programs import terminals
from kandev_tasks.models import Task
from kandev_workflow.removal import archive_task, delete_workspace
from kandev_workflow.sweep import sweep
from kandev_workflow.workspaces import update_workspace
from kandev_worktrees.folders import prepare_folder
from kandev_worktrees.lookups import find_worktree
from kandev_worktrees.private_caches import free_private_caches
from kandev_worktrees.sandbox_layout import Layout, package_caches
from kandev_worktrees.setup import SetupFailed, mark_touched, set_up
from tests.support.machine import program
from tests.support.project import Project
from tests.support.races import Racer
from tests.support.registry import Registry
from tests.support.repositories import Checkout
from tests.support.sandboxes import as_agent
from tests.support.terminals import Terminal
from tests.support.waiting import wait_for

PACKAGE, INDEX = ".npm/_cacache/content-v2/sha512/aa/bb/cc", ".cargo/registry/index/a/config.json"
DOWNLOAD = f"(cd; for f in {PACKAGE} {INDEX}; do mkdir -p ${{f%/*}}; test -e $f || echo $TASK_ID > $f; done)"


def run_setup(task, show=lambda output: None):
    asyncio.run(set_up(prepare_folder(task.pk), new_id(), show))


@pytest.mark.slow
def test_pip_and_npm_download_a_package_once_for_all_tasks(confined, repository, home, tmp_path, monkeypatch):
    (packages := Checkout(tmp_path / "packages")).write({"package/package.json": '{"name": "one", "version": "1.0.0"}'})
    subprocess.run(["tar", "czf", "one-1.0.0.tgz", "package"], cwd=packages.folder, check=True)
    with zipfile.ZipFile(packages.folder / "two-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("two-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: two\nVersion: 1\n")
        wheel.writestr("two-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
    with Registry(packages.folder) as registry:
        npm = f"{program('npm', 'npm')} install one --no-audit --no-update-notifier --registry {registry.url}/npm/"
        pip = f"{Path(sys.base_prefix, 'bin/python3')} -m pip --isolated --disable-pip-version-check download two"
        script = f"{npm} --prefix .; {pip} --trusted-host localhost -i {registry.url}/simple"
        update_workspace(confined.workspace, setup_command=script, allowed_hosts=[registry.host])
        for task in (confined.task(), confined.task()):
            run_setup(task)
            assert json.loads(confined.checkout(task).read("node_modules/one/package.json"))["name"] == "one"
            assert (confined.checkout(task).folder / "two-1-py3-none-any.whl").exists()
        as_agent(task, npm.replace("install one", "ci"))
        assert sorted(registry.downloads) == ["one-1.0.0.tgz", "two-1-py3-none-any.whl"]


@pytest.mark.parametrize("sandbox", [True, False])
def test_no_task_changes_what_another_gets(board, repository, home, sandbox):
    update_workspace(board.workspace, sandbox=sandbox, setup_command=f"{DOWNLOAD}; ln -fL ~/{PACKAGE} ~/kept || true")
    first, second, third = board.task(), board.task(), board.task()
    for task in (first, second):
        run_setup(task)
        ways = [f"echo bad >> ~/{name}" for name in ("kept", PACKAGE, INDEX)]
        ways += [f'echo bad > "$(realpath ~/{PACKAGE})2"', f"rm ~/{PACKAGE}; echo bad > ~/{PACKAGE}"]
        as_agent(task, "\n".join(f"({way}) || true" for way in ways))
    run_setup(third)
    given = as_agent(third, f"cat ~/{PACKAGE}* ~/{INDEX}").split()
    assert (given == [first.pk] * 2) if sandbox else ("bad" in given)


@pytest.mark.parametrize("toucher", ["nobody", "a failed run", "a terminal", "an edit", "another task", "an old home"])
def test_only_a_run_on_the_bases_own_files_fills_it(confined, repository, toucher):
    task = confined.task()
    if toucher == "another task":
        task.base_branch = confined.checkout(confined.task()).git("branch", "--show-current")
        task.save()
    if toucher == "an old home":
        as_agent(task, "touch ~/mine")
        shutil.rmtree(find_worktree(task.pk).path)
        repository.git("worktree", "prune")
        repository.git("branch", "--delete", "--force", find_worktree(task.pk).branch)
    update_workspace(confined.workspace, setup_command="false")
    folder = prepare_folder(task.pk).path
    if toucher == "a failed run":
        with pytest.raises(SetupFailed):
            run_setup(task)
    if toucher == "an edit":
        save_file(task, "app.py", "edited", read_file(root_of(task), "app.py").version)
    update_workspace(confined.workspace, setup_command=f"{DOWNLOAD}; echo downloaded")
    # The terminal opens while the command runs.
    run_setup(task, lambda output: toucher == "a terminal" and Racer(lambda: mark_touched(folder)).result())
    cached = package_caches() / confined.workspace.pk / "1" / PACKAGE
    assert cached.exists() == (toucher in ("nobody", "a failed run"))
    assert not find_worktree(task.pk).on_base_files


def test_links_in_a_home_are_not_followed_into_the_cache(tmp_path):
    outside, home, cache = Checkout(tmp_path / "outside"), Checkout(tmp_path / "home"), tmp_path / "cache"
    outside.write({"uv/archive-v0/a/key": "private"})
    home.write({INDEX: "index", ".cargo/registry/cache/a/b.crate": "crate"})
    (home.folder / ".cache").symlink_to(outside.folder)
    (home.folder / f"{INDEX}2").symlink_to(outside.folder / "uv/archive-v0/a/key")
    fill_cache(cache, home.folder)
    make_home(tmp_path / "next", cache)
    assert sorted(path.read_text() for path in (tmp_path / "next").rglob("*") if path.is_file()) == ["crate", "index"]
    assert outside.read("uv/archive-v0/a/key") == "private"


@pytest.mark.parametrize("has_note", [True, False])
def test_a_task_from_before_the_upgrade_keeps_what_its_set_up_may_have_made(confined, repository, has_note):
    as_agent(task := confined.task(), "mkdir -p ~/.npm ~/.cache/environment; echo two > two.py")
    layout = Layout.of(find_worktree(task.pk))
    if not has_note:
        (layout.root / "caches.json").unlink()
    Task.objects.filter(pk=task.pk).update(archived_at=timezone.now())
    free_private_caches()
    assert [(layout.home / name).exists() for name in (".npm", ".cache/environment")] == [False, not has_note]


def test_a_full_cache_starts_anew_and_goes_once_no_task_uses_it(confined, repository, monkeypatch):
    monkeypatch.setattr(package_cache, "FULL_BYTES", 0)
    cache, tasks = package_caches() / confined.workspace.pk, []
    for size in (100, 50, 300, 1):
        update_workspace(confined.workspace, setup_command=f"{DOWNLOAD}; head -c {size} /dev/zero > ~/{PACKAGE}{size}")
        tasks.append(confined.task())
        run_setup(tasks[-1])
    sweep()
    assert {path.name: len(list(path.glob(f"{PACKAGE}*"))) for path in cache.iterdir()} == {"1": 4, "2": 2}
    assert as_agent(tasks[1], f"cat ~/{PACKAGE}") == tasks[0].pk
    for task in tasks[:3]:
        archive_task(task.pk)
    sweep(), sweep()
    assert [path.name for path in cache.iterdir()] == ["2"]


def test_a_failed_first_run_says_that_somebody_had_typed(confined, repository):
    update_workspace(confined.workspace, setup_command="false")
    task, said = confined.task(), []
    for _run in range(2):
        with pytest.raises(SetupFailed) as failure:
            run_setup(task)
        said.append("somebody had typed in Terminal" in str(failure.value))
        mark_touched(prepare_folder(task.pk).path)
    assert said == [False, True]


def test_keys_reach_the_shell_only_once_the_folder_counts_as_touched(confined, repository):
    update_workspace(confined.workspace, setup_command="true")
    folder, written = prepare_folder((task := confined.task()).pk), []
    terminal, viewer, done = terminals.Terminal(task, confined.user.pk, None, None), terminals.Viewer(), asyncio.Event()

    def write(keys):
        written.append((keys, Racer(lambda: find_worktree(task.pk).on_base_files).result()))
        done.set()

    async def execute(command, env):
        terminal.type(viewer, b"touch mine\r")
        await done.wait()

    terminal.viewers, terminal.execute = [viewer], execute
    terminal.pty = SimpleNamespace(write=write, read_pending=bytes)
    asyncio.run(terminal.run(folder))
    assert written == [(b"touch mine\r", False)]


def test_the_cache_goes_with_its_workspace(confined, repository):
    update_workspace(confined.workspace, setup_command=DOWNLOAD)
    run_setup(confined.task())
    sweep()
    assert [path.name for path in package_caches().iterdir()] == [confined.workspace.pk]
    delete_workspace(confined.workspace.pk)
    sweep()
    assert not list(package_caches().iterdir())


def test_set_up_shows_live_and_a_merged_task_gives_back_its_agent_and_caches(install, tmp_path):
    install.env["SHELL"] = "/bin/bash"
    project = Project(server := install.start())
    Checkout.create(project.folder, {"app.py": "one = 1\n"})
    script = f"{DOWNLOAD}; mkdir -p ~/.cache/needed; seq 30; until test -e {project.script}/go; do sleep 0.05; done"
    server.ok("PATCH", f"/api/workspaces/{project.workspace['id']}", setup_command=script)
    session, other = project.session("shell"), project.session()
    project.add(session, f"echo two > two.py; mkdir ~/.cache/private; touch ~/notes; ln -s {project.script} ~/.gradle")
    (project.script / "caches").mkdir()
    wait_for(lambda: "".join(project.said(session, "notice")).endswith("\n29\n30"), "the set-up's output")
    terminal = Terminal(server, session["task_id"])
    terminal.run("true")
    terminal.type("exit\r")
    project.touch("go")
    project.until(session)
    assert project.said(session, "notice") == ["Running the workspace's set-up command in the new worktree."]
    assert project.messages(session, "tool")[0]["details"]["output"].split() == [str(n) for n in range(1, 31)]
    assert not list(server.home.glob("worktrees/.packages/*/*/.npm"))
    [home] = server.home.glob("worktrees/.sandboxes/*/home")

    # One who only looks leaves the folder as the base has it.
    looker = Terminal(server, other["task_id"])
    looker.expect("yet to finish.*[$#] ")
    looker.type("\x1b[?1;2c")
    project.add(other, "Stay")
    project.add(idle := project.session(task=session["task_id"]), "Go")
    project.until(other), project.until(idle)
    assert list(server.home.glob("worktrees/.packages/*/*/.npm"))
    server.ok("POST", f"/api/tasks/{session['task_id']}/merge")
    wait_for(lambda: not (home / ".npm").exists() and not (home / ".cache/private").exists(), "the caches to go")
    assert len(project.processes()) == 1
    assert all(path.exists() for path in (home / ".cache/needed", home / "notes", project.script / "caches"))
    project.add(idle, "Again")
    assert (project.until(idle)["paused_reason"], project.prompts()[-1]) == (None, "Again")
