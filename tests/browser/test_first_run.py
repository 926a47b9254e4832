import re

from playwright.sync_api import expect

from tests.support.browser import assert_sound_on_both
from tests.support.server import PASSWORD
from tests.support.task_page import TaskPage
from tests.support.waiting import wait_for

NO_ACCOUNTS = "from kandev.accounts.models import User; User.objects.all().delete()"


def test_the_printed_link_leads_to_a_first_answer(tabs, install):
    install.command("shell", "-c", NO_ACCOUNTS)
    (install.folder / "shop").mkdir()
    (install.folder / "shop/prices.txt").touch()
    install.start()
    link = wait_for(lambda: re.search(r"http\S+/setup/\w+", install.log.read_text()), "the link")[0]
    page = tabs.open(install, user=None, device="phone")

    page.goto(link)
    assert_sound_on_both(page)
    page.get_by_label("Username").fill("owner")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Continue").click()

    page.get_by_label("Folder").fill("/no/such/folder")
    page.get_by_role("button", name="Continue").click()
    expect(page.get_by_text("There is no such folder")).to_be_visible()
    assert_sound_on_both(page)
    page.get_by_label("Folder").fill(f'"{install.folder}/shop/" ')
    page.get_by_role("button", name="Continue").click()

    page.get_by_label("Shell").check()
    assert_sound_on_both(page)
    page.get_by_role("button", name="Open the first task").click()

    task = TaskPage(page)
    assert_sound_on_both(page)
    expect(task.auto_merge).to_be_hidden()
    task.send("ls")
    expect(task.messages.locator(".answer")).to_have_text("prices.txt")
    task.press(task.button("Tasks"))
    expect(page.get_by_role("link", name="First task")).to_be_visible()
    assert_sound_on_both(page)

    visitor = tabs.open(install, user=None)
    visitor.goto(link)
    expect(visitor.get_by_role("heading", name="Sign in")).to_be_visible()
