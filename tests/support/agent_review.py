"""A task that one real agent writes and another reviews, in the sandbox and in a browser."""

import json

from playwright.sync_api import expect

from kandev_runner.profiles import PRESETS
from tests.support.browser import assert_sound
from tests.support.presets import add_preset
from tests.support.real_agents import AGENTS, call
from tests.support.repositories import Checkout
from tests.support.scripted_model import Handler, ScriptedModel

COMMENT = "The price is in cents, so this must be 100."
SUMMARY = "It is right now. <img src=x>"


def own_tool(agent, tool, **arguments):
    """A prompt that makes this agent call one of Kandev's tools."""
    if agent.preset == "qwen":
        return call("tool_call", name=f"mcp__kandev__{tool}", arguments=arguments)
    return call(agent.get_task.split()[1].replace("get_task", tool), **arguments)


def refusal(agent):
    comment = own_tool(agent, "add_review_comment", path="price.py", line=1, text=COMMENT)
    return f"{comment}\n{own_tool(agent, 'submit_review', verdict='request_changes')}"


def script(said, author, reviewer):
    """What a model would do about these words."""
    if "You are the reviewer" not in said:
        return author.run.replace("COMMAND", f"echo 'price = {100 if COMMENT in said else 1}' > price.py")
    if "+price = 100" in said:
        return own_tool(reviewer, "submit_review", verdict="approve", summary=SUMMARY)
    return refusal(reviewer)


def add_agents(server, monkeypatch, author, reviewer):
    """Add both from their presets. Only the author, which has to write, approves every request."""
    model, answer = server.cleanup.enter_context(ScriptedModel()), Handler.answer

    def answer_by_script(handler, wire, body):
        said = [text for role, text in wire.read(json.loads(body)) if role == "user"]
        last = next((text for text in reversed(said) if "Set the price" in text or COMMENT in text), "")
        if last:
            orders = json.dumps(script(last, author, reviewer))
            for spelling in {json.dumps(last), json.dumps(last, ensure_ascii=False)}:
                body = body.replace(spelling, orders)
        return answer(handler, wire, body)

    monkeypatch.setattr(Handler, "answer", answer_by_script)
    for agent in (author, reviewer):
        profile = add_preset(server, agent.preset, **agent.environment(model.url, server.folder / agent.preset))
        server.ok("PATCH", f"/api/agents/{profile}", approve_all=agent is author)


def comment_is_fixed_tested_and_approved(server, desktop, phone, monkeypatch, author, reviewer):
    """Return the task's id. The names are those of presets."""
    add_agents(server, monkeypatch, AGENTS[author], AGENTS[reviewer])
    repository = Checkout.create(server.folder / "shop", {"README": "A shop\n"})
    workspace = server.ok("POST", "/api/workspaces", name="Shop", path=str(repository.folder))
    assert workspace["sandbox"]
    desktop.goto(f"/workspaces/{workspace['id']}/steps")
    desktop.get_by_label("Agent that implements").select_option(label=PRESETS[author].name)
    desktop.get_by_label("Agent that reviews").select_option(label=PRESETS[reviewer].name)
    desktop.get_by_label("Test command").fill("grep price price.py")
    desktop.get_by_role("button", name="Use this template").click()
    expect(desktop.get_by_text("Reviews the changes")).to_be_visible()
    steps = {step["name"]: step["id"] for step in server.ok("GET", f"/api/workspaces/{workspace['id']}/steps")["steps"]}
    task = server.ok("POST", "/api/tasks", workspace_id=workspace["id"], title="Set the price")["id"]
    desktop.goto(f"/tasks/{task}")
    phone.goto("/")
    server.ok("POST", f"/api/tasks/{task}/move", step_id=steps["Implement"])

    expect(phone.locator(".first .row")).to_contain_text("Reviewer approved", timeout=300_000)
    moves = server.ok("GET", f"/api/tasks/{task}/history")["history"]
    assert [move["to_step"] for move in moves] == [*["Implement", "Test", "Agent review"] * 2, "Review"]
    assert {move["moved_by"] for move in moves[1:]} == {"workflow"}
    for review in server.ok("GET", f"/api/tasks/{task}/reviews")["reviews"]:
        said = server.ok("GET", f"/api/sessions/{review['session_id']}/messages")["messages"]
        assert not [message for message in said if message["kind"] == "permission"]
    expect(desktop.locator("#messages")).to_contain_text(COMMENT)
    for words in ("price = 100", "Tests passed", "Reviewer approved", SUMMARY):
        expect(desktop.locator("#review")).to_contain_text(words)
    phone.locator(".first .row").get_by_role("link").tap()
    expect(phone.locator("#opinion")).to_contain_text(SUMMARY)
    assert_sound(desktop)
    assert_sound(phone)
    return task
