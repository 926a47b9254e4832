"""Budgets of turns, tokens and cost. The test plays the runner, and turns the clock."""

from datetime import timedelta

import pytest
from django.db.models import F

from kandev.core.events import listeners
from kandev.server.takeover import take_over
from kandev_queue.budgets import PERIOD
from kandev_queue.controls import stop
from kandev_queue.models import DeletedCost, QueueState, Turn
from kandev_queue.queues import locked_queue
from kandev_queue.usage import usage_by_day, usage_of
from kandev_sessions.models import Message
from kandev_workflow.clock import run_due_timers
from kandev_workflow.removal import delete_task
from kandev_workflow.status import status_of
from kandev_workflow.workspaces import update_workspace
from tests.support.races import Racer
from tests.support.waiting import wait_for

pytestmark = pytest.mark.both_databases

HELD = ("paused_reason", "resume_reason", "paused_detail")


def report(line, total=None, currency="USD", *, finish=True):
    assert line.send()
    data = {"used": 700, "size": 1000, "cost": total and {"amount": total, "currency": currency}}
    with locked_queue(line.identity) as queue:
        queue.record(Message(kind="usage", data=data, turn_generation=line.generation()))
    if finish:
        line.finish()


def session_with(board, prompts):
    session = board.session()
    for name in prompts:
        session.add(name)
    return session


def set_budget(board, **budgets):
    update_workspace(board.workspace, **budgets)
    run_due_timers()


def test_past_the_budget_the_work_waits_and_goes_on_when_it_is_raised(board):
    set_budget(board, daily_budget=1)
    session = session_with(board, "ABCDE")
    report(session)
    assert usage_of(Turn.objects.all()).costs == ()
    # The third figure is from a conversation that was cleared.
    report(session, 0.4), report(session, 0.7), report(session, 0.3)
    figures = "Cost in the last 24 hours: 1.00 USD. The budget is 1.00 USD."
    assert (session.status(*HELD), session.waiting()) == (("over_budget", "over_budget", figures), ["E"])
    status = status_of(board.fresh(session))
    assert (status.state, status.reason, status.until) == ("waiting", figures, QueueState.objects.get().resume_at)
    # Midnight may fall between the turns.
    Turn.objects.update(closed_at=(last := Turn.objects.latest("pk").closed_at))
    today = usage_by_day(Turn.objects.all())[last.date()]
    assert (today.turns, today.context, today.tokens, today.costs) == (4, 700, 2800, (("USD", pytest.approx(1)),))

    session.do("drain")
    assert session.status("paused_reason") == ("over_budget",)
    assert list(Message.objects.filter(kind="notice").values_list("text", flat=True)) == [figures]
    set_budget(board, daily_budget=0.5)
    assert session.status("paused_detail")[0].endswith("The budget is 0.50 USD.")
    set_budget(board, daily_budget=2)
    assert (session.starting(), session.status(*HELD)) == (["E"], (None, None, ""))


@pytest.mark.parametrize("budget", [{"daily_turns": 2}, {"daily_tokens": 1400}, {"daily_budget": 2}])
def test_each_budget_rolls_over_and_survives_the_deletion_of_a_running_task(board, budget):
    set_budget(board, **budget)
    gone = session_with(board, "AB")
    report(gone, 1), report(gone, 2, finish=False)
    delete_task(gone.identity.task_id)
    session = session_with(board, "C")
    first = DeletedCost.objects.order_by("closed_at").first()
    assert QueueState.objects.get().resume_at == first.closed_at + PERIOD
    DeletedCost.objects.update(closed_at=F("closed_at") - PERIOD + timedelta(hours=1))
    run_due_timers()
    assert session.waiting() == ["C"]
    DeletedCost.objects.filter(pk=first.pk).update(closed_at=F("closed_at") - timedelta(hours=1))
    run_due_timers()
    assert session.starting() == ["C"]


def test_two_currencies_are_never_added(board):
    set_budget(board, daily_budget=151)
    session = session_with(board, "ABCD")
    report(session, 1), report(session, 150, "JPY")
    assert session.starting() == ["C"]
    report(session, 151, "JPY")
    assert session.status("paused_detail") == ("Cost in the last 24 hours: 151.00 JPY. The budget is 151.00 JPY.",)


def test_a_freed_turn_goes_to_one_task_and_the_others_are_not_told_again(board, monkeypatch):
    told = []
    monkeypatch.setattr("kandev.core.events.listeners", [*listeners, told.append])
    set_budget(board, daily_turns=1)
    sessions = [session_with(board, name) for name in "ABC"]
    assert [each.starting() for each in sessions] == [["A"], [], []]
    set_budget(board, daily_turns=2)
    assert [each.starting() for each in sessions] == [["A"], ["B"], []]
    assert [str(each.reason) for each in told] == ["Turns in the last 24 hours: 1. The budget is 1."] * 2
    set_budget(board, daily_turns=None)
    assert sessions[2].starting() == ["C"]


def test_two_tasks_do_not_both_get_the_last_turn(board):
    set_budget(board, daily_turns=1)
    first, second = board.session(), board.session()
    ahead = Racer(lambda: first.add("A"), pause_at='INSERT INTO "kandev_queue_turn"')
    behind = Racer(lambda: second.add("B"))
    behind.blocks()
    ahead.result(), behind.result()
    assert (first.starting(), second.waiting()) == (["A"], ["B"])


def test_a_budget_of_zero_has_no_end_until_it_is_removed(board):
    set_budget(board, daily_budget=0)
    session = session_with(board, "A")
    run_due_timers()
    assert session.status("paused_reason", "resume_at") == ("over_budget", None)
    assert status_of(board.fresh(session)).state == "needs_you"
    set_budget(board, daily_budget=None)
    assert session.starting() == ["A"]


@pytest.mark.parametrize(
    "hold",
    [
        lambda line: stop(line.identity),
        lambda line: line.do("resume_at", at=None),
        lambda line: line.do("auto_run.set", enabled=False),
        lambda line: line.do("resume_at", at=(Turn.objects.get().closed_at + 2 * PERIOD).isoformat()),
        lambda line: take_over(),
    ],
)
def test_removing_a_budget_lifts_no_other_hold(board, hold):
    set_budget(board, daily_turns=1)
    session = session_with(board, "AB")
    report(session)
    hold(session)
    set_budget(board, daily_turns=None)
    assert session.waiting() == ["B"]


def test_a_restarted_agent_counts_its_cost_from_zero_and_its_tokens_are_its_own_figure(project):
    route = f"/api/workspaces/{project.workspace['id']}"
    project.server.ok("PATCH", route, daily_budget=1)
    project.touch("resumes")
    session = project.session(project.add_agent("Pausing", on_limit="pause"))
    project.add(session, "[spend 0.25] [exit]")
    wait_for(lambda: project.said(session, "notice"), "the exit")
    project.add(session, "[spend 0.75]", "C")
    wait_for(lambda: project.status(session)["paused_reason"] == "over_budget", "the hold")
    assert project.status(session)["paused_detail"].startswith("Cost in the last 24 hours: 1.00 USD.")
    # The turn that was cut off counts its context.
    project.server.ok("PATCH", route, daily_budget=None, daily_tokens=5000)
    wait_for(lambda: "Tokens in the last 24 hours: 6200." in project.status(session)["paused_detail"], "new figures")
    project.server.ok("PATCH", route, daily_tokens=None)
    wait_for(lambda: "C" in project.prompts(), "the held prompt")
