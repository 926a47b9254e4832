"""Several attempts, from New task to the merge."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import assert_sound
from tests.support.inbox import without_sandbox
from tests.support.presets import add_preset
from tests.support.real_agents import AGENTS
from tests.support.repositories import Checkout
from tests.support.scripted_model import Handler, ScriptedModel
from tests.support.waiting import wait_for

ASKED = "Round the price"
TEST = "grep 'round(' price.py || { echo 'FAILED: 1.999 became 1.99'; exit 1; }"
PRICE = "def price(cents):\n    return cents / 100\n"
WORK = {
    "codex": "sed -i 's/cents . 100/int(cents) \\/ 100/' price.py; echo Prices > NOTES",
    "opencode": "sed -i 's/cents . 100/round(cents) \\/ 100/' price.py; echo Prices > NOTES; echo 1 > test_price.py",
}


def add_real_agents(server, monkeypatch):
    """Each has a model of its own, which answers the same words with that agent's work."""
    models, answer = {name: server.cleanup.enter_context(ScriptedModel()) for name in WORK}, Handler.answer

    def answer_with_work(handler, wire, body):
        name = next(name for name, model in models.items() if model is handler.server)
        order = AGENTS[name].run.replace("COMMAND", json.dumps(WORK[name])[1:-1])
        return answer(handler, wire, body.replace(ASKED, json.dumps(order)[1:-1]))

    monkeypatch.setattr(Handler, "answer", answer_with_work)
    ids = [
        add_preset(server, name, **AGENTS[name].environment(models[name].url, server.folder / name)) for name in WORK
    ]
    return [server.ok("PATCH", f"/api/agents/{agent_id}", approve_all=True)["id"] for agent_id in ids]


@pytest.mark.slow
def test_codex_fails_its_tests_and_opencodes_attempt_is_kept_and_lands(server, desktop, phone, monkeypatch):
    codex, opencode = add_real_agents(server, monkeypatch)
    repository = Checkout.create(server.folder / "shop", {"price.py": PRICE})
    workspace = server.ok("POST", "/api/workspaces", name="Shop", path=str(repository.folder))
    assert workspace["sandbox"]
    route = f"/api/workspaces/{workspace['id']}"
    steps = server.ok("POST", f"{route}/apply-template", agent_id=codex, test_command=TEST)["steps"]
    # Or Codex would be sent back five times.
    server.ok("PATCH", f"{route}/steps/{next(step['id'] for step in steps if step['is_test'])}", on_failure_id=None)

    desktop.goto(f"/workspaces/{workspace['id']}")
    desktop.get_by_role("button", name="New task").click()
    desktop.get_by_label("First prompt").fill(ASKED)
    desktop.get_by_role("button", name="Add an attempt").click()
    expect(desktop.locator("[name=more_agent]")).to_have_value(opencode)
    desktop.get_by_role("button", name="Start").click()
    failed, passed = (desktop.locator(".attempt", has_text=name) for name in ("Codex", "OpenCode"))
    expect(failed).to_contain_text("1.999 became 1.99", timeout=300_000)
    expect(passed).to_contain_text("Tests passed", timeout=300_000)
    versions = desktop.locator("[data-path='price.py'] .version")
    expect(versions).to_contain_text(["int(cents)", "round(cents)"])
    expect(desktop.locator("[data-path=NOTES]")).to_contain_text("The same in all")
    desktop.locator("[data-path=NOTES] summary").click()
    expect(desktop.locator("[data-path=NOTES] .version")).to_contain_text(["Prices"])
    assert_sound(desktop)

    phone.goto("/")
    expect(phone.locator(".first .row")).to_contain_text(["2 attempts"])
    phone.locator(".first .row").get_by_role("link").tap()
    phone.locator("#compare").tap()
    expect(phone.locator("[data-path='price.py']")).to_contain_text("round(cents)")
    assert_sound(phone)
    phone.locator(".attempt", has_text="OpenCode").get_by_role("button", name="Keep").tap()
    phone.locator("#open-approve").tap()
    phone.get_by_role("dialog").get_by_role("button", name="Approve").tap()
    expect(passed).to_contain_text(re.compile("Kept.*Merged"), timeout=120_000)
    expect(failed).to_contain_text("Archived")
    assert "round(cents)" in repository.read("price.py")
    expect(versions).to_contain_text(["int(cents)", "round(cents)"])


def test_try_with_a_card_for_all_and_keep_while_another_works(project, server, desktop):
    without_sandbox(project)
    Checkout.create(project.folder, {"app.py": "one\n"})
    other = project.add_agent("Second")
    task = project.task(agent_id=project.agent, model="deep", prompt="[hold gate]")
    project.until(project.current_session(task), "running")
    desktop.goto(f"/tasks/{task}")
    expect(desktop.locator("#model option").first).to_have_text(re.compile(r"deep \(default\)", re.IGNORECASE))
    desktop.locator("#task-actions").click()
    desktop.get_by_role("button", name="Try with…").click()
    expect(desktop.locator("#try-agent")).to_have_value(other)
    desktop.locator("#try-agent").select_option(project.agent)
    desktop.locator("#try-model").select_option("fast")
    desktop.locator("#try-with").get_by_role("button", name="Start").click()
    expect(desktop.locator(".attempt")).to_contain_text(
        [re.compile("deep.*Running", re.S), re.compile("fast.*Running", re.S)]
    )
    ids = [each["id"] for each in server.ok("GET", f"/api/tasks/{task}/attempts")["attempts"]]
    # The page says "Running" while the agent starts, when a move would be made at once.
    project.until(project.current_session(ids[1]), "running")

    desktop.goto(f"/workspaces/{project.workspace['id']}")
    expect(desktop.locator(".task-card")).to_have_count(1)
    desktop.get_by_role("button", name="Actions for").click()
    desktop.get_by_role("button", name="Review").click()
    wait_for(lambda: all(server.ok("GET", f"/api/tasks/{each}")["pending_move"] for each in ids), "both to be moved")
    desktop.get_by_role("button", name="Withdraw").click()
    wait_for(lambda: not any(server.ok("GET", f"/api/tasks/{each}")["pending_move"] for each in ids), "both to stay")
    desktop.locator(".task-card .title").click()
    desktop.locator(f"#keep-{ids[1]}").click()
    desktop.locator("#confirm").get_by_role("button", name="Keep").click()
    desktop.wait_for_url(f"**/tasks/{ids[1]}#changes")
    project.until(project.current_session(task))
    desktop.goto(f"/tasks/{task}")
    expect(desktop.locator("#other-attempts")).to_contain_text("Another attempt was kept")
