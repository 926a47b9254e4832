from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kandev_runner.failure_kinds import classify
from kandev_runner.failures import Failure
from kandev_runner.reset_times import read_reset

NOW = datetime(2026, 12, 27, 1, 0, tzinfo=UTC)
REJECTED = {"status": "rejected", "resetsAt": NOW.timestamp() + 600}


@pytest.mark.parametrize(
    ("failure", "expected"),
    [
        (Failure("Something", kind="rate_limit"), "limit"),
        (Failure("Something", -32603, {"errorKind": "rate_limit"}), "limit"),
        (Failure("Something", kind="usageLimitExceeded"), "limit"),
        (Failure("Something", 429), "limit"),
        (Failure("Something", http_status=429), "limit"),
        (Failure("You've hit your usage limit. Try again at 12:02 PM."), "limit"),
        (Failure("You've hit your limit · resets 3pm"), "limit"),
        (Failure("exceeded retry limit, last status: 429 Too Many Requests", kind="systemError"), "limit"),
        (Failure("402 You have no quota", http_status=402), "limit"),
        (Failure("Internal error", -32603, {"details": "Rate limit reached"}), "limit"),
        (Failure("You've hit your org's monthly spend limit"), "limit"),
        (Failure("You’ve hit your monthly spend limit", kind="billing_error"), "limit"),
        (Failure("You exceeded your current quota, please check your plan and billing details.", 429), "limit"),
        (Failure("Quota exceeded. Check your plan and billing details.", kind="usageLimitExceeded"), None),
        (Failure("To use Codex with your ChatGPT plan, upgrade to Plus", kind="usageLimitExceeded"), None),
        (Failure("Check your plan and billing details. Read the docs: https://platform.openai.com/docs", 429), None),
        (Failure("Insufficient balance or no resource package. Please recharge.", 429), None),
        (Failure("Selected model is at capacity. Please try a different model.", kind="systemError"), "fault"),
        (Failure("usage limit reached", kind="overloaded"), "fault"),
        (Failure("Something", kind="server_error"), "fault"),
        (Failure("Something", http_status=503), "fault"),
        (Failure("API Error: 529 {}"), "fault"),
        (Failure("We're currently experiencing high demand", kind="systemError"), "fault"),
        (Failure("stream disconnected before completion"), "fault"),
        (Failure("connect ECONNREFUSED"), "fault"),
        (Failure("usage limit reached", kind="billing_error"), None),
        (Failure("usage limit reached", -32000), None),
        (Failure("Invalid key, and no quota", http_status=401), None),
        (Failure("Context limit reached"), None),
        (Failure("Line 500 of 503 is not valid"), None),
        (Failure("Internal error", -32603), None),
    ],
)
def test_the_protocol_decides_first_and_the_text_second(failure, expected):
    retryable = classify(failure, NOW)
    assert (retryable and ("limit" if retryable.is_limit else "fault")) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("resets 3pm", "2026-12-27 15:00"),
        ("resets 11:30am (Asia/Colombo)", "2026-12-27 06:00"),
        ("resets 6pm (America/Los_Angeles)", "2026-12-27 02:00"),
        ("Your limit will reset at 12pm.", "2026-12-27 12:00"),
        ("try again at 12:02 PM.", "2026-12-27 12:02"),
        ("try again at 12:02\u202fPM.", "2026-12-27 12:02"),
        ("resets at 15:45 UTC", "2026-12-27 15:45"),
        ("resets 12:55am", "2026-12-27 00:55"),
        ("try again at Dec 30th, 2026 3:04 PM.", "2026-12-30 15:04"),
        ("resets Jan 2 at 9am (Europe/Lisbon)", "2027-01-02 09:00"),
        ("resets Jan 2, 9am", "2027-01-02 09:00"),
        ("Claude AI usage limit reached|1798340400", "2026-12-27 03:00"),
        ("You will regain access on 2027-01-01 at 00:00 UTC.", "2027-01-01 00:00"),
        ("resets at 2026-12-27T05:00:00.123+01:00", "2026-12-27 04:00"),
        ("try again in 4 days 2 hours 5 minutes.", "2026-12-31 03:05"),
        ("Your quota will reset after 2h3m60s.", "2026-12-27 03:04"),
        ("Please retry in 59.5s500ms", "2026-12-27 01:01"),
        ("resets at 11:00 PM GMT-3", "2026-12-27 02:00"),
        ("resets at 11:00 PM (UTC\u221203:00)", "2026-12-27 02:00"),
        ("resets 9am GMT+5:30", "2026-12-27 03:30"),
        ("resets 1pm (Etc/GMT+5)", "2026-12-27 18:00"),
        ("resets 6 p.m. PST", "2026-12-27 02:00"),
        ("resets 6pm PT.", "2026-12-27 02:00"),
        ("It will reset at 2026-12-27 10:00:00 +0800 CST.", "2026-12-27 02:00"),
        ("resets at 2026-12-27T05:00:00Z", "2026-12-27 05:00"),
        ("resets Monday 9am", "2026-12-28 09:00"),
        ("resets on Sat at 9:30 PM America/New_York", "2026-12-27 02:30"),
        ("resets tomorrow at 9am", "2026-12-28 09:00"),
        ("retry after Mon, 28 Dec 2026 09:00:00 GMT", "2026-12-28 09:00"),
        ("resets 3pm at the latest", "2026-12-27 15:00"),
        ("resets 3pm XYZT", None),
        ("try again in 3 months", None),
        ("retry 3 of 5", None),
        ("resets 3pm (Nowhere/Else)", None),
        ("resets Feb 31 at 9am", None),
        ("resets at 25:00", None),
    ],
)
def test_a_reset_is_read_as_people_are_told_it(text, expected):
    assert read_reset(text, NOW, UTC, is_local=True) == (expected and (datetime.fromisoformat(f"{expected}Z"), False))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Usage limit reached for 5 hour. Your limit will reset at 2026-12-27 10:00:00", "2026-12-27 10:00"),
        ("resets 9am (Pacific Time)", "2026-12-27 09:00"),
        ("resets 10am CST", "2026-12-27 02:00"),
        ("resets 12:30am (UTC)", "2026-12-28 00:30"),
        ("resets Sunday 12:30am UTC", "2027-01-03 00:30"),
    ],
)
def test_a_reset_whose_zone_or_day_is_open_is_a_guess(text, expected):
    retryable = classify(Failure(text, kind="rate_limit"), NOW)
    assert (retryable.resets_at, retryable.is_guess) == (datetime.fromisoformat(f"{expected}Z"), True)


def test_a_time_without_a_zone_is_the_agents_own_and_follows_daylight_saving():
    before_the_change = datetime(2027, 3, 27, 23, 0, tzinfo=UTC)
    reset = read_reset("resets 9am", before_the_change, ZoneInfo("Europe/Berlin"), is_local=True)
    assert reset.at == before_the_change + timedelta(hours=8)


@pytest.mark.parametrize(
    ("failure", "minutes"),
    [
        (Failure("resets 3am", kind="rate_limit", rate_limit=REJECTED), 10),
        (Failure("resets 3am", kind="rate_limit", rate_limit=REJECTED | {"status": "allowed_warning"}), 120),
        (Failure("resets 3am", kind="rate_limit", rate_limit=REJECTED | {"resetsAt": 5}), 120),
        (Failure("resets 12:55am", kind="rate_limit"), None),
        (Failure("try again in 400 days", kind="rate_limit"), None),
    ],
)
def test_a_reported_reset_comes_before_a_written_one_and_an_unlikely_one_is_dropped(failure, minutes):
    assert classify(failure, NOW).resets_at == (minutes and NOW + timedelta(minutes=minutes))


PIECES = ["resets ", "try again ", "at ", "in ", "Feb ", "pm", "h", ":", ", ", " (", ")", "|", "-", "T", "UTC", " "]
PIECES += ["GMT", "+", "CST", "Monday ", "9:00", "2027-01-01", "9999-12-31 23:59", "/"]


@given(st.lists(st.sampled_from(PIECES) | st.integers(0, 10**10).map(str) | st.text(max_size=2)).map("".join))
def test_any_text_gives_a_time_ahead_or_none(text):
    reset = classify(Failure(text, kind="rate_limit"), NOW).resets_at
    assert reset is None or reset > NOW
