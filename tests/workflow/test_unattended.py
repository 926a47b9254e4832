"""The whole workflow on a real server and a real git repository, with nobody watching."""

import contextlib
import os
import shutil

import psutil
import pytest
import requests

from tests.support.client import Socket
from tests.support.machine import is_alive
from tests.support.repositories import Checkout
from tests.support.server import PASSWORD
from tests.support.waiting import wait_for

# The scripted agent obeys the marks in its prompt. The fix is in the test's output, so it gets there only by a failure.
CHECK = """
for file in *.value; do
    test "$(cat "$file")" = 2 || { echo "$file is \x1b[31mwrong\x1b[0m: [sh echo 2 > $file]"; exit 1; }
done
"""


class Flow:
    def __init__(self, project):
        self.project, self.server = project, project.server
        self.repository = Checkout.create(project.folder, {"check.sh": CHECK})
        self.route = f"/api/workspaces/{project.workspace['id']}"
        self.steps = {step["name"]: step["id"] for step in project.workspace["steps"]}

    def use_template(self, test_command="sh check.sh"):
        fields = {"agent_id": self.project.agent, "test_command": test_command}
        steps = self.server.ok("POST", f"{self.route}/apply-template", **fields)["steps"]
        self.steps = {step["name"]: step["id"] for step in steps}

    def begin(self, title, description=""):
        task = self.project.task(title, description=description)
        self.move(task, "Implement")
        return task

    def move(self, task, step):
        return self.server.ok("POST", f"/api/tasks/{task}/move", step_id=self.steps[step])

    def get(self, task, part=""):
        return self.server.ok("GET", f"/api/tasks/{task}{part}")

    def reaches(self, task, step):
        wait_for(lambda: self.get(task)["step_id"] == self.steps[step], f"the step {step}", 120)

    def history(self, task):
        return [move["to_step"] for move in self.get(task, "/history")["history"]]

    def checkout(self, task):
        return Checkout(self.get(task, "/changes")["folder"])


@pytest.fixture
def flow(project):
    return Flow(project)


def test_two_tasks_at_once_each_fail_their_tests_get_fixed_and_merge(flow):
    flow.use_template()
    tasks = {name: flow.begin(f"Add {name}", f"[sh echo 1 > {name}.value] [hold gate]") for name in ("a", "b")}
    wait_for(lambda: len(flow.project.prompts()) == 2, "both agents to be at work")
    flow.project.touch()

    for name, task in tasks.items():
        flow.reaches(task, "Review")
        assert flow.history(task) == ["Implement", "Test", "Implement", "Test", "Review"]
        assert f"{name}.value is wrong" in flow.get(task, "/history")["history"][2]["failure"]
        assert [file["path"] for file in flow.get(task, "/changes")["files"]] == [f"{name}.value"]
    assert not list(flow.repository.folder.glob("*.value"))
    assert len(flow.project.log("session/new")) == 2

    for task in tasks.values():
        if task == tasks["b"]:
            assert flow.server.http("POST", f"/api/tasks/{task}/merge").json()["code"] == "not_tested"
        flow.server.ok("POST", f"/api/tasks/{task}/merge", untested=task == tasks["b"])
        flow.server.ok("DELETE", f"/api/tasks/{task}")
    assert [flow.repository.git("show", f"main:{name}.value") for name in tasks] == ["2", "2"]
    wait_for(lambda: flow.repository.branches() == ["main"], "the sweep")


def test_a_task_that_never_passes_stops_at_the_loop_limit_and_shows_on_home(flow):
    flow.use_template("false")
    task = flow.begin("Square the circle", "[sh echo again >> tries]")
    wait_for(lambda: flow.get(task)["attention"] == "move_loop", "the loop to stop", 180)
    assert flow.history(task) == ["Implement", *["Test", "Implement"] * 5]

    with requests.Session() as browser:
        token = browser.get(f"{flow.server.url}/sign-in").cookies["kandev_csrf"]
        form = {"username": "member", "password": PASSWORD, "csrfmiddlewaretoken": token}
        home = browser.post(f"{flow.server.url}/sign-in", form).text
    assert "Square the circle" in home
    assert "The tests failed 5 times." in home


def test_titles_and_waiting_prompts_never_run_as_shell(flow, tmp_path):
    title = "`touch ticked` $(touch dollared) '; touch quoted; '"
    flow.use_template(f"""printf %s "$TASK_TITLE|$TASK_DESCRIPTION|{{{{title}}}}" > '{flow.project.script}/seen'""")
    task = flow.begin(title, "[hold gate]")
    wait_for(flow.project.prompts, "the first prompt")
    session = flow.server.ok("GET", f"/api/sessions/{flow.get(task)['current_session_id']}")
    queue = f"/api/sessions/{session['id']}/queue"
    flow.server.ok("POST", queue, content="touch english", session_incarnation_id=session["queue_incarnation_id"])
    assert flow.move(task, "Test")["deferred"]
    flow.project.touch()

    wait_for(lambda: "touch english" in flow.project.prompts(), "the waiting prompt to reach its own agent")
    assert flow.history(task) == ["Implement", "Test", "Review"]
    assert (flow.project.script / "seen").read_text() == f"{title}|[hold gate]|{{{{title}}}}"
    assert not {path.name for path in tmp_path.rglob("*")} & {"ticked", "dollared", "quoted", "english"}


def test_without_checkpoints_no_git_runs_between_turns(install, tmp_path, request):
    spy = tmp_path / "bin" / "git"
    spy.parent.mkdir()
    spy.write_text(f"#!/bin/sh\necho \"$*\" >> '{tmp_path}/git.log'\nexec '{shutil.which('git')}' \"$@\"\n")
    spy.chmod(0o755)
    install.env["PATH"] = f"{spy.parent}{os.pathsep}{os.environ['PATH']}"
    flow = request.getfixturevalue("flow")
    flow.server.ok("PATCH", flow.route, use_checkpoints=False)
    flow.project.busy_session("[sh echo 1 > c.value] [hold second]", "[hold third]")
    flow.project.touch()
    wait_for(lambda: len(flow.project.prompts()) == 2, "the second prompt")
    before = (tmp_path / "git.log").read_text()
    assert "worktree add" in before
    flow.project.touch("second")
    wait_for(lambda: len(flow.project.prompts()) == 3, "the third prompt")
    assert (tmp_path / "git.log").read_text() == before


def test_the_setup_command_shows_its_failure_can_be_stopped_and_runs_once(flow, tmp_path):
    project, socket = flow.project, Socket(flow.server)
    flow.repository.write({".env": "KEY=1\n"})
    # The test finds the command by its pid, which a sandbox would hide.
    flow.server.ok("PATCH", flow.route, sandbox=False, setup_command="echo no such package; false; echo never")
    session = project.session("shell")
    project.add(session, "cat .env")
    status = project.until(session)
    assert (status["paused_reason"], status["count"]) == ("agent_unavailable", 1)
    assert status["paused_detail"].startswith("The set-up command failed with exit code 1.")
    assert status["paused_detail"].endswith("no such package")

    pid = tmp_path / "pid"
    flow.server.ok("PATCH", flow.route, setup_command=f"sleep 600 & echo $! > '{pid}'; wait")
    socket.queue("drain", session)
    sleeper = int(wait_for(lambda: pid.exists() and pid.read_text(), "the command to start"))
    assert is_alive(sleeper)
    socket.ask("agent.cancel", **session)
    wait_for(lambda: not is_alive(sleeper), "the command to end")

    flow.server.ok("PATCH", flow.route, setup_command='cat "$WORKSPACE_FOLDER/.env" >> .env')
    socket.queue("drain", session)
    project.until(session)
    again = project.session("shell", session["task_id"])
    project.add(again, "cat .env")
    project.until(again)
    assert project.said(session) == project.said(again) == ["KEY=1\n"]

    shutil.rmtree(flow.checkout(session["task_id"]).folder)
    project.add(again, "cat .env")
    project.until(again)
    assert project.said(again) == ["KEY=1\n"] * 2
    assert "had been removed" in project.said(again, "notice")[0]

    shutil.rmtree(flow.checkout(session["task_id"]).folder)
    assert project.server.http("GET", f"/api/tasks/{session['task_id']}/changes").status_code == 409
    browser = project.server.sign_in("admin")
    form = {"csrfmiddlewaretoken": browser.cookies["kandev_csrf"]}
    browser.post(f"{project.server.url}/tasks/{session['task_id']}/changes/restore", form).raise_for_status()
    project.add(again, "cat .env")
    project.until(again)
    assert project.said(again) == ["KEY=1\n"] * 3


@pytest.mark.parametrize(("killed", "sandbox"), [("the server", False), ("git too", False), ("git too", True)])
def test_a_crash_during_a_checkout_leaves_no_agent_in_half_a_worktree(flow, killed, sandbox):
    """In a sandbox, git always dies with the server."""
    project, log, gate = flow.project, flow.project.script / "smudged", flow.project.script / "go on"
    flow.server.ok("PATCH", flow.route, sandbox=sandbox)
    flow.repository.commit("More", {".gitattributes": "m.big filter=slow\n", "m.big": "big\n", "z": "last\n"})
    slow = f"echo began >> '{log}'; until test -e '{gate}'; do sleep 0.05; done; echo ended >> '{log}'; cat"
    flow.repository.git("config", "filter.slow.smudge", slow)
    session = project.session("shell")
    project.add(session, "cat m.big z; git status --short")
    wait_for(log.exists, "the checkout to be under way")
    family = project.server.family()
    project.server.crash()
    for process in family[1:] if killed == "git too" else []:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()

    project.server.start()
    # Nothing shows that the server is waiting for the first git. This is time enough for a second to begin beside it.
    with contextlib.suppress(AssertionError):
        wait_for(lambda: log.read_text().count("began") == 2, "a second checkout", 3)
    gate.touch()
    project.until(session)
    assert project.said(session) == ["big\nlast\n"]
    assert log.read_text().split() == ["began", *["began"] * (killed == "git too"), "ended"]
