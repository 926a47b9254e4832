"""Takes the README's picture from `kandev demo`. It runs only with TAKE_PICTURES."""

import re

from playwright.sync_api import expect

from tests.support.pictures import WANTED, take_picture
from tests.support.server import Server
from tests.support.task_page import TaskPage
from tests.support.waiting import wait_for

__test__ = WANTED


def test_a_task_at_work_with_three_prompts_waiting(tabs, tmp_path):
    (tmp_path / "demo").mkdir()
    with Server(tmp_path / "demo") as server:
        server.spawn("demo", "--port", str(server.port))
        wait_for(server.answers, "the demo to start")
        page = tabs.open(server, user=None, viewport={"width": 1440, "height": 800})
        page.goto("/board")
        page.get_by_label("Username").fill("demo")
        page.get_by_label("Password").fill(re.search(r"password (\w+)", server.log.read_text())[1])
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_text("Tests passed")).to_be_visible(timeout=90_000)
        page.get_by_role("link", name="prompts run in order").click()
        expect(TaskPage(page).rows).to_have_count(3)
        expect(page.locator("#review .line.added")).to_have_count(3)
        take_picture(page, "task-page")
        page.close()
