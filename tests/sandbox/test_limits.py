"""What a sandboxed task may use, on a server that an ordinary user runs. Without the sandbox, each script succeeds.

Every script is bounded by itself, and the only disk that fills is a small one that the test has made.
"""

import asyncio
import os
import shlex
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from kandev.core.text import new_id
from kandev_execution import limits
from kandev_execution.disk_floor import DiskFloor
from kandev_execution.limit_watch import take_overrun
from kandev_execution.limits import MIB, Allowance, Limits
from kandev_execution.sandbox_usage import RunningSandbox
from kandev_queue.models import Turn
from kandev_queue.queues import locked_queue
from kandev_queue.turns import cancel_turn
from kandev_workflow.status import status_of
from kandev_workflow.workspaces import update_workspace
from kandev_worktrees.hooks import HookRefused
from kandev_worktrees.merges import merge_task
from tests.support.disks import small_disk
from tests.support.machine import facts_of
from tests.support.ordinary_user import as_ordinary_user
from tests.support.project import Project
from tests.support.repositories import Checkout
from tests.support.sandboxes import as_agent
from tests.support.terminals import Terminal
from tests.support.waiting import wait_for

MEMORY, PROCESSES, DISK = "more than its 150 MB", "more than 40 processes", "filling the server's disk"


def python(code):
    return f"{shlex.quote(sys.executable)} -I -S -c {shlex.quote(code)}"


def in_background(code):
    """A script that returns once this code has run in a process that stays."""
    return (
        "read < <(" + python(f"import mmap, os, threading, time\n{code}\nprint(flush=True)\ntime.sleep(90)") + " 2>&1)"
    )


def holding(mebibytes, forks=0):
    return in_background(f"held = b'x' * ({mebibytes} << 20)" + "; os.fork()" * forks)


class Site(Project):
    def __init__(self, install, max_processes=None):
        Checkout.create(install.folder / "work", {"app.py": "one = 1\n"})
        (install.folder / "script").mkdir()
        (install.folder / "script/agent.jsonl").touch()
        install.env |= {"SHELL": "/bin/bash", "TMPDIR": str(install.folder / "script")}
        super().__init__(as_ordinary_user(install, max_processes).start())

    def set(self, **fields):
        self.server.ok("PATCH", f"/api/workspaces/{self.workspace['id']}", **fields)

    def run(self, script, session=None):
        """Run it in Shell, and return the notices of its failure."""
        self.last = session = session or self.session("shell")
        before = len(self.messages(session))
        self.add(session, script)
        self.until(session)
        return "".join(each["text"] for each in self.messages(session)[before:] if each["status"] == "error")

    def pause_after(self, script):
        """Run it with a prompt waiting behind it, and return the queue's status."""
        session = self.session("shell")
        gate = session["session_id"]
        self.add(session, f"until test -e {self.script}/{gate}; do sleep 0.05; done; {script}", "echo next")
        self.touch(gate)
        status = self.until(session)
        assert (status["paused_reason"], self.waiting(session)[-1:]) == ("over_limit", ["echo next"])
        assert self.said(session, "notice").count(status["paused_detail"]) == 1
        return status["paused_detail"]

    def delete(self, task):
        refusal = self.server.http("DELETE", f"/api/tasks/{task}")
        assert refusal.status_code in (204, 409), refusal.text
        if refusal.status_code == 409:
            self.server.ok("DELETE", f"/api/tasks/{task}?confirm={refusal.json()['confirm']}")


def test_a_task_past_its_memory_or_processes_is_ended_and_the_others_go_on(install):
    site = Site(install)
    site.set(max_memory_mb=150, max_processes=40)
    server, bystander, greedy = site.server, site.busy_session("after"), site.session("shell")
    scripts = {
        holding(160): MEMORY,
        'head -c 160M /dev/zero > "$(mktemp)"': MEMORY,
        in_background("shared = mmap.mmap(-1, 160 << 20); shared[::4096] = bytes(40960)"): MEMORY,
        "for n in {1..41}; do sleep 90 >/dev/null 2>&1 & done": PROCESSES,
        in_background("for _ in range(41): threading.Thread(target=time.sleep, args=[90]).start()"): PROCESSES,
    }
    for script, why in scripts.items():
        assert why in site.run(script, greedy)
    assert MEMORY in site.pause_after(f"{holding(160)}; sleep 90")
    assert not site.run(holding(40, forks=2), greedy)
    site.run("nice; cat /proc/self/oom_score_adj", greedy)
    assert site.said(greedy)[-1].split() == [str(min(19, os.nice(0) + 5)), "1000"]
    # A session of its own starts at the normal share, and a kernel may have no autogroups.
    lowered = "while grep -qs 'nice 0' /proc/self/autogroup; do sleep 0.05; done"
    assert not site.run(f"setsid --wait timeout 60 sh -c {shlex.quote(lowered)}", greedy)

    # The terminal and the agent are each within the limit, and the larger is ended.
    terminal = Terminal(server, greedy["task_id"])
    terminal.type(holding(110) + "\r")
    assert MEMORY in terminal.notified("terminal.ended")["message"]
    site.run(f"(until test -e {site.script}/idle; do sleep 0.05; done; {holding(160)}) &>/dev/null &", greedy)
    told = len(site.said(greedy, "notice"))
    site.touch("idle")
    wait_for(lambda: MEMORY in "".join(site.said(greedy, "notice")[told:]), "the notice between turns")
    site.set(run_command=f"{holding(160)}; sleep 90")
    server.ok("POST", app := f"/api/tasks/{greedy['task_id']}/run")
    assert MEMORY in wait_for(lambda: server.ok("GET", app)["message"], "the app to end")
    site.set(setup_command=f"{holding(160)}; sleep 90")
    assert MEMORY in site.pause_after("true")

    site.touch()
    assert (site.until(bystander)["paused_reason"], site.prompts()[-1]) == (None, "after")
    assert len({line["pid"] for line in site.log("prompt")}) == 1

    site.set(sandbox=False, setup_command="")
    assert not site.run("\n".join([*scripts, "nice; cat /proc/self/oom_score_adj"]))
    assert site.said(site.last)[-1].split() == [str(os.nice(0)), Path("/proc/self/oom_score_adj").read_text().strip()]
    assert "Traceback" not in server.log.read_text()


def test_under_a_low_cap_on_the_service_the_server_keeps_its_share(install):
    site = Site(install, max_processes=150)
    server, bystander = site.server, site.busy_session("after")
    # It stops at the first refusal.
    forks = python(
        "import subprocess, time\nkept = []\ntry:\n"
        "    while len(kept) < 200: kept.append(subprocess.Popen(['sleep', '90']))\n"
        f"except BlockingIOError: open('{site.script}/refused', 'w')\n"
        "time.sleep(90)"
    )
    # Each request of its wait must succeed.
    assert "more than 100 processes" in site.pause_after(forks)
    site.touch()
    assert (site.until(bystander)["paused_reason"], site.prompts()[-1]) == (None, "after")
    assert "Traceback" not in server.log.read_text()

    site.set(sandbox=False)
    (site.script / "refused").unlink(missing_ok=True)
    site.add(site.session("shell"), forks)
    wait_for((site.script / "refused").exists, "the twin to take all")
    assert sum(facts_of(server.family(), "num_threads").values()) > 130
    for process, name in facts_of(server.family(), "name").items():
        if name == "sleep":
            process.kill()
    server.crash()


@pytest.fixture
def disk(install):
    aside = install.home.rename(install.folder / "aside")
    with small_disk(install.home, 100) as disk:
        shutil.copytree(aside, install.home, dirs_exist_ok=True)
        yield disk
        install.stop()


def test_the_task_that_fills_the_disk_is_ended_and_a_full_disk_can_be_cleared(install, disk):
    site = Site(install)
    server, bystander, filler = site.server, site.busy_session("after"), site.session("shell")
    assert DISK in site.run("head -c 200M /dev/zero > ~/junk || sleep 90", filler)
    site.touch()
    assert (site.until(bystander)["paused_reason"], site.prompts()[-1]) == (None, "after")
    assert not site.run("rm ~/junk", filler)
    assert DISK in site.run("head -c 200M /dev/zero > junk || sleep 90", filler)
    site.delete(filler["task_id"])
    wait_for(lambda: disk.free > 70 * MIB, "the space to come back")

    site.set(sandbox=False)
    filler = site.session("shell")
    site.add(filler, f"until test -e {site.script}/go; do sleep 0.05; done; head -c 200M /dev/zero > junk || sleep 90")
    site.until(filler, "running")
    site.touch("go")
    wait_for(lambda: disk.free == 0, "the twin to fill the disk")
    server.ok("POST", f"/api/tasks/{bystander['task_id']}/archive")
    site.delete(filler["task_id"])
    wait_for(lambda: disk.free > 70 * MIB, "the space to come back")


def test_git_is_let_remove_its_locks_and_the_watch_ends_with_the_last_sandbox(sandbox):
    Checkout.create(sandbox.folder, {"app.py": "one"}).write({"app.py": "two"})
    editor = f"test -e .git/index.lock || exit; {holding(160)}; sleep 90"

    async def commit():
        limited, env = (
            replace(sandbox, limits=Limits(memory_mb=150)),
            {"GIT_EDITOR": "bash -c 'eval \"$EDIT\"'", "EDIT": editor},
        )
        process = await limited.spawn(
            ["git", "commit", "--all"], sandbox.folder, new_id(), env, stdin=subprocess.DEVNULL
        )
        await process.wait()
        return await take_overrun(process)

    earlier = set(threading.enumerate())
    assert MEMORY in asyncio.run(commit())
    assert not (sandbox.folder / ".git/index.lock").exists()
    wait_for(lambda: all(thread.name != "limits" for thread in {*threading.enumerate()} - earlier), "the watch to end")


def test_a_hook_that_is_ended_for_a_limit_stops_the_merge_and_says_which(confined, repository):
    update_workspace(confined.workspace, max_memory_mb=150)
    repository.hook("pre-commit", python("import time; held = b'x' * (160 << 20); time.sleep(90)"))
    as_agent(task := confined.task(), "echo work > work.txt")
    with pytest.raises(HookRefused) as refusal:
        merge_task(task, confined.user)
    assert MEMORY in refusal.value.details["output"]
    assert repository.git("log", "--format=%s") == "Begin"


def test_a_test_that_is_ended_for_a_limit_is_not_sent_back_as_a_failure(board):
    board.use_template()
    board.move(task := board.task(), "Test")
    session = board.current(task)
    session.send()
    with locked_queue(session.identity) as queue:
        cancel_turn(queue, queue.turn(), Turn.Cancel.OVER_LIMIT)
    session.finish("failed", reason="Too much")
    assert (board.where(task), status_of(board.fresh(task)).state) == ("Test", "needs_you")


def test_only_the_task_that_took_the_space_is_blamed(tmp_path):
    def write(name, mebibytes):
        (disk.folder / name).parent.mkdir(exist_ok=True)
        (disk.folder / name).write_bytes(bytes(int(mebibytes * MIB)))

    def blamed():
        found = [each.home.name for each in floor.find_fillers(tasks)] if floor.has_sunk(tasks) else None
        floor.start_afresh(tasks)
        return found

    with small_disk(tmp_path / "disk", 50) as disk:
        homes = [disk.folder / name for name in "ab"]
        tasks = [RunningSandbox(None, -1, home, (home,), Allowance.of(Limits())) for home in homes]
        floor = DiskFloor(disk.folder)
        write("outside", 48)
        assert blamed() is None
        write("outside too", 1.1)
        write("a/little", 0.1)
        assert blamed() == []
        # Under the floor, a task may go on until it has taken half of what was left.
        write("a/more", 0.1)
        assert blamed() is None
        write("b/much", 0.5)
        assert blamed() == ["b"]


def test_the_caps_of_the_service_count_as_the_machines(tmp_path, monkeypatch):
    caps = {"a/pids.max": "300", "a/b/pids.max": "max", "a/b/memory.max": str(512 * MIB), "c/pids.max": "30"}
    Checkout(tmp_path).write(caps | {"own": "0::/a/b\n"})
    monkeypatch.setattr(limits, "CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "OWN_CGROUPS", tmp_path / "own")
    assert Allowance.of(Limits()) == Allowance(256 * MIB, 2000, shared_processes=200)
    assert Allowance.of(Limits(memory_mb=100, processes=50)) == Allowance(100 * MIB, 50, shared_processes=200)
