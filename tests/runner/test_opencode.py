import json

import pytest

from tests.support.client import Socket
from tests.support.machine import is_alive
from tests.support.opencode import add_opencode
from tests.support.waiting import wait_for


@pytest.mark.one_database
def test_the_real_opencode_works_through_a_queue_a_stop_and_a_restart(project):
    server, target = project.server, project.folder / "hello.txt"
    session = project.session(add_opencode(project))
    write = f"CALL write {json.dumps({'filePath': str(target), 'content': 'hello'})}"
    project.add(session, "My word is quince", write, "ENDLESS", "RECALL")

    project.until(session, "needs_permission")
    assert not target.exists()
    project.answer(session)
    wait_for(lambda: any("more more" in answer for answer in project.said(session)), "the endless answer")
    assert target.read_text() == "hello"

    family = server.process.children(recursive=True)
    assert family
    Socket(server).ask("agent.cancel", **session)
    assert project.until(session)["paused_reason"] == "stopped"
    assert [process for process in family if is_alive(process.pid)] == []

    server.stop()
    server.start()
    Socket(server).queue("drain", session)
    project.until(session)

    prompts = project.messages(session, "prompt")
    assert [prompt["status"] for prompt in prompts] == ["completed", "completed", "stopped", "completed"]
    answers = project.said(session)
    assert answers.count("You said: My word is quince") == 1
    assert answers[-1].startswith("Earlier: ['My word is quince'")
    assert [tool["status"] for tool in project.messages(session, "tool")] == ["completed"]
    assert project.said(session, "notice") == []

    options = server.ok("GET", f"/api/sessions/{session['session_id']}/options")
    assert (options["plan_mode"], [model["id"] for model in options["models"]]) == (True, ["mock/m", "mock/other"])
