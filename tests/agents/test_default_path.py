"""What a new user gets: each agent from its preset, in the sandbox, with what they have set up in their home."""

import pytest

from kandev_runner.profiles import PRESETS
from tests.support.client import Socket
from tests.support.real_agents import call
from tests.support.repositories import Checkout
from tests.support.waiting import wait_for


def test_a_task_is_implemented_tested_and_merged(case, tmp_path):
    server, project = case.server, case.project
    repository = Checkout.create(tmp_path / "shop", {"README": "A shop\n"})
    workspace = server.ok("POST", "/api/workspaces", name="Shop", path=str(repository.folder))
    tests = f"grep hello greeting.txt\ntest ! -e {server.home}/audio.key"
    route = f"/api/workspaces/{workspace['id']}/apply-template"
    steps = server.ok("POST", route, agent_id=case.profile, test_command=tests)["steps"]
    steps = {step["name"]: step["id"] for step in steps}
    work = case.agent.run.replace("COMMAND", "echo hello > greeting.txt")
    task = server.ok("POST", "/api/tasks", workspace_id=workspace["id"], title="Greet", description=work)["id"]
    server.ok("POST", f"/api/tasks/{task}/move", step_id=steps["Implement"])
    session = project.current_session(task)
    wait_for(lambda: project.status(session)["state"] == "needs_permission", "the agent to ask", 300)
    project.answer(session)
    wait_for(lambda: server.ok("GET", f"/api/tasks/{task}")["step_id"] == steps["Review"], "the tests to pass", 300)
    server.ok("POST", f"/api/tasks/{task}/merge")
    assert repository.read("greeting.txt") == "hello\n"
    # What the agent asks for by itself is allowed, or refused in silence.
    assert [notice for notice in project.said(session, "notice") if "refused a connection" in notice] == []
    # The agent is installed once, outside.
    homes = server.home.glob("worktrees/.sandboxes/*/home")
    assert 0 < max(sum(path.lstat().st_size for path in home.rglob("*")) for home in homes) < 50 * 2**20


def test_the_users_skills_rules_and_mcp_servers_come_along(case):
    report = case.agent.get_task.replace("kandev", "orchard").replace("get_task", "orchard_report")
    assert "Ripe" in case.run(report)[-1]
    told = case.model.requests[-1].body
    assert ("Always mention sloes" in told, "Makes damson jam" in told) == (True, True)


@pytest.mark.only("codex", "opencode", "qwen")
def test_a_profile_that_names_no_mode_asks_before_it_writes(case):
    bare = case.project.add_agent("Bare", command=PRESETS[case.agent.preset].command)
    session, target = case.project.session(bare), case.project.folder / "unasked.txt"
    case.project.add(session, case.agent.write.replace("FILE", str(target)))
    wait_for(lambda: case.project.status(session)["state"] in ("idle", "needs_permission"), "the turn", 300)
    assert (case.project.status(session)["state"], target.exists()) == ("needs_permission", False)
    Socket(case.server).ask("agent.cancel", **session)


@pytest.mark.only("codex")
def test_codex_reads_without_asking_and_cannot_write_so(case):
    (case.project.folder / "a").write_text("Quinces\n")
    case.add(call("exec_command", cmd="cat a; echo more > a; echo new > b; rm a"))
    assert (case.settle()["state"], case.messages("permission")) == ("idle", [])
    assert "Quinces" in case.said()[-1]
    assert ((case.project.folder / "a").read_text(), (case.project.folder / "b").exists()) == ("Quinces\n", False)
