"""A reviewer's process, outside a sandbox."""

from tests.support.repositories import Checkout
from tests.support.tools import call_tool
from tests.support.waiting import wait_for


def test_a_kill_during_a_review_keeps_a_persons_edit_and_none_of_the_reviewers(project, server):
    Checkout.create(project.folder, {"app.py": "one\n", "notes.txt": "notes\n"})
    server.ok("PATCH", f"/api/workspaces/{project.workspace['id']}", sandbox=False)
    author = project.session()
    route = f"/api/tasks/{author['task_id']}"
    # The reviewer is shown this prompt, and so runs it too.
    project.add(author, "[sh echo two >> app.py; touch junk]")
    project.until(author)
    server.ok("POST", f"{route}/changes/discard", path="junk")
    checkout = Checkout(server.ok("GET", f"{route}/changes")["folder"])
    server.ok(
        "POST", f"{route}/reviews", agent_id=project.agent, prompt=f"[sh touch {project.script}/wrote] [hold gate]"
    )
    wait_for((project.script / "wrote").exists, "the reviewer to write")
    checkout.write({"notes.txt": "mine\n"})

    server.crash()
    server.start()
    wait_for(lambda: len(project.prompts()) == 3, "the review to go on", 120)
    told = project.prompts()[-1]
    assert ("1 +mine" in told, "The user discarded" in told) == (True, False)
    assert call_tool(project, told, "add_review_comment", path="app.py", line=2, text="Why two?")["code"] == "two"
    call_tool(project, told, "submit_review", verdict="request_changes")
    project.touch()
    wait_for(lambda: server.ok("GET", f"{route}/reviews")["reviews"][0]["standing"] == "changes_requested", "a verdict")

    assert [each["text"] for each in server.ok("GET", f"{route}/review")["comments"]] == ["Why two?"]
    assert [each["path"] for each in server.ok("GET", f"{route}/changes")["files"]] == ["app.py", "notes.txt"]
    assert (checkout.read("app.py"), checkout.read("notes.txt")) == ("one\ntwo\n", "mine\n")
    wait_for(lambda: not any(server.home.glob("worktrees/.reviews/*")), "its copy to go")
    # What was meant for the author has waited for it.
    server.ok("POST", f"{route}/review")
    wait_for(lambda: "The user discarded" in project.prompts()[-1], "the author to get the comments")
