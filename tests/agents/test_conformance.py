"""The same cases on each real agent, from its preset. `make agents` runs all six, and writes the manual's table."""

import json
import re

import pytest

from tests.support.client import Socket
from tests.support.machine import is_alive
from tests.support.real_agents import call
from tests.support.waiting import wait_for


def test_prompts_are_answered_in_order(case):
    assert case.run("one", "two") == ["You said: one", "You said: two"]
    assert case.outcomes() == ["completed"] * 2
    if case.agent.preset == "gemini":
        assert "Always mention medlars." in case.model.requests[0].body


def test_an_answer_about_an_error_completes(case):
    for words in ("Error: 402 You have no quota", "unexpected status 500 Internal Server Error"):
        assert case.run(f"SAY {words}")[-1] == words
    assert case.outcomes() == ["completed"] * 2


def test_a_write_asks_first(case):
    target = case.project.folder / "asked.txt"
    case.add(case.agent.write.replace("FILE", str(target)))
    assert (case.settle()["state"], target.exists()) == ("needs_permission", False)
    [request] = case.messages("permission")
    assert "hello" in str(request["details"])
    [answer] = case.run()
    assert (answer.startswith("The tool said"), target.read_text().strip()) == (True, "hello")


@pytest.mark.only("opencode")
def test_a_subagent_asks_first_too(case):
    allowed, refused = (case.project.folder / name for name in ("allowed.txt", "refused.txt"))
    work = [case.agent.write.replace("FILE", str(allowed)), case.agent.run.replace("COMMAND", f"touch {refused}")]
    case.add(call("task", description="Help", subagent_type="general", prompt="\n".join(work)))
    assert (case.settle()["state"], allowed.exists()) == ("needs_permission", False)
    assert "+hello" in case.project.answer(case.session)["details"]["input"]
    assert case.project.answer(case.session, "reject_once")["text"] == f"touch {refused}"
    assert (case.settle()["state"], len(case.messages("permission"))) == ("idle", 2)
    assert (allowed.read_text(), refused.exists()) == ("hello", False)


def test_a_commands_output_is_shown(case):
    case.run(case.agent.run.replace("COMMAND", "seq 98764 98766"))
    [tool] = case.messages("tool")
    assert (tool["status"], "```" in tool["details"]["output"]) == ("completed", False)
    assert re.search("98764 *\n98765 *\n98766", tool["details"]["output"])


def test_a_kandev_tool_answers(case):
    assert "Quince jelly" in case.run(case.agent.get_task)[-1]
    assert all(request["text"] != "{}" for request in case.messages("permission"))


@pytest.mark.only("opencode")
def test_a_move_of_its_own_task_waits_for_the_end_of_the_turn(case):
    server, task, target = case.server, f"/api/tasks/{case.session['task_id']}", case.project.folder / "after.txt"
    steps = {step["name"]: step["id"] for step in case.project.workspace["steps"]}
    move = call("move_task", step="Review", prompt="Now review")
    case.add(f"{move}\n{case.agent.write.replace('FILE', str(target))}")
    assert case.settle()["state"] == "needs_permission"
    during = server.ok("GET", task)
    assert (during["step_id"], during["pending_move"]["step_id"]) == (steps["Backlog"], steps["Review"])
    assert during["pending_move"]["requested_by"] == "agent"
    case.project.answer(case.session)
    wait_for(lambda: server.ok("GET", task)["step_id"] == steps["Review"], "the move", 300)
    assert (case.run()[-1], target.read_text()) == ("You said: Now review", "hello")
    server.ok("POST", f"{task}/move", step_id=steps["Backlog"])


def test_a_question_is_a_form(case, record_property):
    if not case.agent.ask:
        record_property("remark", "asks none")
        case.run("one")
        assert not re.search("ask_|question|user_input", " ".join(case.model.requests[-1].tools), re.IGNORECASE)
        return
    # Codex asks only in plan mode.
    case.add(case.agent.ask, plan_mode=case.agent.preset == "codex")
    assert case.settle()["state"] == "needs_permission"
    [question] = case.messages("permission")
    choice = question["details"]["fields"][0]
    assert [option["label"] for option in choice["choices"]][:2] == ["Quince", "Fig"]
    route = f"/api/sessions/{case.session['session_id']}/permissions/{question['id']}"
    case.server.ok("POST", route, option_id="accept", values={choice["name"]: "Fig"}, **case.session)
    assert "Fig" in case.run()[-1]

    case.add(case.agent.ask, plan_mode=case.agent.preset == "codex")
    case.project.answer(case.session, "reject_once")
    assert (case.settle()["state"], case.outcomes()) == ("idle", ["completed"] * 2)


def test_plan_mode_lasts_for_one_prompt(case):
    case.run("one")
    case.run("two", plan_mode=True)
    mentions = {request.said: request.body.lower().count("plan mode") for request in case.model.requests}
    assert (mentions["two"] > mentions["one"], case.said()) == (True, ["You said: one", "You said: two"])
    target = case.project.folder / "after-the-plan.txt"
    case.run(case.agent.write.replace("FILE", str(target)))
    assert target.exists()
    if case.agent.preset == "codex":
        # Its plan mode only instructs the model, so the write proves nothing.
        assert "Collaboration Mode: Default" in case.model.requests[-1].body.rpartition("# Plan Mode")[2]
    assert case.server.ok("GET", f"/api/sessions/{case.session['session_id']}/options")["plan_mode"]


def test_a_choice_of_model_lasts_for_one_prompt(case, record_property):
    model, sign = case.agent.other_model or ("other", '"model":"other"')
    case.run("one", model=model)
    case.run("two")
    used = {request.said: sign in request.path + request.body for request in case.model.requests}
    offered = case.server.ok("GET", f"/api/sessions/{case.session['session_id']}/options")["models"]
    if case.agent.other_model:
        assert (used["one"], used["two"], model in [each["id"] for each in offered]) == (True, False, True)
    else:
        record_property("remark", "offers none")
        assert (used["one"], offered) == (False, [])
        assert "does not offer the model" in case.messages("notice")[0]["text"]


@pytest.mark.only("codex", "opencode")
def test_an_effort_lasts_for_one_prompt_and_commands_and_context_are_told(case):
    model = case.agent.other_model[0]
    case.run("one", model=model, effort="high")
    case.run("two", model=model)
    case.run("three")
    hard = {request.said: bool(re.search('effort":"high"', request.body)) for request in case.model.requests}
    assert (hard["one"], hard["two"], hard["three"]) == (True, False, False)
    options = case.server.ok("GET", f"/api/sessions/{case.session['session_id']}/options")
    assert {"id": "high", "name": "High"} in options["efforts"][model]["levels"]
    assert "review" in [command["name"] for command in options["commands"]]
    report = case.messages("usage")[-1]["details"]
    assert report["used"] == 1200 < report["size"]


@pytest.mark.only("codex", "opencode")
def test_a_plan_waits_for_approval(case):
    session, task = case.session, f"/api/tasks/{case.session['task_id']}"
    case.add("PROPOSE", plan_mode=True)
    # Codex asks by itself, and OpenCode just ends its turn.
    if case.agent.preset == "codex":
        request = case.project.answer(session, "reject_once")["details"]
        assert (request["kind"], json.loads(request["input"])) == ("switch_mode", {"plan": "Peel the quinces.\n"})
    generation = case.settle()["turn_generation"]
    assert case.server.ok("GET", task)["attention"] == "plan"
    case.server.ok("POST", f"/api/sessions/{session['session_id']}/approve-plan", turn_generation=generation, **session)
    assert case.run()[-1] == "You said: The plan is approved. Carry it out."
    if case.agent.preset == "codex":
        assert "approved plan" in case.run("PROPOSE", plan_mode=True)[-1]
    assert case.server.ok("GET", task)["attention"] == ""


def assert_fails_and_holds(case, prompt):
    # By default a passing fault is tried again, as test_limits.py shows.
    case.set_on_limit("pause")
    case.add(prompt, "two")
    status = case.settle()
    assert (case.outcomes(), status["paused_reason"]) == (["failed"], "turn_failed")
    assert [entry["content"] for entry in status["entries"]] == ["two"]
    assert not [request for request in case.model.requests if request.said == "two"]
    return status["paused_detail"]


@pytest.mark.parametrize("status", [402, 429, 500])
def test_a_providers_failure_holds_the_queue(case, status):
    assert re.search(f"{status}|high demand|Rate limit", assert_fails_and_holds(case, f"FAIL {status}"))
    case.resume()
    assert case.run()[-1].endswith("two")


@pytest.mark.only("gemini")
def test_a_blocked_answer_holds_the_queue(case):
    assert_fails_and_holds(case, "BLOCKED")


@pytest.mark.only("codex")
def test_a_missing_model_and_a_full_context_hold_the_queue(case):
    assert "404" in assert_fails_and_holds(case, "FAIL 404")
    case.begin_case()
    assert "context" in assert_fails_and_holds(case, "FULL")


def test_a_refused_key_holds_the_queue(case):
    assert re.search("401|not signed in", assert_fails_and_holds(case, "FAIL 401"))


def test_stop_ends_the_turn_and_every_process(case):
    case.add("ENDLESS", "two")
    wait_for(lambda: "more more" in "".join(case.said()), "the endless answer", 300)
    family = case.server.process.children(recursive=True)
    Socket(case.server).ask("agent.cancel", **case.session)
    assert (case.settle()["paused_reason"], case.outcomes()) == ("stopped", ["stopped"])
    assert family
    assert [process for process in family if is_alive(process.pid)] == []


def test_the_conversation_goes_on_after_a_restart(case):
    case.run("My word is medlar")
    case.server.stop()
    case.server.start()
    first, recalled = case.run("RECALL")
    assert (first.endswith("My word is medlar"), "My word is medlar" in recalled) == (True, True)
    assert "context was lost" not in str(case.messages("notice"))
    assert "Quince jelly" in case.run(case.agent.get_task)[-1]


@pytest.mark.only("claude")
def test_what_was_cleared_stays_cleared_after_a_restart(case):
    case.run("My word is medlar", "/clear", "My word is sloe")
    case.server.stop()
    case.server.start()
    recalled = case.run("RECALL")[-1]
    assert ("medlar" in recalled, "sloe" in recalled, case.messages("notice")) == (False, True, [])
