"""Usage limits, passing faults and start times. The test plays the runner, and turns the clock."""

from datetime import timedelta

import pytest
from django.utils import timezone

from kandev.server.takeover import take_over
from kandev_queue.holds import limited
from kandev_queue.models import Entry, Limit, QueueState, Turn
from kandev_queue.queues import locked_queue
from kandev_queue.timers import GO_ON
from kandev_runner.profiles import save_profile
from kandev_workflow.clock import run_due_timers
from kandev_workflow.retries import AFTER_RESET, PASSING_FAULT, RetryableFailure, retry_or_pause, update_retry_state
from kandev_workflow.turn_end import finish_turn
from tests.support.races import Racer


@pytest.fixture
def board(board):
    save_profile(board.agent, on_limit="wait")
    return board


def limit(hours=2):
    return RetryableFailure(
        is_limit=True, resets_at=hours and timezone.now().replace(microsecond=0) + timedelta(hours=hours)
    )


def fail_turn(line, retryable):
    assert line.send()
    with locked_queue(line.identity) as queue:
        finish_turn(queue, line.generation(), Turn.Outcome.FAILED, "It failed.", retryable=retryable)


def resume_at(line):
    return QueueState.objects.get(pk=line.identity.session_id).resume_at


def let_time_pass():
    Limit.objects.update(until=timezone.now())
    QueueState.objects.exclude(resume_at=None).update(resume_at=timezone.now())
    run_due_timers()


def hold(line):
    return (line.status()["hold"] or {}).get("reason")


def set_time(api, line, at):
    body = {"session_incarnation_id": line.identity.session_incarnation_id, "at": at}
    return api(line.local.user).post(f"/api/sessions/{line.identity.session_id}/resume-at", body, format="json")


def test_a_limit_holds_the_whole_profile_until_its_reset_and_then_asks_the_agent_to_go_on(board):
    session, other, retryable = board.busy_session("B"), board.session(), limit()
    fail_turn(session, retryable)
    other.add("C")
    assert run_due_timers() == resume_at(session) == resume_at(other) == retryable.resets_at + AFTER_RESET
    assert (hold(session), hold(other), session.waiting(), other.waiting()) == (
        "usage_limit",
        "usage_limit",
        ["B"],
        ["C"],
    )

    let_time_pass()
    assert session.run_dry() == ["running", f"{GO_ON}\n\n```\nrunning\n```", "B"]
    assert (other.run_dry(), Limit.objects.count()) == (["C"], 0)


def test_two_runners_ask_only_once_to_go_on(board):
    line = board.busy_session()
    fail_turn(line, limit())
    QueueState.objects.update(resume_at=timezone.now())
    Limit.objects.update(until=timezone.now())
    late = Racer(run_due_timers, pause_at="^BEGIN|^SELECT .*FOR NO KEY UPDATE")
    run_due_timers()
    fail_turn(line, limit())
    late.result()
    assert (resume_at(line) > timezone.now(), Entry.objects.count()) == (True, 0)


def test_a_stored_profile_pauses_as_before_and_can_be_told_to_continue_at_the_reset(board, api):
    save_profile(board.agent, on_limit="pause")
    session, other, retryable = board.busy_session("B"), board.session(), limit()
    fail_turn(session, retryable)
    other.add("C")
    assert (session.status("paused_reason", "resume_at"), other.starting()) == (("turn_failed", None), ["C"])

    assert set_time(api, session, session.status()["limit_resets_at"]).status_code == 200
    assert resume_at(session) == retryable.resets_at + AFTER_RESET
    let_time_pass()
    assert [text[:11] for text in session.run_dry()] == ["running", "[Automatic]", "B"]


def test_without_a_stated_reset_the_delay_grows_and_the_request_to_go_on_does_not(board):
    session, minutes = board.busy_session(), []
    for _ in range(8):
        fail_turn(session, limit(None))
        minutes.append(round((resume_at(session) - timezone.now()).total_seconds() / 60))
        let_time_pass()
    assert minutes == [1, 2, 4, 8, 16, 32, 60, 60]
    assert len(set(session.sent()[1:])) == 1


def test_a_guessed_reset_may_shorten_the_delay_and_never_lengthens_it(board):
    session, minutes = board.busy_session(), []
    for guess in (540, 540, 540, 3):
        fail_turn(
            session, RetryableFailure(is_limit=True, resets_at=timezone.now() + timedelta(minutes=guess), is_guess=True)
        )
        minutes.append(round((resume_at(session) - timezone.now()).total_seconds() / 60))
        assert session.status()["limit_resets_at"] is None
        let_time_pass()
    assert minutes == [1, 2, 4, 3]


@pytest.mark.parametrize("action", ["drain", "auto_run.set", "send_now"])
def test_a_person_can_try_now_and_a_success_frees_the_others(board, action):
    session, other = board.busy_session("B"), board.session()
    fail_turn(session, limit())
    other.add("C")
    session.do(action, **{"auto_run.set": {"enabled": True}, "send_now": {"scope": "all"}}.get(action, {}))
    assert sorted(text[:11] for text in session.run_dry()) == ["B", "[Automatic]", "running"]
    run_due_timers()
    assert other.starting() == ["C"]


def test_a_limit_is_set_and_lifted_for_the_rest_of_the_same_transaction(board):
    line = board.busy_session("next")
    with locked_queue(line.identity) as queue:
        turn, retryable = queue.turn(), limit()
        assert limited(queue) is None
        retry_or_pause(queue, turn, retryable, "")
        assert limited(queue).until == retryable.resets_at + AFTER_RESET
        turn.outcome, turn.sent_at = Turn.Outcome.COMPLETED, timezone.now() + timedelta(seconds=1)
        update_retry_state(queue, turn, None)
        assert limited(queue) is None


def test_a_turn_that_began_before_the_limit_does_not_lift_it(board):
    line, earlier = board.busy_session(), board.busy_session("next")
    fail_turn(line, limit())
    earlier.finish()
    assert hold(earlier) == "usage_limit"


@pytest.mark.parametrize("way", ["stop", "null"])
def test_a_cancelled_wait_leaves_the_queue_paused(board, api, way):
    session = board.busy_session("B")
    fail_turn(session, limit())
    assert session.do("stop")["stopped"] if way == "stop" else set_time(api, session, None).status_code == 200
    let_time_pass()
    assert session.status("resume_at", "auto_run", "state") == (None, False, "idle")
    assert session.status()["unfinished_message_id"]


def test_a_passing_fault_gets_three_tries_and_no_setback_is_a_failed_step(board):
    board.set_step("Backlog", on_failure="Review")
    session = board.busy_session("B")
    for retryable in [PASSING_FAULT, limit(), PASSING_FAULT, PASSING_FAULT]:
        fail_turn(session, retryable)
        let_time_pass()
    fail_turn(session, PASSING_FAULT)
    assert (session.status("paused_reason", "resume_at"), board.history(session)) == (("turn_failed", None), [])


def test_an_interrupted_turn_goes_on_and_an_interrupted_test_runs_again(board):
    board.use_template()
    task = board.task()
    board.move(task, "Implement")
    for expected in [GO_ON, "make test"]:
        session = board.current(task)
        session.send(), session.restart()
        assert hold(session) == "passing_fault"
        let_time_pass()
        assert board.play(task).startswith(expected)
    assert board.where(task) == "Review"


def test_a_limit_hands_over_unless_the_fallback_has_one_too(board):
    fallback = board.other_agent(on_limit="hand_over", fallback_agent=board.agent)
    save_profile(board.agent, on_limit="hand_over", fallback_agent=fallback)
    line, other = board.busy_session("B"), board.session()
    fail_turn(line, limit())
    other.add("C")
    run_due_timers()
    heir = board.current(line)
    assert (heir.agent, heir.waiting(), board.current(other).starting()) == (fallback, ["B"], ["C"])
    assert heir.starting()[0].startswith(GO_ON)

    fail_turn(heir, limit(3))
    run_due_timers()
    assert (board.current(line).agent, hold(heir), resume_at(line)) == (fallback, "usage_limit", None)


def test_a_start_time_holds_any_queue_and_null_lets_it_go(board, api):
    session = board.session()
    assert set_time(api, session, (timezone.now() + timedelta(hours=1)).isoformat()).data["resume_at"]
    session.add("A")
    run_due_timers()
    assert hold(session) == "start_time"
    assert set_time(api, session, "soon").status_code == set_time(api, session, "2999-01-01T00:00Z").status_code == 400
    set_time(api, session, None)
    assert session.starting() == ["A"]


def test_a_time_that_is_put_off_just_as_it_comes_still_holds(board, api):
    session, later = board.session(), (timezone.now() + timedelta(hours=1)).isoformat()
    set_time(api, session, later)
    session.add("A")
    QueueState.objects.update(resume_at=timezone.now())
    clock = Racer(run_due_timers, pause_at="^BEGIN|FOR NO KEY UPDATE")
    set_time(api, session, later)
    clock.result()
    assert hold(session) == "start_time"


def test_a_restored_copy_goes_on_with_nothing(board):
    limited, running = board.busy_session(), board.busy_session()
    fail_turn(limited, limit())
    assert take_over() == 2
    let_time_pass()
    for line in (limited, running):
        assert line.status("state", "paused_reason", "count") == ("idle", "interrupted", 0)


def test_the_end_of_a_limit_leaves_a_stopped_backlog_held(board):
    stopped = board.busy_session("B")
    stopped.do("stop"), stopped.finish()
    fail_turn(board.busy_session(), limit())
    stopped.add("undo that", after_stop=True)
    let_time_pass()
    assert (stopped.run_dry(), stopped.waiting()) == (["running", "undo that"], ["B"])


def test_auto_run_off_and_on_during_a_wait_skips_nothing(board):
    session = board.busy_session("B")
    fail_turn(session, limit())
    session.do("auto_run.set", enabled=False), session.do("auto_run.set", enabled=True)
    assert [text[:11] for text in session.run_dry()] == ["running", "[Automatic]", "B"]


def test_a_reset_that_never_comes_is_tried_less_and_less_often(board):
    line, minutes = board.busy_session(), []
    for _ in range(4):
        fail_turn(line, limit(0.001))
        minutes.append(round((resume_at(line) - timezone.now()).total_seconds() / 60))
        let_time_pass()
    assert minutes == [0, 0, 4, 8]
