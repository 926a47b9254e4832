import json

from tests.support.machine import missing, program
from tests.support.real_agents import AGENTS
from tests.support.repositories import Checkout
from tests.support.scripted_model import ScriptedModel
from tests.support.waiting import wait_for


def call(tool, **arguments):
    return f"CALL {tool} {json.dumps(arguments)}"


def test_the_real_opencode_does_a_whole_task_inside(project, tmp_path):
    server, opencode = project.server, AGENTS["opencode"]
    if not opencode.is_installed:
        missing("npm, then run: python -m tests.support.real_agents opencode")
    program("rg", "ripgrep")
    repository = Checkout.create(project.folder, {"test.sh": "grep -q hello greeting.txt && echo passed\n"})
    model = server.cleanup.enter_context(ScriptedModel())
    command = [str(opencode.folder / "node_modules/.bin/opencode"), "acp"]
    env = opencode.environment(model.url, tmp_path / "unused")
    profile = project.add_agent("OpenCode", command=command, env=env, approve_all=True)
    session = project.session(profile)
    task = f"/api/tasks/{session['task_id']}"

    def turn(*calls):
        project.add(session, "\n".join(calls))
        status = wait_for(lambda: (now := project.status(session))["state"] == "idle" and now, "the turn", 300)
        assert not status["paused_reason"], status["paused_detail"]
        return project.said(session)[-1]

    script = f"sh test.sh; cat {server.home}/audio.key; git add . && git commit -qm Greet"
    said = turn(
        call("write", filePath="greeting.txt", content="hello"), call("bash", command=script, description="Test")
    )
    assert "passed" in said
    assert "audio.key: No such file" in said
    assert session["task_id"] in turn(
        call("bash", command="git rm -q test.sh; git commit -qm Bad", description="Bad"), call("get_task")
    )
    _first, bad = server.ok("GET", f"{task}/checkpoints")["checkpoints"]
    server.ok("POST", f"{task}/checkpoints/{bad['id']}/restore")

    # OpenCode would sit out this limit in silence.
    server.ok("PATCH", f"/api/agents/{profile}", on_limit="hand_over", fallback_agent_id=project.agent)
    project.add(session, "LIMITED")
    wait_for(project.prompts, "the hand-over", 120)
    next_one = server.ok("GET", f"/api/sessions/{server.ok('GET', task)['current_session_id']}")
    session = session | {"session_id": next_one["id"], "session_incarnation_id": next_one["queue_incarnation_id"]}
    turn("Go on")
    assert "greeting.txt" in project.prompts()[0]

    repository.git("init", "--bare", str(tmp_path / "origin"))
    repository.git("remote", "add", "origin", str(tmp_path / "origin"))
    pushed = server.ok("POST", f"{task}/push")
    assert Checkout(tmp_path / "origin").git("show", f"{pushed['branch']}:greeting.txt") == "hello"
    server.ok("POST", f"{task}/merge")
    assert (repository.read("greeting.txt"), repository.git("log", "-1", "--format=%s")) == ("hello", "Greet")
    assert (repository.folder / "test.sh").exists()


def test_a_running_agent_follows_the_switch_and_a_wrong_key_pauses_its_queue(project):
    server, workspace = project.server, f"/api/workspaces/{project.workspace['id']}"
    session = project.session("shell")
    for sandbox in (False, True, False):
        server.ok("PATCH", workspace, sandbox=sandbox)
        project.add(session, f"test -e {server.home}/audio.key && echo open || echo confined")
        project.until(session)
    assert "".join(project.said(session)).split() == ["open", "confined", "open"]

    agent = project.add_agent("Keyed", env={"API_KEY": "swordfish"})
    server.stop()
    assert not any(b"swordfish" in file.read_bytes() for file in server.home.glob("kandev.sqlite3*"))
    server.env["KANDEV_AUDIO_KEY"] = "another key" * 4
    server.start()
    project.add(session := project.session(agent), "kept")
    assert "KANDEV_AUDIO_KEY" in project.until(session)["paused_detail"]
    assert (project.waiting(session), server.ok("GET", f"/api/agents/{agent}")["env_names"]) == (["kept"], [])
    server.ok("PATCH", f"/api/agents/{agent}", env={"API_KEY": "entered again"})
    assert server.ok("POST", f"/api/agents/{agent}/test")["ok"]
