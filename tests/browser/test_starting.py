"""From the New task form, through a plan, to the composer's lists."""

from playwright.sync_api import expect

from tests.support.browser import assert_sound, assert_touch_targets
from tests.support.slow_connection import SlowConnection
from tests.support.task_page import TaskPage

COMPOSING = "(box, key) => box.dispatchEvent(new KeyboardEvent('keydown', {key, isComposing: true, bubbles: true}))"


def test_a_refused_form_keeps_everything_and_its_plan_waits_for_approval(tabs, phone, project):
    project.server.ok("POST", f"/api/agents/{project.agent}/test")
    phone.goto("/board")
    phone.get_by_role("button", name="New task").tap()
    dialog = phone.get_by_role("dialog")
    start = dialog.get_by_role("button", name="Start")
    dialog.get_by_label("Model").select_option("Deep")
    dialog.get_by_label("Plan first").check()
    dialog.locator("[type=file]").set_input_files({"name": "notes.txt", "mimeType": "text/plain", "buffer": b"x"})
    with SlowConnection(phone).slow_requests("new-task"):
        start.tap()
        phone.keyboard.press("Escape")
        expect(phone.locator("#new-task-model")).to_have_value("")
    expect(dialog.get_by_role("alert")).to_have_text("Title: Give a prompt or a title.")
    assert_sound(phone)
    assert_touch_targets(phone, "#new-task")

    # The server makes the task, and its answer is lost.
    tabs.expect_error("ERR_FAILED")
    phone.route("**/new-task", lambda route: (route.fetch(), route.abort()), times=1)
    dialog.get_by_label("First prompt").fill("Fix it")
    start.tap()
    expect(dialog.get_by_role("alert")).to_have_text("The server cannot be reached.")
    start.tap()
    phone.wait_for_url("**/tasks/*")
    task = TaskPage(phone)
    expect(task.button("Approve")).to_be_visible()
    expect(phone.locator("#composer").get_by_label("Model")).to_have_value("deep")
    assert_sound(phone)

    task.press(task.button("Request changes"))
    expect(task.box).to_be_focused()
    phone.locator("#composer").get_by_label("Reasoning effort").select_option("High")
    task.send("[propose]")
    expect(task.messages.get_by_role("group", name="Plan")).to_contain_text("Steps")
    task.press(task.messages.get_by_role("button", name="Request changes"))
    other = tabs.open(project.server)
    expect(phone.locator("#plan-review")).to_be_visible()
    other.goto(phone.url)
    expect(other.get_by_role("switch", name="Plan")).to_be_checked()
    task.press(phone.locator("#plan-review").get_by_role("button", name="Approve"))
    expect(other.get_by_role("switch", name="Plan")).not_to_be_checked()
    expect(task.messages).to_contain_text("Echo: The plan is approved.")
    expect(phone.get_by_role("switch", name="Plan")).not_to_be_checked()
    expect(task.button("Approve")).to_be_hidden()
    sent = [(len(each["files"]), each["model"], each["thought_level"], each["mode"]) for each in project.log("prompt")]
    assert sent == [(1, "deep", "medium", "plan"), (0, "deep", "high", "plan"), (0, "deep", "high", "default")]
    assert project.server.ok("GET", "/api/tasks")["total"] == 1


def test_cancel_during_an_upload_starts_nothing(desktop, project):
    held = []
    desktop.route("**/api/attachments", lambda route: held.append(route))
    desktop.goto("/board")
    desktop.get_by_role("button", name="New task").click()
    dialog = desktop.get_by_role("dialog")
    start = desktop.locator("#new-task [value=now]")
    dialog.get_by_label("First prompt").fill("Never mind")
    with desktop.expect_request("**/api/attachments"):
        dialog.locator("[type=file]").set_input_files({"name": "notes.txt", "mimeType": "text/plain", "buffer": b"x"})
    start.click()
    expect(desktop.locator("#new-task form")).to_have_attribute("aria-busy", "true")
    dialog.get_by_role("button", name="Cancel").click()
    held[0].continue_()
    expect(desktop.locator("#new-task form")).not_to_have_attribute("aria-busy", "true")
    assert project.server.ok("GET", "/api/tasks")["total"] == 0


def test_the_box_completes_and_recalls_by_keyboard_while_a_turn_shows_its_progress(desktop, project):
    for name in ("login.py", "long name.txt"):
        (project.folder / name).touch()
    session = project.session()
    project.add(session, "first\nin two lines", "[work][hold gate]")
    task, press, options = TaskPage(desktop, session), desktop.keyboard.press, desktop.locator("#completions li")
    expect(desktop.locator("#activity")).to_contain_text("1% of context")
    expect(desktop.get_by_role("timer")).not_to_have_text("0:00")
    expect(desktop.locator("#model option:checked")).to_have_text("Fast (default)")

    task.type("Check the <i>tests</i>")
    task.button("Save a prompt").click()
    task.type("recheck\n")
    expect(task.toasts).to_contain_text("Saved as /recheck")
    task.box.fill("")
    task.type("/")
    expect(options).to_contain_text(["Shorten the <b>conversation</b>", "branch name", "Check the <i>tests</i>"])
    assert_sound(desktop)
    task.box.evaluate(COMPOSING, "Enter")
    task.type("re")
    expect(options).to_have_count(2)
    press("ArrowDown")
    task.type("\n in @lo")
    expect(options).to_have_count(2)
    with SlowConnection(desktop).slow_requests("search"):
        task.type("ng")
        press("Tab")
    expect(task.box).to_have_value('Check the <i>tests</i> in @"long name.txt" ')
    task.type("@lo")
    expect(options).to_have_count(2)
    press("Escape")
    task.type("g")
    expect(options).to_have_count(0)

    task.box.fill("a draft")
    task.box.evaluate(COMPOSING, "ArrowUp")
    for key, text in [("Up", "[work][hold gate]"), ("Up", "first\nin two lines"), ("Down", "[work][hold gate]")]:
        press(f"Arrow{key}")
        expect(task.box).to_have_value(text)
    desktop.reload()
    task.settled()
    task.type(" again\n")
    task.shows("[work][hold gate] again")
    expect(task.box).to_have_value("a draft")

    desktop.evaluate("document.dispatchEvent(new CustomEvent('quote', {detail: {text: 'login.py:1'}}))")
    expect(task.box).to_have_value("a draft\n\nlogin.py:1\n\n")
    task.box.fill("")
    project.server.ok("POST", "/api/saved-prompts", name="elsewhere", text="From another tab")
    with SlowConnection(desktop).slow_requests("saved-prompts"):
        task.type("/")
        expect(options.last).to_contain_text("/recheck")
        expect(options.filter(has_text="/elsewhere")).to_have_count(0)
    expect(options.filter(has_text="/elsewhere")).to_have_count(1)
    task.type("compact")
    expect(options).to_have_count(1)
    press("Enter")
    task.shows("[work][hold gate] again", "/compact")

    # Sent without being taken from the list, and before the list has come.
    project.server.ok("POST", "/api/saved-prompts", name="late", text="Saved words")
    with SlowConnection(desktop).slow_requests("saved-prompts"):
        task.type("/late")
        task.button("Send").click()
    task.send("/recheck too")
    task.shows("[work][hold gate] again", "/compact", "Saved words", "Check the <i>tests</i> too")
