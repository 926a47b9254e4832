"""What a sandbox sees of the machine, and what happens where none can start."""

import os
import shutil
from pathlib import Path

import pytest

from kandev.core.errors import Invalid
from kandev_execution.bubblewrap import SandboxUnavailable
from kandev_execution.sandbox import Sandbox
from kandev_execution.shares import Share, clean_shares, stored_shares
from kandev_tasks.models import Workspace
from kandev_worktrees.folders import prepare_folder
from tests.support.forms import Tab, browser_of
from tests.support.repositories import Checkout
from tests.support.sandboxes import sh


@pytest.mark.parametrize(
    ("path", "writable", "reason"),
    [
        ("data", False, "full path"),
        ("~/missing", False, "full path"),
        ("~nobody-at-all/x", False, "full path"),
        ("/" + "long" * 100, False, "full path"),
        ("~", False, "undo"),
        ("/", False, "undo"),
        ("/proc/self", False, "undo"),
        ("DATA/audio.key", False, "undo"),
        ("~/to-data", False, "undo"),
        ("~/.claude", True, "read-only"),
        ("~/.claude/settings.json", True, "read-only"),
        ("~/.ssh", True, "read-only"),
        ("~/repository", True, "read-only"),
        ("/usr/lib", True, "read-only"),
    ],
)
def test_a_share_that_would_open_a_way_out_is_refused(home, settings, path, writable, reason):
    (home.folder / "to-data").symlink_to(settings.HOME)
    home.write({"repository/.git/HEAD": ""})
    with pytest.raises(Invalid, match=reason):
        clean_shares([{"path": path.replace("DATA", str(settings.HOME)), "writable": writable}])


def test_shares_are_found_in_the_sandboxs_home_and_do_not_follow_a_later_link(home, sandbox):
    stored = clean_shares([{"path": ' "~/data/" ', "writable": True}, {"path": "~/data/set"}])
    shared = sandbox.sharing(*stored_shares(stored))
    assert sh(shared, "cat ~/data/set; ! touch ~/data/set 2>/dev/null; echo new > ~/data/new") == "data"
    assert home.read("data/new") == "new\n"
    assert sh(shared, 'echo "$HOME $XDG_CACHE_HOME"', HOME="/elsewhere", XDG_CACHE_HOME=f"{home.folder}/data/c") == (
        f"{sandbox.home} {home.folder}/data/c"
    )

    (home.folder / "data/set").unlink()
    (home.folder / "data/set").symlink_to(home.folder / ".ssh")
    assert stored_shares(stored) == (Share(home.folder / "data", writable=True),)


def test_what_is_hidden_inside_the_tasks_folder_stays_hidden(home, sandbox, monkeypatch):
    folder = Checkout(sandbox.folder)
    folder.write({"deep/er/other/plan": "private", "tools/bin/tool": "server's"})
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{folder.folder}/tools/bin")
    nested = Sandbox(sandbox.folder, sandbox.home, hidden=(folder.folder / "deep/er/other",))
    attempts = ["cat deep/er/other/plan", "mv deep moved", "mv deep/er moved", "touch tools/bin/git", "unshare -U true"]
    script = "\n".join(f"if {attempt} 2>/dev/null; then echo '{attempt}'; fi" for attempt in attempts)
    assert sh(nested, f"touch deep/er/own\n{script}") == ""
    with pytest.raises(FileNotFoundError):
        nested.open(folder.folder / "deep/er/other/plan")
    with pytest.raises(SandboxUnavailable, match="another folder"):
        sh(Sandbox(home.folder, sandbox.home), "true")


@pytest.mark.parametrize(
    ("stand_in", "fix"), [(None, "apt install bubblewrap"), ("echo No namespaces >&2; exit 1", "No namespaces")]
)
def test_without_a_working_bubblewrap_nothing_falls_back(
    confined, repository, api, tmp_path, monkeypatch, stand_in, fix
):
    task, route = confined.task(), f"/api/workspaces/{confined.workspace.pk}"
    page = browser_of(confined.user)
    Tab(page, "/settings/workspaces/new").save(path=str(tmp_path), name="Preselected")
    assert Workspace.objects.get(name="Preselected").sandbox
    prepare_folder(task.pk)
    assert "Sandboxed" in page.get(f"/tasks/{task.pk}").text

    (programs := tmp_path / "programs").mkdir()
    (programs / "git").symlink_to(shutil.which("git"))
    if stand_in:
        (programs / "bwrap").write_text(f"#!/bin/sh\n{stand_in}\n")
        (programs / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(programs))
    client = api(confined.user)
    with pytest.raises(SandboxUnavailable, match=fix):
        prepare_folder(task.pk)
    assert fix in client.get(f"/api/tasks/{task.pk}/changes").json()["error"]
    assert fix in client.patch(route, {"sandbox": True}).json()["error"]
    assert (
        fix in client.post("/api/workspaces", {"name": "New", "path": str(tmp_path), "sandbox": True}).json()["error"]
    )
    assert client.patch(route, {"name": "Renamed"}).json()["sandbox"] is True
    Tab(page, "/settings/workspaces/new").save(path=str(tmp_path), name="Not preselected")
    assert not Workspace.objects.get(name="Not preselected").sandbox

    assert client.patch(route, {"sandbox": False}).status_code == 200
    assert Path(prepare_folder(task.pk).path, "app.py").exists()
    assert "No sandbox" in page.get(f"/tasks/{task.pk}").text
