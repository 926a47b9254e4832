"""What the conformance suite shows on real agents, for those that CI does not run, from their recorded messages."""

import asyncio

import pytest

from kandev_runner.choices import read_models
from kandev_runner.dialects import dialect_of
from kandev_runner.failures import Failure


def update(**fields):
    return {"method": "session/update", "params": {"update": fields}}


def say(text, **fields):
    return update(sessionUpdate="agent_message_chunk", content={"type": "text", "text": text}, **fields)


def event(kind, agent=None, **data):
    return {"method": "github.com/copilot/sessionEvent", "params": {"type": kind, "data": data, "agentId": agent}}


def thread(status):
    return update(_meta={"codex": {"threadStatus": {"type": status}}})


BEGUN = event("assistant.turn_start")
NO_QUOTA = [event("session.error", message="402 No quota", statusCode=402), say("Error: 402 No quota")]
RETRY = update(sessionUpdate="agent_thought_chunk", content={"text": "[Retry 1/4] SAFETY_BLOCKED. Retrying in 1s..."})
TOOL = update(sessionUpdate="tool_call_update", toolCallId="call")


def translated(name, *messages, prompt="Go"):
    dialect = dialect_of(name, {})
    dialect.begin_turn(prompt)
    passed = [message["params"].get("update") for message in filter(None, map(dialect.translate_in, messages))]
    return dialect, list(filter(None, passed))


@pytest.mark.parametrize(
    ("name", "messages", "failure"),
    [
        ("@agentclientprotocol/codex-acp", [thread("systemError"), say("High demand\n\n")], "High demand"),
        ("codex-acp", [thread("systemError"), thread("active"), say("Done")], None),
        ("Copilot", [BEGUN, *NO_QUOTA], "402 No quota"),
        ("Copilot", [BEGUN, *NO_QUOTA, say("Done, on another model")], None),
        ("Copilot", [BEGUN, say("Error: 402 means no quota")], None),
        ("Copilot", [BEGUN, event("session.error", "subagent", message="402"), TOOL], None),
        ("Copilot", [say("Info: Retrying..."), say("Error: 402 No quota")], "402 No quota"),
        ("Copilot", [say("Error: "), say("402 means no quota")], None),
        ("gemini-cli", [], "gave no answer"),
        ("gemini-cli", [say("Let me see."), TOOL, RETRY, RETRY], "gave no answer"),
        ("gemini-cli", [RETRY, say("Done")], None),
        ("gemini-cli", [TOOL], None),
        ("goose", [say("Network error: no route\n\nPlease resend your message to try again.")], "no route"),
        ("goose", [say("Ran into this error: Server error.\n\nPlease retry if you think so.")], "Server error"),
        ("goose", [say("Ran into this error: "), say("and fixed it")], None),
        ("another", [thread("systemError"), *NO_QUOTA], None),
    ],
)
def test_a_failure_that_is_passed_off_as_an_answer(name, messages, failure):
    dialect, _ = translated(name, *messages)
    assert failure in dialect.hidden_failure.words if failure else dialect.hidden_failure is None


def test_a_gemini_command_may_say_nothing():
    assert translated("gemini-cli", prompt="/memory refresh")[0].hidden_failure is None


def test_geminis_change_of_mode_is_no_answer_and_its_error_is_read_out_of_json():
    dialect, passed = translated("gemini-cli", say("[MODE_UPDATE] plan"))
    assert passed == [{"sessionUpdate": "current_mode_update", "currentModeId": "plan"}]
    failure = dialect.enrich(Failure('{"error": {"message": "Overloaded", "status": "UNAVAILABLE"}}', 503))
    assert (failure.words, failure.kind, failure.http_status) == ("Overloaded", "UNAVAILABLE", 503)


def test_copilots_asides_stay_out_of_the_answer():
    info = [event("session.info", message="Retrying"), say("Info: Retrying")]
    created = [event("session.info", message="a.txt", infoType="file_created"), say("Info: a.txt")]
    dialect, passed = translated("Copilot", *info, *created, *NO_QUOTA)
    assert (passed, dialect.hidden_failure.http_status) == (
        [{"sessionUpdate": "notice", "severity": "info", "title": "Retrying"}],
        402,
    )


def test_a_codex_command_keeps_the_end_of_its_output_and_its_exit_code():
    pieces = [{"terminal_output_delta": {"data": data}} for data in ("x" * 60_000, "\n1 failed\n")]
    _, passed = translated(
        "codex-acp", *(update(toolCallId="call", _meta=meta) for meta in [*pieces, {"terminal_exit": {"exit_code": 1}}])
    )
    output = passed[-1]["content"][0]["content"]["text"]
    assert (output.endswith("x\n1 failed\n[exit code 1]"), len(output) < 50_000) == (True, True)


def test_claudes_failure_keeps_its_kind_and_limit_and_its_conversation_is_followed():
    limit = {"status": "rejected", "resetsAt": 1_900_000_000}
    raw = [{"subtype": "init", "session_id": "after-clear"}, {"rate_limit_info": limit}]
    dialect, _ = translated(
        "claude-agent-acp", *({"method": "_claude/sdkMessage", "params": {"message": each}} for each in raw)
    )
    failure = dialect.enrich(Failure("Internal error: Limit reached", -32603, {"errorKind": "rate_limit"}))
    assert (failure.words, failure.code, failure.kind, failure.rate_limit) == (
        "Limit reached",
        -32603,
        "rate_limit",
        limit,
    )
    assert dialect.resume_id == "after-clear"


@pytest.mark.parametrize(("stored", "replaced"), [("api-key", True), ("chat-gpt", False), ("gateway", False)])
def test_a_profiles_key_replaces_the_one_that_codex_stored_but_never_an_account(stored, replaced):
    asked = []

    async def request(method, params):
        asked.append(method)
        return {"type": stored}

    asyncio.run(dialect_of("codex-acp", {"OPENAI_API_KEY": "new"}).sign_in(request, refused=False))
    assert ("authenticate" in asked) is replaced


def test_qwens_questions_become_a_form_and_its_answers_text():
    questions = [{"question": "Which?", "header": "Fruit", "multiSelect": True, "options": [{"label": "Fig"}]}]
    dialect, params = dialect_of("qwen-code", {}), {"toolCall": {"_meta": {"qwenQuestions": questions}}}
    asked = dialect.translate_in({"id": 0, "method": "session/request_permission", "params": params})
    assert (asked["method"], list(asked["params"]["requestedSchema"]["properties"])) == (
        "elicitation/create",
        ["0", "0-other"],
    )
    own = {"id": 0, "method": "session/prompt"}
    assert dialect.translate_out(own) == own
    reply = dialect.translate_out(
        {"id": 0, "result": {"action": "accept", "content": {"0": ["Fig"], "0-other": "Sloe"}}}
    )
    assert reply["result"]["answers"] == {"0": "Fig, Sloe"}


def test_the_older_list_of_models_has_the_current_one_to_go_back_to():
    models = {"currentModelId": "own", "availableModels": [{"modelId": "pro", "name": "Pro"}, "nonsense"]}
    assert read_models({"models": models}).names == {"own": "own", "pro": "Pro"}
