import re
import shlex

from playwright.sync_api import expect

from tests.support.browser import assert_sound, assert_touch_targets, shown_as
from tests.support.waiting import wait_for

PAGES = ["agents/new?preset=opencode", "workspaces", "workspaces/new", "people", "people/new", "account", "tokens"]


def test_every_settings_page_is_sound(phone, project):
    page = phone

    def check_page():
        page.emulate_media(color_scheme="dark")
        assert_sound(page)
        page.emulate_media(color_scheme="light")
        with shown_as(page, "desktop"):
            assert_sound(page)

    for name in PAGES:
        page.goto(f"/settings/{name}")
        assert_touch_targets(page)
        check_page()

    page.get_by_label("What is it for?").fill("CI")
    page.get_by_role("button", name="Create token").click()
    project.server.tokens["new"] = page.locator("#secret").inner_text()
    assert project.server.http("GET", "/api/tasks", "new").status_code == 200
    check_page()
    page.get_by_role("listitem").filter(has_text="CI").get_by_role("button", name="Revoke").click()
    page.get_by_role("dialog").get_by_role("button", name="Revoke").click()
    expect(page.get_by_text("The token is revoked.")).to_be_visible()
    assert project.server.http("GET", "/api/tasks", "new").status_code == 401


def test_the_test_button_says_what_is_wrong_with_an_agent(desktop, project):
    project.server.ok("PATCH", f"/api/workspaces/{project.workspace['id']}", shares=[])
    desktop.goto("/settings")
    desktop.get_by_role("button", name="Add an agent").click()
    desktop.get_by_role("link", name="Another ACP agent").click()
    desktop.get_by_label("Name", exact=True).fill("Mine")
    desktop.get_by_label("Command").fill(shlex.join(project.command))
    desktop.get_by_role("button", name="Save").click()
    desktop.wait_for_url("/settings/agents")

    project.touch("needs-key")
    result = desktop.get_by_role("listitem").filter(has_text="Mine").locator("output")
    desktop.get_by_role("button", name="Test Mine").click()
    expect(result).to_contain_text("Authentication required")
    assert_sound(desktop)
    project.untouch("needs-key")
    desktop.get_by_role("button", name="Test Mine").click()
    expect(result).to_contain_text("The agent starts. Its modes: default, plan It does not start in the sandbox.")
    desktop.get_by_role("button", name=f"Share {project.script}", exact=True).dblclick()
    expect(desktop.get_by_text("Shared. The agent has it")).to_be_visible()
    assert_sound(desktop)
    [mine] = [agent for agent in project.server.ok("GET", "/api/agents")["agents"] if agent["name"] == "Mine"]
    assert mine["shares"] == [{"path": str(project.script), "writable": False}]

    project.touch("hold-start")
    desktop.get_by_role("button", name="Test Mine").click()
    expect(result).to_contain_text("is opening a session")
    expect(desktop.get_by_role("listitem").filter(has_text="Mine")).to_contain_text(re.compile(r"[1-9]\d* s"))
    assert_sound(desktop)
    wait_for(project.processes, "the agent to be asked for a session")
    desktop.get_by_role("button", name="Cancel").click()
    expect(result).to_have_text("The test was cancelled.")
    wait_for(lambda: not project.processes(), "the agent to end")
