"""A usage limit as the agent's own provider states it."""

import json
import os
import time
from datetime import datetime

import pytest

from kandev_queue.timers import GO_ON
from tests.support.client import Socket
from tests.support.scripted_model import Handler
from tests.support.waiting import wait_for


@pytest.fixture
def waiting(case):
    case.set_on_limit("wait")
    yield case
    Socket(case.server).ask("agent.cancel", **case.session)
    # A limit holds every session of a profile that waits.
    case.set_on_limit("pause")


@pytest.mark.only("codex")
@pytest.mark.parametrize(
    ("code", "words", "held_for"),
    [("server_is_overloaded", "at capacity", "passing_fault"), ("insufficient_quota", "Quota exceeded", None)],
)
def test_codex_waits_out_a_full_model_but_not_an_unpaid_bill(waiting, code, words, held_for):
    waiting.add(f"FAIL {code}", "SAY two")
    status = wait_for(lambda: ((now := waiting.status())["resume_at"] or now["paused_reason"]) and now, "it", 120)
    assert (status["resume_reason"] or None) == held_for
    assert words in str(waiting.project.messages(waiting.session)[waiting.seen :])


@pytest.mark.only("opencode")
def test_opencodes_silent_wait_is_a_usage_limit(waiting):
    waiting.add("LIMITED", "SAY two")
    status = wait_for(lambda: (now := waiting.status())["resume_at"] and now, "the limit", 120)
    assert (status["resume_reason"], status["count"], waiting.outcomes()) == ("usage_limit", 1, ["failed"])
    assert datetime.fromisoformat(status["resume_at"]).timestamp() - time.time() == pytest.approx(4 * 3600, abs=60)


# It waits for the real reset, so CI leaves it out.
@pytest.mark.only(*(["claude", "codex"] if "TEST_AGENTS" in os.environ else []))
def test_it_goes_on_after_a_usage_limit(case, monkeypatch):
    # Codex names only the minute.
    reset, answer = (int(time.time()) // 60 + 2) * 60, Handler.answer

    def limit_until_the_reset(handler, wire, body):
        if time.time() >= reset:
            return answer(handler, wire, body)
        kind = "usage_limit_reached" if case.agent.preset == "codex" else "rate_limit_error"
        error = {"type": kind, "message": "Scripted limit", "plan_type": "plus", "resets_at": reset}
        body = json.dumps({"type": "error", "error": error}).encode()
        handler.send_response(429)
        for name, value in {"status": "rejected", "reset": reset, "representative-claim": "five_hour"}.items():
            handler.send_header(f"anthropic-ratelimit-unified-{name}", value)
        handler.send_header("Content-Type", "application/json")
        handler.send_header("Content-Length", len(body))
        handler.end_headers()
        return handler.wfile.write(body)

    monkeypatch.setattr(Handler, "answer", limit_until_the_reset)
    case.set_on_limit("wait")
    try:
        case.add("SAY one", "SAY two")
        status = wait_for(lambda: (now := case.status())["resume_at"] and now, "the limit", 120)
        assert (status["resume_reason"], status["count"]) == ("usage_limit", 1)
        # With an API key, Claude Code passes no reset on.
        if case.agent.preset == "codex":
            assert 0 <= datetime.fromisoformat(status["resume_at"]).timestamp() - reset <= 60
        wait_for(lambda: case.said()[-1:] == ["two"], "the backlog", 400)
    finally:
        case.set_on_limit("pause")
    prompts = [prompt["text"] for prompt in case.messages("prompt")]
    assert (prompts[0], {text[: len(GO_ON)] for text in prompts[1:-1]}) == ("SAY one", {GO_ON})
