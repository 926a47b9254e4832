import json

import pytest

from kandev.cli.client import named
from tests.support.repositories import Checkout
from tests.support.waiting import wait_for


@pytest.fixture
def server(server):
    server.env |= {"KANDEV_URL": server.url, "KANDEV_TOKEN": server.tokens["member"]}
    return server


def test_a_token_that_only_sends_makes_lists_and_prompts_a_task(project, server):
    server.ok("POST", "/api/workspaces", name="Elsewhere", path=str(project.folder), members=["member"])
    assert "More than one workspace" in server.run("new", "Lost").stderr
    server.env["KANDEV_TOKEN"] = server.command("token", "member", "--scope", "send", "--workspace", "Work")

    card = server.command("new", "Later\x1b[2J\nmaybe")
    words = ["--workspace", "work", "--agent", "scripted", "--prompt", "-", "--model", "deep", "--plan"]
    task = server.command("new", "Fix it", *words, input="\ufeffé")
    [sent] = wait_for(lambda: project.log("prompt"), "the first prompt")
    assert (sent["text"], sent["model"], sent["mode"]) == ("é", "deep", "plan")

    started, later = json.loads(server.command("tasks", "--json"))
    assert (started["id"], started["workspace"], later["id"], later["current_session_id"]) == (task, "Work", card, None)
    first, second = server.command("tasks").splitlines()
    assert (first.split()[0], second.split()[3:]) == (task, ["idle", "0", "queued", "Later", "[2J", "maybe"])
    assert server.command("tasks", "--archived", "--json") == "[]"

    address = f"{started['url']}/changes?session={started['current_session_id']}#top"
    project.session(task=task)
    server.command("send", address, "for the first session")
    assert project.waiting({"session_id": started["current_session_id"]}) == ["for the first session"]
    assert "a deleted session" in server.run("send", f"{started['url']}?session=gone", "for nobody else").stderr
    elsewhere = server.run("send", f"http://127.0.0.1:1/tasks/{task}", "go", "--wait")
    assert (elsewhere.stdout, "set KANDEV_URL" in elsewhere.stderr) == ("Echo: go", True)


def test_a_mistake_names_its_fix_and_makes_no_task(project, server):
    for words, advice in [
        (["new", "A", "--workspace", "Play"], "from: Work ("),
        (["new", "A", "--agent", "Nobody"], "Scripted ("),
        (["new", "A", "--prompt", "-"], "is empty"),
        (["new", "A", "--prompt", "B", "--base", "nowhere"], "no branch named"),
        (["new", "--from", f"{server.url}/team/app/issues/1"], "has no forge"),
        (["send", f"{server.url}/workspaces/1", "A"], "not a task's address"),
    ]:
        done = server.run(*words)
        assert (done.returncode, advice in done.stderr) == (1, True), done.stderr
    assert server.ok("GET", "/api/tasks")["total"] == 0


def test_a_name_is_never_guessed():
    rows = [{"id": "1", "name": "Work"}, {"id": "2", "name": "work"}]
    assert [named("workspace", name, rows)["id"] for name in ("Work", "work", "2")] == ["1", "2", "2"]
    with pytest.raises(SystemExit, match=r"More than one .* Work \(1\), work \(2\)"):
        named("workspace", "WORK", rows)


def test_try_makes_an_attempt_for_each_agent(project, server):
    Checkout.create(project.folder, {"app.py": "one\n"})
    other = project.add_agent("Slow, but sure")
    server.env["KANDEV_TOKEN"] = server.command("token", "member", "--scope", "send", "--workspace", "Work")
    ids = server.command(
        "new", "A", "--step", "review", "--try", "scripted,deep,high", "--try", "Slow, but sure"
    ).split()
    listed = server.ok("GET", f"/api/tasks/{ids[1]}/attempts")["attempts"]
    assert [(each["id"], each["agent_id"], each["model"], each["effort"]) for each in listed] == [
        (ids[0], project.agent, "deep", "high"),
        (ids[1], other, "", ""),
    ]
    assert {each["step_id"] for each in listed} == {project.workspace["steps"][2]["id"]}
