from playwright.sync_api import expect

from tests.support.client import Socket
from tests.support.server import PASSWORD
from tests.support.task_page import TaskPage

SUBMIT_TWICE = """form => {
    const sent = [];
    addEventListener("submit", event => sent.push(!event.defaultPrevented));
    form.requestSubmit();
    form.requestSubmit();
    return sent;
}"""


def test_twice_is_once_and_cancelled_is_gone(tabs, desktop, project):
    session = project.session()
    Socket(project.server).queue("auto_run.set", session, enabled=False)
    project.add(session, "one", "two", "three")
    task = TaskPage(desktop, session)

    # The queue grows upwards, so the row above slides under the pointer between the clicks.
    task.rows.nth(1).get_by_role("button", name="Remove").click()
    task.shows("one", "three")
    task.settled()
    desktop.mouse.down(click_count=2)
    desktop.mouse.up(click_count=2)
    task.send("four")
    task.shows("one", "three", "four")

    dialog = desktop.get_by_role("dialog")
    for close, kept in [(lambda: desktop.keyboard.press("Escape"), "A long prompt"), (task.button("Cancel").click, "")]:
        task.button("New task").click()
        dialog.get_by_label("First prompt").fill("A long prompt")
        dialog.get_by_label("Title").fill("Never mind")
        close()
        expect(desktop.locator("#new-task-title")).to_have_value("")
        expect(desktop.locator("#new-task-prompt")).to_have_value(kept)

    desktop.goto("/settings/tokens")
    desktop.get_by_label("What is it for?").fill("Nightly")
    assert desktop.locator("form.card").evaluate(SUBMIT_TWICE) == [True, False]
    expect(desktop.locator("#secret")).to_be_visible()
    desktop.reload()
    expect(desktop.get_by_text("sent already")).to_be_visible()
    expect(desktop.get_by_text("Nightly")).to_have_count(1)

    first = tabs.open(project.server, user=None)
    second = first.context.new_page()
    for tab in (first, second):
        tab.goto("/")
    for tab, name in [(first, "member"), (second, "stranger")]:
        tab.get_by_label("Username").fill(name)
        tab.get_by_label("Password").fill(PASSWORD)
        tab.get_by_role("button", name="Sign in").dblclick()
        expect(tab.get_by_role("button", name=f"Account: {name}")).to_be_visible()
        # Its live page would be refused for a moment, when the next sign-in ends this one.
        tab.close()


def test_back_to_a_saved_form_does_not_make_its_changes_again(desktop, project):
    server, route = project.server, f"/api/workspaces/{project.workspace['id']}"
    desktop.goto(f"/settings/workspaces/{project.workspace['id']}")
    desktop.get_by_label("stranger").check()
    desktop.get_by_role("button", name="Save").click()
    expect(desktop.get_by_text("Saved.")).to_be_visible()
    server.ok("PATCH", route, members=["admin", "member"], name="Theirs")

    desktop.evaluate("history.back()")
    name = desktop.get_by_label("Name", exact=True)
    expect(name).to_have_value("Theirs")
    name.fill("Mine")
    desktop.get_by_role("button", name="Save").click()
    expect(desktop.get_by_text("Saved.")).to_be_visible()
    saved = server.ok("GET", route)
    assert (saved["name"], sorted(saved["members"])) == ("Mine", ["admin", "member"])
