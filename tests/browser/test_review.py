import base64
import re
import shutil

from playwright.sync_api import expect

from tests.support.browser import assert_sound, assert_sound_on_both
from tests.support.forges import FakeForge
from tests.support.repositories import Checkout
from tests.support.waiting import wait_for


def test_review_comment_resolve_and_merge(project, phone, tabs):
    page = phone
    repository = Checkout.create(project.folder, {"app.py": "def one():\n    return 1\n"})
    project.server.ok("POST", f"/api/workspaces/{project.workspace['id']}/steps", name="Blocked")
    session = project.session()
    task = session["task_id"]
    page.goto(f"/tasks/{task}")
    page.get_by_role("button", name="Changes", exact=True).tap()
    panel, dialog = page.locator("#review"), page.get_by_role("dialog")
    expect(panel).to_contain_text("What the agent writes shows here")

    project.add(session, "[hold gate]")
    wait_for(project.prompts, "the agent to start")
    checkout = Checkout(project.log("session/new")[0]["cwd"])
    checkout.write({"app.py": "def one():\n    return '<img src=x>'\n", "logo.bin": b"\0", "é à.txt": "row\n" * 500})
    project.touch()
    expect(panel).to_contain_text("3 files")
    expect(panel.locator(".line.added .k")).to_have_text("return")
    expect(panel).to_contain_text("Binary")
    assert_sound_on_both(page)
    panel.locator("summary", has_text="é à.txt").click()
    expect(panel.locator(".line.added")).to_have_count(501)
    panel.locator("summary", has_text="é à.txt").click()

    panel.get_by_role("button", name="Comment on line 1", exact=True).click()
    page.keyboard.type("Never mind")
    dialog.get_by_role("button", name="Cancel").click()
    panel.get_by_role("button", name="Comment on line 1", exact=True).focus()
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(dialog.get_by_role("heading")).to_have_text("app.py:2")
    page.keyboard.type("Return a number")
    for key in ("Escape", "Enter"):
        page.keyboard.press(key)
        expect(dialog).to_be_visible(visible=key == "Enter")
    expect(dialog.get_by_role("textbox")).to_have_value("Return a number")
    dialog.get_by_role("button", name="Queue comment").click()
    wait_for(lambda: len(project.prompts()) == 2, "the comment to reach the agent")
    quoted = "```\n    return '<img src=x>'\n```"
    assert project.prompts()[1] == f"Review comment on line 2 of app.py:\n\n{quoted}\n\nReturn a number"
    project.until(session)

    repository.commit("Theirs", {"app.py": "def one():\n    return 1.0\n"})
    tabs.expect_error("status of 409")
    panel.get_by_role("button", name="Merge into main").click()
    dialog.get_by_label("Merge although").check()
    dialog.get_by_role("button", name="Merge").click()
    expect(dialog.get_by_role("alert")).to_contain_text("conflicts with main in app.py")
    dialog.get_by_role("button", name="Ask the agent").click()
    wait_for(lambda: "conflicts with main" in project.prompts()[-1], "the request to reach the agent")
    project.until(session)

    page.goto(f"/tasks/{task}/changes")
    expect(panel).to_contain_text("3 files")
    project.add(session, "[sh echo later > later.txt]")
    expect(panel).to_contain_text("4 files")
    project.until(session)
    panel.get_by_role("button", name="Merge into main").click()
    checkout.write({"app.py": repository.read("app.py")})
    dialog.get_by_label("Merge although").check()
    dialog.get_by_role("button", name="Merge").click()
    expect(page.locator("#toasts")).to_contain_text("changed since you looked")
    expect(panel).to_contain_text("return 1.0")
    panel.get_by_role("button", name="Merge into main").click()
    dialog.get_by_label("Merge although").check()
    dialog.get_by_role("button", name="Merge").click()
    expect(panel).to_contain_text("No changes")
    expect(page.locator("#step-picker")).to_contain_text("Done")
    assert repository.read("é à.txt") == "row\n" * 500


def test_a_removed_worktree_comes_back_and_a_delete_names_its_work(project, desktop):
    Checkout.create(project.folder, {"a.txt": "a"})
    session = project.session()
    project.add(session, "[sh touch kept.txt; git add .; git commit -m Kept]")
    project.until(session)
    checkout = Checkout(project.log("session/new")[0]["cwd"])
    shutil.rmtree(checkout.folder)
    desktop.goto(f"/tasks/{session['task_id']}")
    desktop.get_by_role("button", name="Make it again now").click()
    expect(desktop.locator("#review")).to_contain_text("kept.txt")
    desktop.get_by_role("button", name="Step: Backlog").click()
    desktop.get_by_role("button", name="Review", exact=True).click()
    expect(desktop.get_by_role("button", name="Step: Review")).to_be_visible()

    desktop.get_by_role("button", name="Task actions").click()
    desktop.get_by_role("link", name="Delete").click()
    expect(desktop.get_by_role("main")).to_contain_text("1 unmerged commit")
    checkout.write({"late.txt": ""})
    desktop.get_by_role("button", name="Delete").click()
    expect(desktop.get_by_role("main")).to_contain_text("1 uncommitted file late.txt")
    assert_sound(desktop)
    desktop.get_by_role("button", name="Delete").click()
    expect(desktop.get_by_text("Deleted “Task”.")).to_be_visible()
    wait_for(lambda: not checkout.folder.exists(), "the sweep")


PIXEL = base64.b64decode("R0lGODlhAQABAIAAAP///wAAACwAAAAAAQABAAACAkQBADs=")


def test_undo_a_turn_review_in_one_go_and_see_the_test_result(project, desktop):
    page = desktop
    lines = "".join(f"line_{number} = {number}\n" for number in range(1, 60))
    Checkout.create(project.folder, {"app.py": lines})
    route = f"/api/workspaces/{project.workspace['id']}"
    template = {"agent_id": project.agent, "test_command": "! grep -q broken app.py"}
    steps = {
        step["name"]: step["id"] for step in project.server.ok("POST", f"{route}/apply-template", **template)["steps"]
    }
    session = project.session()
    task = session["task_id"]
    project.add(session, "[sh sed -i 's/= 30/= 31/' app.py]", "[sh sed -i 1,20d app.py; echo x > junk]")
    project.until(session)
    checkout = Checkout(project.log("session/new")[0]["cwd"])

    page.goto(f"/tasks/{task}")
    bad = page.locator(".checkpoint", has_text="2 files +1 −20")
    bad.get_by_role("button", name="Undo from here").click()
    expect(page.locator("#messages")).to_contain_text("were put back")
    assert checkout.read("app.py") == lines.replace("= 30", "= 31")
    assert_sound_on_both(page)
    bad.first.get_by_role("link").click()
    panel, dialog = page.locator("#review"), page.get_by_role("dialog")
    expect(panel.locator(".line.removed")).to_have_count(20)

    checkout.write({"dot.gif": PIXEL, "extra.txt": "extra"})
    project.server.ok("POST", f"/api/tasks/{task}/move", step_id=steps["Test"])
    page.get_by_role("link", name="All changes").click()
    expect(panel).to_contain_text("Tests passed")
    expect(panel.locator("mark")).to_have_text(["30", "31"])
    panel.get_by_role("img", name="dot.gif").scroll_into_view_if_needed()
    expect(panel.get_by_role("img", name="dot.gif")).to_have_js_property("naturalWidth", 1)
    # On a slow machine, the discard would be tested before its Undo is pressed.
    project.server.ok("PATCH", f"{route}/steps/{steps['Test']}", retests=False)
    panel.locator("[data-path='extra.txt']").get_by_role("button", name="Discard").click()
    # A toast stays for as long as it has the focus.
    (undo := page.locator("#toasts").get_by_role("button", name="Undo")).focus()
    expect(panel).to_contain_text("Changed since the test")
    undo.click()
    expect(panel).to_contain_text("Tests passed")
    project.server.ok("PATCH", f"{route}/steps/{steps['Test']}", retests=True)
    panel.locator("[data-path='dot.gif']").get_by_label("Viewed").click()

    panel.get_by_role("button", name="More context").click()
    for line, text in [(10, "Why?"), (30, "[sh echo broken >> app.py]")]:
        panel.get_by_role("button", name=f"Comment on line {line}", exact=True).click()
        page.keyboard.type(text)
        dialog.get_by_role("button", name="Add to review").click()
        expect(panel.locator(".line-note", has_text=text)).to_be_visible()
    page.reload()
    expect(panel).to_contain_text("2 unsent comments")
    expect(panel.locator("[data-path='dot.gif'] .badge.viewed")).to_be_visible()
    page.get_by_label("Side by side").check()
    old, new = (panel.locator(f".line.{kind}").first.bounding_box() for kind in ("removed", "added"))
    assert (old["y"], old["x"] < new["x"]) == (new["y"], True)
    assert_sound_on_both(page)

    panel.get_by_role("button", name="Send review").click()
    expect(panel).to_contain_text("Tests failed")
    review = project.prompts()[2]
    assert (review.count("Review comment"), "The user undid the work on the prompt" in review) == (2, True)
    # Until then the task goes round between Test and Implement, and its verdict comes and goes.
    wait_for(lambda: project.server.ok("GET", f"/api/tasks/{task}")["status"]["state"] == "needs_you", "the loop's end")
    expect(page.locator("#step-picker")).to_contain_text("Implement")
    panel.get_by_role("button", name="Merge into main").click()
    dialog.get_by_role("button", name="Merge").click()
    expect(dialog.get_by_label("Merge although")).to_be_focused()
    page.goto(f"/workspaces/{project.workspace['id']}")
    expect(page.locator(".task-card")).to_contain_text("Tests failed")


def test_from_a_pasted_issue_to_a_pull_request_and_its_comment(project, phone):
    repository = Checkout.create(project.folder, {"app.py": "one\n"})
    repository.git("clone", "--bare", ".", "../remote")
    repository.git("remote", "add", "origin", str(project.folder.parent / "remote"))
    board, dialog, panel = (
        f"/workspaces/{project.workspace['id']}",
        phone.get_by_role("dialog"),
        phone.locator("#review"),
    )
    with FakeForge("github") as forge:
        forge.add_issue("colleague", "Crash", "It crashes")
        phone.goto(f"{board}/forge")
        phone.get_by_label("web address").fill(forge.url)
        phone.get_by_label("Token").fill(forge.TOKEN)
        phone.get_by_role("button", name="Save").click()
        phone.wait_for_url(f"**{board}/steps")
        assert_sound(phone)

        phone.goto(board)
        phone.get_by_role("button", name="New task").click()
        dialog.get_by_label("Title").fill(f"{forge.url}/issues/1")
        for key in ("Control+a", "Control+x", "Control+v"):
            phone.keyboard.press(key)
        told = dialog.get_by_role("group", name="What the agent is told")
        expect(told).to_contain_text("It crashes")
        dialog.get_by_label("Issue", exact=True).select_option(label="None")
        expect(told).to_be_hidden()
        dialog.get_by_label("Issue", exact=True).select_option(label="#1 Crash")
        expect(told).to_contain_text("It crashes")
        assert_sound(phone)
        forge.edit(1, "colleague", text="It crashes on Linux")
        dialog.get_by_role("button", name="Add to board").click()
        expect(told).to_contain_text("It crashes on Linux")
        dialog.get_by_role("button", name="Add to board").click()
        task = phone.locator(".task-card").get_attribute("data-task")
        session = project.session(task=task)
        project.add(session, "[sh echo two > app.py]")
        project.until(session)

        phone.goto(f"/tasks/{task}/changes")
        panel.get_by_role("button", name="Open a pull request").click()
        expect(dialog.get_by_label("Description")).to_have_value(re.compile("Tests:.. not run"))
        dialog.get_by_role("button", name="Push and open").click()
        expect(panel).to_contain_text("#2 open")
        forge.review(2, "colleague", "REQUEST_CHANGES", "Add a test", [("app.py", 1, "Why two?")])
        forge.comment(2, "stranger", "A typo")
        panel.get_by_role("button", name="Check now").click()
        expect(panel).to_contain_text("Changes requested")
        assert_sound(phone)
        panel.get_by_role("listitem").filter(has_text="Why two?").get_by_role("checkbox").uncheck()
        forge.set_status(forge.pulls[2].head, "ci", "failure", "Red")
        panel.get_by_role("button", name="Check now").click()
        expect(panel).to_contain_text("Checks failed")
        panel.get_by_role("button", name="Send the ticked ones").click()
        expect(panel.get_by_text("Sent to the agent")).to_have_count(2)
        prompt = wait_for(lambda: project.prompts()[1:], "the prompt to reach the agent")[0]
        assert [text in prompt for text in ("Add a test", "Red", "Why two?", "A typo")] == [True, True, False, False]
