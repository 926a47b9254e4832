"""A real server process is killed at each point of a turn."""

import pytest

from tests.support.client import Socket
from tests.support.waiting import wait_for


@pytest.mark.parametrize("end", ["crash", "stop"])
def test_ended_before_sent_the_prompt_runs_once(project, end):
    project.touch("hold-start")
    session = project.session()
    project.add(session, "A", "B")
    [first] = wait_for(lambda: project.log("session/new"), "the agent to start")
    getattr(project.server, end)()

    project.server.start()
    wait_for(lambda: len(project.log("session/new")) == 2, "the agent to start again")
    assert first["pid"] not in project.processes()
    project.untouch("hold-start")
    project.until(session)
    assert project.prompts() == project.said(session, "prompt") == ["A", "B"]
    assert project.said(session, "notice") == []


@pytest.mark.parametrize(("end", "sandbox"), [("crash", True), ("crash", False), ("stop", True)])
def test_ended_after_sent_the_prompt_is_interrupted_and_the_backlog_held(project, end, sandbox):
    project.server.ok("PATCH", f"/api/agents/{project.agent}", on_limit="pause")
    project.server.ok("PATCH", f"/api/workspaces/{project.workspace['id']}", sandbox=sandbox)
    session, first = project.session(), "[spawn] [hold gate]"
    project.add(session, first, "B")
    wait_for(lambda: project.log("child"), "the tool to start")
    getattr(project.server, end)()
    # A sandbox dies with its server.
    wait_for(lambda: bool(project.processes()) is not sandbox, "only unconfined processes to be left")

    project.server.start()
    assert project.until(session)["paused_reason"] == "interrupted"
    [prompt] = project.messages(session, "prompt")
    assert (prompt["status"], project.waiting(session), project.prompts()) == ("interrupted", ["B"], [first])
    assert project.processes() == []

    project.touch()
    Socket(project.server).queue("resend", session, message_id=prompt["id"])
    project.until(session)
    assert project.prompts() == [first, first, "B"]
    assert len({line["session"] for line in project.log("prompt")}) == 1


def test_a_conversation_is_loaded_or_resumed_and_its_loss_is_said(project):
    project.server.ok("PATCH", f"/api/agents/{project.agent}", on_limit="pause")
    session = project.session()
    for prompt, trait in [("A", "resumes"), ("B", "forgetful"), ("C", None), ("D", None)]:
        project.add(session, f"{prompt} [exit]" if prompt != "D" else prompt)
        project.until(session)
        if prompt == "B":
            project.untouch("resumes")
        elif prompt == "C":
            project.untouch("forgetful")
        if trait:
            project.touch(trait)

    starts = [line["event"].removeprefix("session/") for line in project.log() if "cwd" in line]
    assert starts == ["new", "resume", "load", "new", "load"]
    assert [answer[:7] for answer in project.said(session)] == [f"Echo: {prompt}" for prompt in "ABCD"]
    lost = [message for message in project.messages(session, "notice") if "context was lost" in message["text"]]
    assert [message["turn_generation"] for message in lost] == [3]
