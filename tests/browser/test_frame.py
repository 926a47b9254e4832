import pytest
from playwright.sync_api import TimeoutError as WaitedInVain
from playwright.sync_api import expect

from tests.support.browser import assert_sound_on_both
from tests.support.server import PASSWORD


def test_signing_in_leads_to_the_frame_and_signing_out_leaves_it(tabs, server):
    page = tabs.open(server, user=None, device="phone")
    page.goto("/")
    page.get_by_label("Username").fill("member")
    page.get_by_label("Password").fill("wrong")
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("alert")).to_contain_text("correct username and password")
    assert_sound_on_both(page)

    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    links = page.get_by_role("navigation", name="Main").get_by_role("link")
    expect(links).to_have_text(["Home", "Board", "Sessions", "Settings"])
    # Until it is used, Home leads to it.
    page.get_by_role("link", name="Meetings").click()
    expect(links).to_have_text(["Home", "Board", "Sessions", "Meetings", "Settings"])

    page.get_by_role("button", name="Account: member").click()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_a_page_takes_no_click_before_its_scripts_have_run(desktop, server):
    """Or Revoke would go through without asking."""
    held = []
    desktop.route("**/confirm.js", lambda route: held.append(route))
    with desktop.expect_request("**/confirm.js"):
        desktop.goto("/settings/tokens", wait_until="commit")
    revoke = desktop.get_by_role("listitem").get_by_role("button", name="Revoke")
    expect(revoke).to_be_attached()
    with pytest.raises(WaitedInVain):
        revoke.click(timeout=1000)

    held[0].continue_()
    revoke.click()
    expect(desktop.get_by_role("dialog")).to_be_visible()
    assert server.http("GET", "/api/tasks").ok
