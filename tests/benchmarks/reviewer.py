"""Real agents as reviewers, on the scripted model. Run it with `pytest`. TEST_AGENTS names them, or is `all`."""

import os

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import *  # noqa: F403
from tests.support.agent_review import COMMENT, comment_is_fixed_tested_and_approved, refusal
from tests.support.browser import assert_sound
from tests.support.presets import add_real_agent
from tests.support.real_agents import chosen
from tests.support.repositories import Checkout
from tests.support.waiting import wait_for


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


@pytest.mark.parametrize("sandbox", [True, False])
@pytest.mark.parametrize(
    "agent", chosen(os.environ.get("TEST_AGENTS", "codex opencode").split()), ids=lambda a: a.preset
)
def test_an_agent_from_its_preset_reviews_without_asking(project, server, agent, sandbox):
    Checkout.create(project.folder, {"README": "A shop\n"})
    server.ok("PATCH", f"/api/workspaces/{project.workspace['id']}", sandbox=sandbox)
    shell = project.session("shell")
    project.add(shell, "echo 'price = 1' > price.py")
    project.until(shell)
    route = f"/api/tasks/{shell['task_id']}"
    review = server.ok(
        "POST", f"{route}/reviews", agent_id=add_real_agent(project, agent.preset)[0], prompt=refusal(agent)
    )
    wait_for(lambda: project.status(review)["state"] in ("idle", "needs_permission"), "the reviewer to rest", 300)
    [ended] = server.ok("GET", f"{route}/reviews")["reviews"]
    assert ended["standing"] == "changes_requested", project.messages(review)[-2:]
    assert [each["text"] for each in server.ok("GET", f"{route}/review")["comments"]] == [COMMENT]
