"""The palette, the board's filter and a task's folder, with the real indexer behind them."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import assert_sound, assert_touch_targets
from tests.support.repositories import Checkout
from tests.support.waiting import wait_for

FILL = """
from kandev_queue.queues import locked_queue
from kandev_sessions.models import Message, Session
with locked_queue(Session.objects.get().identity) as queue:
    queue.record(*(Message(kind="answer", text=f"Later words {n}") for n in range(200)))
"""


@pytest.fixture
def session(project, server):
    Checkout.create(project.folder, {"app.py": "one\n"})
    project.task("Tidy the docs")
    session = project.session(task=project.task("Encode numbers"))
    project.add(session, "Call <b>int_to_bytes</b> [sh mkdir src; touch src/codec.py]")
    project.until(session)
    server.command("shell", "-v0", "-c", FILL)
    # A write of the server's own wakes its indexer.
    project.add(session, "Done")
    wait_for(lambda: server.ok("GET", "/api/search?q=echo+done")["total"], "the index")
    wait_for(lambda: server.ok("GET", "/api/search?q=src/codec")["results"][0]["kind"] == "path", "the path")
    return session


def test_finding_a_task_an_old_message_a_path_and_a_command(desktop, phone, project, session):
    page, task = desktop, f"/tasks/{session['task_id']}"
    box, options = page.get_by_role("combobox", name="Search"), page.get_by_role("dialog").get_by_role("option")

    def find(words):
        page.wait_for_load_state()
        page.keyboard.press("Control+k")
        box.fill(words)

    page.goto(f"/workspaces/{project.workspace['id']}")
    page.keyboard.press("/")
    page.keyboard.type("TIDY")
    expect(page.locator(".task-card .title")).to_have_text(["Tidy the docs"])
    page.reload()
    expect(page.locator(".task-card .title")).to_have_text(["Tidy the docs"])

    find("int_to_by")
    expect(options).to_contain_text(["Echo: Call <b>int_to_bytes</b>", "Call", "Show all results"])
    assert_sound(page)
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    found = page.locator(".message.found")
    expect(found).to_contain_text("int_to_bytes")
    expect(found).to_be_in_viewport()
    expect(found).to_have_class(re.compile("prompt"))
    later = page.get_by_role("button", name="Load later messages")
    later.click()
    expect(page.get_by_text("Later words 100", exact=True)).to_be_attached()
    later.press("Enter")
    expect(later).to_have_count(0)
    expect(page.get_by_text("Later words")).to_have_text([f"Later words {n}" for n in range(200)])

    find("codec.py")
    expect(options.first).to_contain_text("src/codec.py")
    page.keyboard.press("Enter")
    expect(page.locator(".changed-file[open]")).to_contain_text("codec.py")

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    find("copy path")
    expect(options).to_have_text(["Copy path"])
    page.keyboard.press("Enter")
    expect(page.locator("#toasts")).to_contain_text("Copied")
    path = page.evaluate("navigator.clipboard.readText()")
    assert (Path(path) / "src/codec.py").exists()
    page.get_by_role("button", name="Task actions").click()
    expect(page.get_by_role("link", name="Open in Zed")).to_have_attribute("href", f"zed://file{path}")
    page.get_by_role("link", name="Open over SSH").click()
    page.get_by_label("SSH host").fill("me@box")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(f"a[href='zed://ssh/me@box{path}']")).to_be_attached()

    find("tidy")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Tidy the docs")

    phone.goto(f"/workspaces/{project.workspace['id']}")
    phone.get_by_role("button", name="Search").tap()
    phone.get_by_role("combobox", name="Search").fill("later words 17")
    hit = phone.get_by_role("option").first
    expect(hit).to_contain_text("Later words 17")
    assert_sound(phone)
    assert_touch_targets(phone)
    hit.tap()
    expect(phone).to_have_url(re.compile(task))
    expect(phone.locator(".message.found")).to_be_in_viewport()
