"""OpenCode reviews Codex's work, and then does so for a person. Run it with `pytest`."""

from playwright.sync_api import expect

from tests.browser.conftest import *  # noqa: F403
from tests.support.browser import assert_sound
from tests.support.repositories import Checkout
from tests.support.reviewing import COMMENT, comment_is_fixed_tested_and_approved


def test_opencode_reviews_for_a_step_and_then_for_a_person(server, desktop, phone, monkeypatch):
    task = comment_is_fixed_tested_and_approved(
        server, desktop, phone, monkeypatch, author="codex", reviewer="opencode"
    )
    Checkout(server.ok("GET", f"/api/tasks/{task}/changes")["folder"]).write({"price.py": "price = 2\n"})
    workspace = f"/api/workspaces/{server.ok('GET', f'/api/tasks/{task}')['workspace_id']}"
    [test] = [step for step in server.ok("GET", f"{workspace}/steps")["steps"] if step["is_test"]]
    server.ok("PATCH", f"{workspace}/steps/{test['id']}", retests=False)
    phone.goto(f"/tasks/{task}#changes")
    expect(phone.locator("#standing")).to_contain_text("Changed since the review")
    phone.locator("#review-with").tap()
    phone.get_by_label("What to look for").fill("The unit")
    assert_sound(phone)
    phone.get_by_role("button", name="Start the review").tap()
    expect(phone.locator(".drafts")).to_contain_text(COMMENT, timeout=300_000)
    assert_sound(phone)
    desktop.locator("#opinion").get_by_role("link").click()
    expect(desktop.locator("#reviewer")).to_be_visible()
    expect(desktop.locator("#hold")).to_be_hidden()
    assert_sound(desktop)
