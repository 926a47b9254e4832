import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import assert_sound, assert_sound_on_both, assert_touch_targets, shown_as
from tests.support.slow_connection import SlowConnection
from tests.support.task_page import TaskPage
from tests.support.waiting import wait_for

pytestmark = pytest.mark.usefixtures("slow_connection")

LONG = "Find every caller that retries without a key, and " + "unbroken" * 20
NO_PUSHES = """WebSocket = class extends WebSocket {
    constructor(url) {
        super(url).addEventListener("message", event => {
            if (JSON.parse(event.data).type === "notification") event.stopImmediatePropagation();
        });
    }
}"""

KEEP_SOCKET = "WebSocket = class extends WebSocket { constructor(url) { window.lastSocket = super(url); } }"


def drag(task, number, onto):
    """With the mouse or, on a phone, with a finger, to the top edge of another row."""
    task.settled()
    grip, target = task.button(f"Reorder #{number}").bounding_box(), task.rows.nth(onto - 1).bounding_box()
    x, start, end = grip["x"] + 10, grip["y"] + 10, target["y"] + 2
    if task.page.viewport_size["width"] > 720:
        task.page.mouse.move(x, start)
        task.page.mouse.down()
        task.page.mouse.move(x, end, steps=3)
        return task.page.mouse.up()
    screen = task.page.context.new_cdp_session(task.page)
    for kind, heights in (("Start", [start]), ("Move", [(start + end) / 2]), ("Move", [end]), ("End", [])):
        points = [{"x": x, "y": y} for y in heights]
        screen.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    return None


def test_waiting_prompts_are_edited_reordered_merged_removed_and_restored(phone, project):
    page = phone
    session = project.session()
    task = TaskPage(page, session)
    expect(task.auto_run).to_have_accessible_description("Queued prompts start by themselves, one after another.")
    task.press(task.queue.get_by_text("Auto-run", exact=True))
    expect(task.auto_run).not_to_be_checked()
    expect(task.auto_run).to_have_accessible_description("The running turn finishes, and queued prompts wait.")

    task.send("a", "b", "c")
    expect(task.queue).to_contain_text("3 of 10")
    task.choose(2, "Edit")
    page.get_by_role("textbox", name="Queued prompt").fill("B")
    task.press(task.button("Save"))
    task.shows("a", "B", "c")
    task.choose(1, "Move down")
    task.shows("B", "a", "c")
    drag(task, 3, onto=2)
    task.shows("B", "c", "a")
    with shown_as(page, "desktop"):
        drag(task, 2, onto=1)
        task.shows("c", "B", "a")
    task.settled()
    task.button("Reorder #3").press("ArrowUp")
    task.shows("c", "a", "B")
    expect(task.button("Reorder #2")).to_be_focused()
    expect(page.locator("#spoken")).to_have_text("Moved to #2")

    task.choose(2, "Remove")
    task.shows("c", "B")
    task.press(task.button("Undo"))
    task.shows("c", "a", "B")
    task.choose(3, "Merge with the one above")
    task.shows("c", "a B")
    task.press(task.button("Clear all"))
    expect(task.toasts).to_contain_text("2 prompts removed")
    assert project.waiting(session) == []
    page.keyboard.press("Control+z")
    task.shows("c", "a B")

    task.press(task.button("Show queued prompts"))
    expect(task.rows.first).to_be_hidden()
    task.press(task.button("Resume"))
    expect(task.messages.locator(".answer")).to_have_text(["Echo: c", "Echo: a B"])
    assert project.prompts() == ["c", "a\n\nB"]


def test_send_now_stop_and_a_failure_each_leave_the_rest_in_order(phone, project):
    page = phone
    project.server.ok("PATCH", f"/api/agents/{project.agent}", on_limit="pause")
    session = project.busy_session("a", "b [hold later]", LONG)
    task = TaskPage(page, session)
    expect(task.rows).to_have_count(3)

    def check_rows():
        assert_sound(page)
        assert task.rows.last.locator(".text").bounding_box()["width"] > 0.7 * task.rows.last.bounding_box()["width"]

    check_rows()
    expect(task.button("Keep the queue open")).to_be_hidden()
    assert_touch_targets(page)
    with shown_as(page, "desktop"):
        check_rows()
        expect(task.button("Keep the queue open")).to_be_visible()
        assert page.locator("label", has=task.auto_run).bounding_box()["height"] < 30

    task.choose(2, "Send now")
    expect(task.messages).to_contain_text("Echo: b")
    task.shows("a", LONG)
    task.press(task.button("Stop"))
    expect(task.queue).to_contain_text("The last turn was stopped.")
    expect(task.auto_run).not_to_be_checked()
    expect(page).to_have_title("Paused · Task · Kandev")
    assert_sound_on_both(page)

    task.press(task.button("Send all now"))
    expect(task.messages).to_contain_text("Echo: a")
    project.add(session, "[hold last][fail]", "after")
    project.touch("last")
    expect(task.queue).to_contain_text("the model refused")
    task.press(task.button("Skip it"))
    expect(task.messages).to_contain_text("Echo: after")

    project.touch("later")
    task.press(task.messages.locator(".prompt", has_text="hold later").get_by_role("button", name="Send again"))
    wait_for(lambda: len(project.prompts()) == 6, "the stopped prompt to run again")
    assert project.prompts()[1:] == ["b [hold later]", f"a\n\n{LONG}", "[hold last][fail]", "after", "b [hold later]"]


def test_two_tabs_stay_in_step(desktop, phone, project):
    session = project.busy_session("a")
    here, there = TaskPage(desktop, session), TaskPage(phone, session)
    there.send("b")
    here.shows("a", "b")
    expect(desktop.get_by_role("link", name=re.compile("^Task .*2 queued"))).to_be_visible()
    here.press(here.auto_merge)
    expect(there.auto_merge).to_be_checked()

    # What is folded into an entry during an edit is shown, and kept if the person says so.
    here.choose(2, "Edit")
    here.editor.fill("B")
    there.send("c")
    expect(there.toasts).to_contain_text("Added to #2")
    here.button("Add the new part to mine").click()
    here.editor.press("Enter")
    there.shows("a", "B c")

    # Nothing sends the old text past an open edit. If it starts all the same, Enter queues nothing.
    here.choose(1, "Edit")
    here.attach("notes.txt", within=".editor")
    here.editor.press("Enter")
    expect(here.editor).to_be_hidden()
    here.choose(1, "Edit")
    here.editor.fill("a, but")
    here.editor.press("Escape")
    here.button("Send all now").click()
    expect(here.toasts).to_contain_text("Save or cancel your edit first.")
    project.touch()
    for tab in (here, there):
        expect(tab.messages.locator(".answer")).to_have_text(["Echo: [hold gate]", "Echo: a", "Echo: B c"])
    expect(here.queue.get_by_role("alert")).to_contain_text("has started", use_inner_text=True)
    here.type(" better\n")
    expect(here.editor).to_have_value("a, but better")
    here.button("Move my text to the composer").click()
    expect(here.box).to_have_value("a, but better")
    expect(here.rows).to_have_count(0)
    assert len(project.prompts()) == 3
    here.box.press("Enter")
    wait_for(lambda: len(project.prompts()) == 4, "the rescued prompt")
    assert [file["name"] for file in project.log("prompt")[-1]["files"]] == ["notes.txt"]


def test_an_edit_is_never_spliced_with_another_even_one_that_the_page_has_not_heard_of(desktop, project):
    session = project.busy_session("Delete the old logs")
    project.server.ok("PATCH", "/api/settings/queue", auto_merge_enabled=True)
    desktop.add_init_script(NO_PUSHES)
    task = TaskPage(desktop, session)
    task.choose(1, "Edit")
    task.editor.fill("Delete the temp files")
    project.add(session, "and the backups")
    task.editor.press("Enter")
    expect(task.queue.locator(".theirs")).to_have_text("Delete the old logs and the backups")
    assert_sound(desktop)
    task.editor.press("Enter")
    assert project.waiting(session) == ["Delete the old logs\n\nand the backups"]

    with SlowConnection(desktop).slow_requests("attachments"):
        task.attach("list.txt", within=".editor")
        task.button("Save mine instead").click()
        task.type(" too late")
    expect(task.editor).to_be_hidden()
    [entry] = project.status(session)["entries"]
    assert (entry["content"], [file["name"] for file in entry["attachments"]]) == (
        "Delete the temp files",
        ["list.txt"],
    )

    task.choose(1, "Edit")
    task.editor.fill("unsaved")
    desktop.reload()
    expect(task.box).to_have_value("unsaved")


def test_stop_acts_on_the_turn_that_was_shown_and_the_next_words_run_at_once(desktop, project):
    session = project.busy_session("[hold second]", "held")
    project.server.ok("PATCH", "/api/settings/queue", auto_merge_enabled=True)
    task, line = TaskPage(desktop, session), SlowConnection(desktop)
    with line.slow_socket():
        task.button("Stop").click()
        project.touch()
        wait_for(lambda: len(project.prompts()) == 2, "the next turn")
    expect(task.toasts).to_contain_text("That turn had already ended.")
    # The refusal may come before the status that shows the next turn.
    task.shows("held")

    with line.slow_socket():
        task.button("Stop").click()
        task.box.click()
        task.type("No! undo that\n")
    expect(task.messages).to_contain_text("Echo: No! undo that")
    task.shows("held")
    task.choose(1, "Remove")
    expect(task.auto_run).to_be_checked()
    task.button("Undo").click()
    task.shows("held")
    expect(task.queue).to_contain_text("The last turn was stopped.")


def test_requests_keep_the_order_of_the_actions_and_undo_outlasts_a_lost_connection(tabs, desktop, project):
    tabs.expect_error("net::ERR_FAILED")
    session = project.busy_session("keep", "wrong", "worse")
    project.server.ok("PATCH", "/api/settings/queue", auto_merge_enabled=True)
    desktop.add_init_script(KEEP_SOCKET)
    task = TaskPage(desktop, session)
    with SlowConnection(desktop).slow_socket():
        for row in (1, 2):
            task.rows.nth(row).get_by_role("button", name="Remove").click()
        task.box.click()
        task.type("RIGHT idea\n")
    task.shows("keep RIGHT idea")
    expect(task.button("Undo")).to_have_count(2)
    # A toast stays for as long as it has the focus.
    task.button("Undo").last.focus()

    desktop.route("**/signed-in", lambda route: route.abort())
    desktop.evaluate("lastSocket.close()")
    expect(desktop.get_by_text("Reconnecting")).to_be_visible()
    task.button("Undo").last.click()
    expect(task.toasts).to_contain_text("once the server can be reached")
    desktop.unroute("**/signed-in")
    task.shows("keep RIGHT idea", "worse")


def test_send_all_takes_the_prompt_that_is_starting_too(desktop, project):
    project.touch("hold-start")
    task = TaskPage(desktop, project.session())
    task.send("1", "2", "3")
    task.shows("2", "3")
    with SlowConnection(desktop).slow_socket():
        task.box.fill("4")
        task.box.press("Enter")
        task.button("Send all now").click()
    expect(desktop.locator("#starting > li")).to_have_count(4)
    project.untouch("hold-start")
    expect(task.messages.locator(".answer")).to_have_text(["Echo: 1 2 3 4"])


def test_the_admins_switch_reaches_a_session_that_inherits_and_not_one_with_its_own(phone, project):
    page = phone
    inheriting, overridden = project.busy_session("a"), project.busy_session("a")
    task = TaskPage(page, overridden)
    for checked in (True, False):
        task.press(task.auto_merge)
        expect(task.auto_merge).to_be_checked(checked=checked)
        task.settled()

    page.goto("/admin/kandev_queue/queuesettings/1/change/")
    expect(page.get_by_label("Auto-merge")).to_have_accessible_description(
        "Adds a new prompt to the last waiting one from the same sender. "
        "Each session follows this default until its own switch is changed."
    )
    page.get_by_label("Auto-merge").check()
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_text("was changed successfully")).to_be_visible()

    for session, merges, rows in ((inheriting, True, ["a b"]), (overridden, False, ["a", "b"])):
        task = TaskPage(page, session)
        expect(task.auto_merge).to_be_checked(checked=merges)
        task.send("b")
        task.shows(*rows)


def test_one_operation_disables_both_switches_send_now_and_reordering(desktop, project):
    task = TaskPage(desktop, project.busy_session("a", "b"))
    guarded = [task.auto_run, task.auto_merge, task.button("Send now").first, task.button("Reorder #1")]
    project.server.process.suspend()
    try:
        task.auto_merge.press("Space")
        for control in guarded:
            expect(control).to_be_disabled()
        expect(task.auto_merge).not_to_be_checked()
        task.auto_run.click(force=True)
    finally:
        project.server.process.resume()
    for control in guarded:
        expect(control).to_be_enabled()
    expect(task.auto_merge).to_be_checked()
    expect(task.auto_run).to_be_checked()

    task.button("Keep the queue open").click()
    desktop.reload()
    task.settled()
    expect(task.queue).to_contain_text("2 of 10")
    expect(task.rows.first).to_be_hidden()


def test_a_long_prompt_can_be_read_and_edited_on_a_short_screen(phone, project):
    long = "\n".join(f"Line {number} of a prompt that goes on and on" for number in range(30))
    task = TaskPage(phone, project.busy_session("first", long, "last"))
    expect(task.button("Show all")).to_have_count(1)
    task.button("Show all").tap()
    expect(task.rows.nth(1).locator(".text")).to_have_text(long)
    assert task.rows.nth(1).locator(".text").evaluate("text => text.scrollHeight <= text.clientHeight + 1")
    task.button("Show less").click()

    for width, height in [(844, 390), (390, 420)]:
        phone.set_viewport_size({"width": width, "height": height})
        phone.reload()
        task.settled()
        assert task.queue.bounding_box()["height"] > 0.45 * height
        expect(task.button("Send")).to_be_in_viewport(ratio=1)
        task.choose(2, "Edit")
        for control in (task.editor, task.button("Save")):
            expect(control).to_be_in_viewport(ratio=0.99)
        task.button("Cancel").click()
