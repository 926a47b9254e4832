import json

import pytest
from playwright.sync_api import expect

from tests.support.browser import assert_sound, shown_as
from tests.support.client import Socket
from tests.support.slow_connection import SlowConnection
from tests.support.task_page import TaskPage
from tests.support.waiting import wait_for

pytestmark = pytest.mark.usefixtures("slow_connection")

SERVER_AWAY = r"WebSocket connection|net::ERR_(CONNECTION|EMPTY|SOCKET)"
GIVE_FILE = """(target, [type, name]) => {
    const data = new DataTransfer();
    data.items.add(new File(["text"], name));
    const options = {bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data};
    target.dispatchEvent(type === "paste" ? new ClipboardEvent(type, options) : new DragEvent(type, options));
}"""
# Everything that the server says from here on is lost on the way.
GO_DEAF = """() => {
    const send = WebSocket.prototype.send;
    WebSocket.prototype.send = function (frame) {
        WebSocket.prototype.send = send;
        this.onmessage = null;
        send.call(this, frame);
    };
}"""
SPOIL_NEXT_ADD = """() => {
    const parse = JSON.parse;
    JSON.parse = text => {
        const frame = parse(text);
        if (frame.action !== "message.queue.add") return frame;
        JSON.parse = parse;
        return {...frame, type: "error", payload: {code: "INTERNAL_ERROR", message: "The commit was not confirmed."}};
    };
}"""


def test_a_restart_in_the_middle_of_a_send_keeps_the_draft_and_queues_it_once(tabs, phone, project):
    page = phone
    tabs.expect_error(SERVER_AWAY)
    server, session = project.server, project.session()
    Socket(server).queue("auto_run.set", session, enabled=False)
    task = TaskPage(page, session)

    # The server has stored it, and dies before the page hears so.
    task.box.fill("stored")
    page.evaluate(GO_DEAF)
    task.press(task.button("Send"))
    wait_for(lambda: project.waiting(session), "the prompt to be stored")
    server.crash()
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    expect(task.outbox).to_contain_text("stored")
    expect(task.outbox.get_by_role("button")).to_have_count(0)
    server.start()
    expect(task.outbox).to_have_count(0)
    task.shows("stored")

    # The server never reads it, and the page is closed before the server is back.
    task.settled()
    server.process.suspend()
    task.box.fill("unread")
    task.press(task.button("Send"))
    server.crash()
    expect(page.get_by_text("This is sent as soon as")).to_be_visible()
    page.goto("about:blank")
    server.start()
    task = TaskPage(page, session)
    task.shows("stored", "unread")
    expect(task.outbox).to_have_count(0)

    task.press(task.button("Resume"))
    expect(task.messages.locator(".answer")).to_have_text(["Echo: stored", "Echo: unread"])
    assert project.prompts() == ["stored", "unread"]


def test_a_prompt_that_was_stored_despite_an_error_is_not_doubled_by_sending_it_again(desktop, project):
    session = project.busy_session()
    task = TaskPage(desktop, session)
    desktop.evaluate(SPOIL_NEXT_ADD)
    task.box.fill("once")
    task.box.press("Enter")
    expect(task.outbox).to_contain_text("The commit was not confirmed.")
    task.outbox.get_by_role("button", name="Try again").click()
    task.send("twice")
    assert project.waiting(session) == ["once", "twice"]


def test_a_prompt_for_a_deleted_session_never_reaches_its_successor(tabs, desktop, project):
    tabs.expect_error("status of 404")
    old = project.session(id="reused")
    frames = []
    desktop.on("websocket", lambda socket: socket.on("framesent", lambda frame: frames.append(json.loads(frame))))
    task = TaskPage(desktop, old)
    task.box.fill("for the old one")
    project.server.ok("DELETE", f"/api/sessions/reused?session_incarnation_id={old['session_incarnation_id']}")
    new = project.session(task=old["task_id"], id="reused")

    expect(desktop.get_by_role("alert")).to_contain_text("This was deleted")
    task.box.press("Enter")
    expect(task.outbox).to_contain_text("This session no longer exists.")
    desktop.reload()
    task.settled()
    expect(task.outbox.get_by_role("button")).to_have_text(["Edit", "Discard"])
    task.outbox.get_by_role("button", name="Edit").click()
    expect(task.box).to_have_value("for the old one")
    assert [frame["action"] for frame in frames].count("message.queue.add") == 1
    assert (project.status(new)["count"], project.messages(new)) == (0, [])


def test_the_agents_choices_come_with_the_page_so_that_no_button_moves_later(phone, project):
    project.add(session := project.session(), "A")
    project.until(session)
    phone.route("**/options", lambda route: route.fulfill(json={"models": [], "commands": []}))
    TaskPage(phone, session)
    expect(phone.get_by_role("combobox", name="Model")).to_contain_text("Deep")


def test_enter_files_and_options_make_the_prompt(phone, project):
    page = phone
    task = TaskPage(page, project.session())
    task.box.fill("one")
    task.type("\ntwo")
    with shown_as(page, "desktop"):
        task.box.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
        task.box.press("Shift+Enter")
    task.type("more")
    task.box.evaluate(GIVE_FILE, ["paste", "pasted.txt"])
    expect(task.button("Remove pasted.txt")).to_be_visible()
    task.messages.evaluate(GIVE_FILE, ["drop", "dropped.txt"])
    expect(task.button("Remove dropped.txt")).to_be_visible()
    with page.expect_file_chooser() as chooser:
        task.press(task.button("Attach files"))
    chooser.value.set_files([{"name": name, "mimeType": "text/plain", "buffer": b"text"} for name in ("kept", "not")])
    task.press(task.button("Remove not"))
    expect(page.locator(".chip[data-state=arrived]")).to_have_count(3)

    page.reload()
    task.settled()
    expect(task.box).to_have_value("one\ntwo\nmore")
    with shown_as(page, "desktop"):
        task.box.press("Enter")
    expect(task.messages.locator(".prompt").get_by_role("link")).to_have_text(["pasted.txt", "dropped.txt", "kept"])

    page.locator("#composer").get_by_label("Model").select_option("Deep")
    page.get_by_role("switch", name="Plan").check()
    task.send("three")
    expect(task.messages).to_contain_text("Echo: three")
    sent = [(each["text"], len(each["files"]), each["model"], each["mode"]) for each in project.log("prompt")]
    assert sent == [("one\ntwo\nmore", 3, "fast", "default"), ("three", 0, "deep", "plan")]


def test_a_prompt_is_what_the_box_held_at_the_keypress(tabs, desktop, project):
    session = project.busy_session()
    task, line = TaskPage(desktop, session), SlowConnection(desktop)
    with line.slow_requests("attachments"):
        task.type("see this")
        task.attach("slow.txt")
        task.type("\nthen delete\nthe")
        expect(task.outbox.locator(".text")).to_have_text(["see this slow.txt", "then delete"])
        expect(task.outbox.last).to_be_visible()
        assert_sound(desktop)
    task.shows("see this", "then delete")
    with line.slow_socket():
        task.type(" logs\n\nthe")
    task.shows("see this", "then delete", "the logs")
    expect(task.box).to_have_value("the")
    assert [len(entry["attachments"]) for entry in project.status(session)["entries"]] == [1, 0, 0]

    # A refusal holds back what was meant to follow it, and adds nothing to what is being typed.
    tabs.expect_error("ERR_FAILED")
    desktop.route("**/api/attachments", lambda route: route.abort())
    task.attach("lost.txt")
    task.type(" file\nuse it\nmore")
    expect(task.outbox).to_contain_text(["Not sent The server cannot be reached.", "sent after the one above"])
    expect(task.box).to_have_value("more")
    desktop.unroute("**/api/attachments")
    task.outbox.get_by_role("button", name="Try again").click()
    task.shows("see this", "then delete", "the logs", "the file", "use it")
    expect(task.rows.nth(3)).to_contain_text("lost.txt")

    # A reload ends an upload. The prompt is kept, and does not go without its file.
    with line.slow_requests("attachments"):
        task.attach("cut.txt")
        task.box.press("Enter")
        desktop.reload()
    task.settled()
    expect(task.outbox).to_contain_text("has not finished")
    task.outbox.get_by_role("button", name="Edit").click()
    expect(task.box).to_have_value("more")
    assert project.status(session)["count"] == 5


def test_each_tab_keeps_its_own_draft_and_a_sent_one_never_comes_back(desktop, project):
    session = project.busy_session()
    first = TaskPage(desktop, session)
    first.box.fill("alpha")
    second = TaskPage(desktop.context.new_page(), session)
    expect(second.box).to_have_value("alpha")
    second.box.fill("beta")
    wait_for(lambda: desktop.evaluate("localStorage.length") == 2, "the first tab to move its draft")
    for tab, text in [(first, "alpha"), (second, "beta")]:
        tab.page.reload()
        expect(tab.box).to_have_value(text)

    second.settled()
    third = TaskPage(desktop.context.new_page(), session)
    shown = third.box.input_value()
    writer, other = (first, second) if shown == "alpha" else (second, first)
    third.box.press("Enter")
    third.shows(shown)
    expect(writer.box).to_have_value("")
    writer.page.reload()
    writer.settled()
    expect(writer.box).to_have_value("")

    # What a closed tab leaves is offered in the next.
    other.page.close()
    expect(TaskPage(writer.page, session).box).to_have_value("beta" if shown == "alpha" else "alpha")
