import pytest

from tests.support.unattended_run import run_unattended_chain


@pytest.mark.early
def test_a_night_passes_in_one_process(project, server):
    run_unattended_chain(project, lambda: (server.crash(), server.start()))


def test_a_turn_past_the_workspaces_time_is_ended_and_the_rest_is_kept(project, server):
    server.ok("PATCH", f"/api/workspaces/{project.workspace['id']}", max_turn_minutes=0.01)
    # B must be waiting before the turn's time begins.
    project.touch("hold-start")
    project.add(session := project.session(), "[hold gate]", "B")
    project.untouch("hold-start")
    status = project.until(session)
    assert (status["paused_reason"], project.waiting(session)) == ("turn_too_long", ["B"])
    assert status["unfinished_message_id"]


def test_a_turns_time_runs_on_after_the_agent_has_withdrawn_a_request(project, server):
    server.ok("PATCH", f"/api/workspaces/{project.workspace['id']}", max_turn_minutes=0.03)
    project.add(session := project.session(), "[ask enough] [hold gate]")
    project.until(session, "needs_permission")
    project.touch("enough")
    project.until(session)
    assert project.said(session, "notice") == ["The last turn ran longer than the workspace allows."]
