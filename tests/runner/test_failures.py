"""Each failure gives a message that names the fix, and loses no prompt."""

import sys

import pytest

from tests.support.client import Socket


def assert_held(project, session, *advice):
    """Queue two prompts on an agent that cannot start."""
    project.add(session, "A", "B")
    status = project.until(session)
    assert (status["paused_reason"], project.waiting(session)) == ("agent_unavailable", ["A", "B"])
    assert project.said(session, "notice") == [status["paused_detail"]]
    for words in advice:
        assert words in status["paused_detail"]
    return status["paused_detail"]


def assert_recovers(project, session):
    Socket(project.server).queue("drain", session)
    project.until(session)
    assert project.said(session) == ["Echo: A", "Echo: B"]


def python(code):
    return [sys.executable, "-c", code]


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        (["no-such-agent"], ["no-such-agent", "Install it"]),
        (python("import os, sys; sys.exit('bad key ' + os.environ['KEY'])"), ["code 1", "Settings", "bad key •••"]),
        (python("print('Usage: agent --acp', flush=True); input(); input()"), ["ACP mode", "Usage: agent --acp"]),
    ],
    ids=["missing", "exits", "prints garbage"],
)
def test_a_command_that_is_no_agent(project, command, advice):
    agent = project.add_agent("Broken", command=command, env={"KEY": "a-secret-key"})
    session = project.session(agent)
    assert "a-secret-key" not in assert_held(project, session, *advice)
    project.server.ok("PATCH", f"/api/agents/{agent}", command=project.command)
    assert_recovers(project, session)


def test_a_missing_key_also_shows_in_the_test_button(project):
    session, route = project.session(), f"/api/agents/{project.agent}/test"
    project.touch("needs-key")
    detail = assert_held(project, session, "API key", "Authentication required")
    assert project.server.ok("POST", route)["error"] == detail
    project.untouch("needs-key")
    assert project.server.ok("POST", route) == {
        "ok": True,
        "error": None,
        "models": ["fast", "deep"],
        "modes": ["default", "plan"],
        "sandbox": {"ok": True, "error": None, "missing": []},
    }
    assert project.processes() == []
    assert_recovers(project, session)


def test_a_missing_folder(project):
    session = project.session()
    project.folder.rmdir()
    assert_held(project, session, str(project.folder), "Create it")
    project.folder.mkdir()
    assert_recovers(project, session)


def test_an_unforeseen_error_holds_the_queue_and_is_not_retried(project):
    session, profile = project.session(), f"AgentProfile.objects.filter(pk='{project.agent}')"
    project.server.command("shell", "-c", f"{profile}.update(env={{'NOT_TEXT': 1}})")
    assert_held(project, session, "log has the cause")
    assert project.server.log.read_text().count("A session failed") == 1


def test_a_turn_that_goes_wrong_holds_the_backlog(project):
    for mark, advice in [
        ("[fail]", "the model refused"),
        ("[fail -32000]", "API key"),
        ("[exit]", "out of memory"),
        ("[stop refusal]", "Reword it"),
        ("[stop max_tokens]", "Ask it to continue"),
    ]:
        session = project.session()
        # By default an agent that exits is tried again, and the queue pauses only after that.
        project.server.ok("PATCH", f"/api/agents/{project.agent}", on_limit="pause" if mark == "[exit]" else "wait")
        project.add(session, f"[hold {session['session_id']}] {mark}", "next")
        project.touch(session["session_id"])
        status = project.until(session)
        assert (status["paused_reason"], project.waiting(session)) == ("turn_failed", ["next"])
        assert advice in status["paused_detail"]
        Socket(project.server).queue("drain", session)
        project.until(session)
        assert [prompt["status"] for prompt in project.messages(session, "prompt")] == ["failed", "completed"]
        first, second = (line["pid"] for line in project.log("prompt")[-2:])
        assert (first != second) is (mark in ("[exit]", "[fail -32000]"))
