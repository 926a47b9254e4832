"""A task's whole life with the real OpenCode and a real Gitea. `make agents` runs it, and CI has its parts."""

import json
import os
import re

from playwright.sync_api import expect

from tests.support.forges import Gitea
from tests.support.presets import add_real_agent
from tests.support.repositories import Checkout
from tests.support.scripted_model import Handler
from tests.support.task_page import TaskPage
from tests.support.waiting import wait_for

__test__ = "TEST_AGENTS" in os.environ


def bash(command):
    return f"CALL bash {json.dumps({'command': command, 'description': 'Work'})}"


def test_from_a_bad_turn_to_a_merged_pull_request(phone, project, server, monkeypatch):
    repository, app = Checkout.create(project.folder, {"app.py": "one\n"}), "/repos/team/app"
    gitea = server.cleanup.enter_context(Gitea(server.folder / "gitea"))
    token, route = gitea.add_user("team"), f"/api/workspaces/{project.workspace['id']}"
    gitea.call(token, "POST", "/user/repos", name="app", default_branch="main")
    repository.git("remote", "add", "origin", f"{gitea.url}/team/app.git")
    repository.git("config", "credential.helper", f"!echo username=team; echo password={token} #")
    repository.git("push", "--set-upstream", "origin", "main")
    phone.goto(f"/workspaces/{project.workspace['id']}/forge")
    phone.locator("select[name=kind]").select_option("gitea")
    phone.get_by_label("web address").fill(f"{gitea.url}/team/app")
    phone.get_by_label("Token").fill(token)
    phone.get_by_role("button", name="Save").click()
    phone.wait_for_url("**/steps")

    agent, _model = add_real_agent(project, "opencode")
    server.ok("PATCH", f"/api/agents/{agent}", approve_all=True)
    resolve = json.dumps(bash("git commit -am Mine; git merge main; echo both > app.py; git commit -am Both"))[1:-1]
    answer = Handler.answer

    def answer_as_a_model_would(handler, wire, body):
        # The agent is told which prompt was undone, and the script would take that quotation for an order.
        if "touch broken" in body:
            body = body.replace(json.dumps(bash("rm app.py; touch junk"))[1:-1], "the bad one")
        return answer(handler, wire, body.replace("resolve the conflicts and commit.", resolve))

    monkeypatch.setattr(Handler, "answer", answer_as_a_model_would)
    steps = server.ok("POST", f"{route}/apply-template", agent_id=agent, test_command="test ! -e broken")
    steps = {step["name"]: step["id"] for step in steps["steps"]}
    server.ok("PATCH", f"{route}/steps/{steps['Test']}", on_failure_id=None)

    session = project.session(agent)
    task = TaskPage(phone, session)
    task.send(bash("echo good > app.py"), bash("rm app.py; touch junk"))
    bad = phone.locator(".checkpoint", has_text="2 files")
    bad.get_by_role("button", name="Undo from here").click(timeout=180_000)
    expect(task.messages).to_contain_text("were put back")
    checkout = Checkout(server.ok("GET", f"/api/tasks/{session['task_id']}/changes")["folder"])
    assert (checkout.read("app.py"), (checkout.folder / "junk").exists()) == ("good\n", False)

    phone.goto(f"/tasks/{session['task_id']}/changes")
    panel = phone.locator("#review")
    server.ok("POST", f"/api/tasks/{session['task_id']}/move", step_id=steps["Test"])
    expect(panel).to_contain_text("Tests passed")
    for command, verdict in [("touch broken", "Tests failed"), ("rm broken; touch fixed", "Tests passed")]:
        server.ok("POST", f"/api/sessions/{session['session_id']}/make-current", **session)
        project.add(session, bash(command))
        expect(panel).to_contain_text(verdict)

    repository.commit("Theirs", {"app.py": "theirs\n"})
    repository.git("push")
    panel.get_by_role("button", name=re.compile("Update from")).click()
    wait_for(lambda: checkout.read("app.py") == "both\n", "the agent to resolve the conflict")
    expect(panel).to_contain_text("both")
    expect(panel).to_contain_text("Tests passed")

    panel.get_by_role("button", name="Open a pull request").click()
    phone.get_by_role("dialog").get_by_role("button", name="Push and open").click()
    wait_for(lambda: gitea.call(token, "POST", f"{app}/pulls/1/merge", Do="merge").ok, "Gitea to merge it")
    panel.get_by_role("button", name="Check now").click()
    wait_for(lambda: repository.read("app.py") == "both\n", "the base to get the work")
    expect(panel).to_contain_text("Merged")
