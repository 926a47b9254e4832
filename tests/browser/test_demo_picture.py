"""Takes the pictures that come from `kandev demo`. It runs only with TAKE_PICTURES."""

import re

from playwright.sync_api import expect

from tests.support.pictures import WANTED, take_picture
from tests.support.server import Server
from tests.support.task_page import TaskPage
from tests.support.waiting import wait_for

__test__ = WANTED


def test_a_task_at_work_the_inbox_and_two_attempts(tabs, tmp_path):
    (tmp_path / "demo").mkdir()
    with Server(tmp_path / "demo") as server:
        server.spawn("demo", "--port", str(server.port))
        wait_for(server.answers, "the demo to start", 180)
        page = tabs.open(server, user=None, viewport={"width": 1440, "height": 900})
        page.goto("/")
        page.get_by_label("Username").fill("demo")
        page.get_by_label("Password").fill(re.search(r"password (\w+)", server.log.read_text())[1])
        page.get_by_role("button", name="Sign in").click()
        rows = page.locator("#rows")
        expect(rows.locator(".row", has_text="ready to merge")).to_contain_text("Tests passed", timeout=90_000)
        expect(rows).to_contain_text("2 passed")
        page.locator("#rest").click()
        page.goto(rows.get_by_role("link", name="prompts run in order").get_attribute("href"))
        expect(TaskPage(page).rows).to_have_count(3)
        expect(page.locator("#review .line.added")).to_have_count(3)
        take_picture(page, "task-page")

        page.goto("/")
        expect(rows.locator(".row", has_text="pull request")).to_contain_text("as the reviewer asked")
        expect(rows).to_contain_text("Checks passed")
        rows.get_by_role("link", name="ready to merge").click()
        expect(page.locator("#review .changed-file")).to_have_count(2)
        take_picture(page, "inbox")

        page.keyboard.press("j")
        expect(page.get_by_role("link", name="Compare attempts")).to_be_visible()
        page.keyboard.press("a")
        page.wait_for_url("**/attempts")
        expect(page.locator(".line.added", has_text="def count")).to_have_count(2)
        take_picture(page, "attempts")
        page.close()
