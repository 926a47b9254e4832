import contextlib
from datetime import UTC, datetime

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from kandev.core.errors import Invalid
from kandev_queue.models import Turn
from kandev_queue.queues import locked_queue
from kandev_schedules import scheduler
from kandev_schedules.attention import needing_attention
from kandev_schedules.cron import clean_cron, next_runs
from kandev_schedules.models import Schedule
from kandev_schedules.schedules import save_schedule
from kandev_sessions.models import Session
from kandev_tasks.models import Task
from kandev_workflow.retries import RetryableFailure
from kandev_workflow.steps import delete_step, save_step
from kandev_workflow.turn_end import finish_turn
from kandev_workflow.workspaces import update_workspace
from tests.support.forms import Tab, browser_of
from tests.support.queues import LocalSession
from tests.support.races import Racer

NIGHTLY = {"name": "Nightly", "cron": "0 2 * * *", "title": "Update the dependencies"}


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.fixture
def until(monkeypatch):
    """It is 2031-01-01 12:00. `until(time)` moves the clock there, and runs what is due."""
    now = at("2031-01-01 12:00")
    monkeypatch.setattr(timezone, "now", lambda: now)

    def run(text):
        nonlocal now
        now = at(text)
        while scheduler.run_earliest() == 0:
            pass

    return run


@pytest.fixture
def step(local):
    return save_step(local.workspace.pk, name="Work", agent_id=local.agent.pk, prompt="{{title}}: {{description}}")


@pytest.fixture
def schedule(local, member, step, until):
    return save_schedule(member, local.workspace.pk, **NIGHTLY, description="All of them", step_id=step.pk)


def state():
    return Schedule.objects.values_list("last_outcome", "next_run_at").get()


@pytest.mark.both_databases
def test_run_creates_one_task_and_starts_its_step(local, schedule, step, until):
    until("2031-01-02 01:59:59")
    assert not Task.objects.exists()
    until("2031-01-02 02:00")
    assert Task.objects.get().step == step
    assert LocalSession(local, Session.objects.get()).starting() == ["Update the dependencies: All of them"]
    assert state() == ("created", at("2031-01-03 02:00"))


@pytest.mark.both_databases
def test_missed_runs_become_one(member, local, until):
    save_schedule(member, local.workspace.pk, **NIGHTLY)
    until("2031-02-10 09:00")
    assert Task.objects.count() == 1
    assert state() == ("created", at("2031-02-11 02:00"))


@pytest.mark.both_databases
def test_run_is_skipped_while_the_last_task_works_or_has_prompts_held(local, schedule, until):
    until("2031-01-02 02:00")
    session = LocalSession(local, Session.objects.get())
    until("2031-01-03 02:00")
    assert state() == ("still_working", at("2031-01-04 02:00"))
    session.send()
    session.add("more")
    session.finish("failed")
    until("2031-01-04 02:00")
    assert Task.objects.count() == 1
    session.do("auto_run.set", enabled=True)
    session.run_dry()
    until("2031-01-05 02:00")
    assert Task.objects.count() == 2


@pytest.mark.both_databases
def test_run_is_skipped_while_the_last_task_waits_out_a_usage_limit(local, schedule, until):
    until("2031-01-02 02:00")
    session = LocalSession(local, Session.objects.get())
    session.send()
    with locked_queue(session.identity) as queue:
        limit = RetryableFailure(is_limit=True, resets_at=at("2031-01-05 00:00"))
        finish_turn(queue, session.generation(), Turn.Outcome.FAILED, "At the limit", retryable=limit)
    until("2031-01-03 02:00")
    assert (state()[0], Task.objects.count()) == ("still_working", 1)


@pytest.mark.both_databases
def test_schedule_without_its_step_or_its_author_says_so_and_can_be_mended(local, admin, schedule, step, until):
    def troubles():
        return [need.reason.split(".")[0] for need in needing_attention(admin)]

    assert troubles() == []
    delete_step(local.workspace.pk, step.pk)
    assert troubles() == ["It cannot run, because its step was deleted"]
    until("2031-01-02 02:00")
    assert state()[0] == "no_step"
    save_schedule(schedule.author, local.workspace.pk, schedule.pk, step_id=local.workspace.steps.first().pk)
    update_workspace(local.workspace, members=[admin])
    until("2031-01-03 02:00")
    assert (state()[0], Task.objects.count()) == ("no_author", 0)
    assert troubles() == ["It cannot run, because whoever saved it has left the workspace"]
    save_schedule(admin, local.workspace.pk, schedule.pk)
    assert troubles() == []
    until("2031-01-04 02:00")
    assert Task.objects.count() == 1


@pytest.mark.both_databases
def test_schedule_that_fails_holds_up_no_other(local, member, schedule, until):
    Schedule.objects.update(timezone="Gone/Since")
    save_schedule(member, local.workspace.pk, **NIGHTLY | {"name": "Other", "cron": "0 3 * * *"})
    until("2031-01-02 03:00")
    assert [each.last_outcome for each in Schedule.objects.all()] == ["failed", "created"]


@pytest.mark.both_databases
def test_two_runners_create_one_task(local, member, until, monkeypatch):
    schedule = save_schedule(member, local.workspace.pk, **NIGHTLY)
    monkeypatch.setattr(timezone, "now", lambda: schedule.next_run_at)
    first = Racer(scheduler.run_earliest, 'INSERT INTO "kandev_tasks_task"')
    second = Racer(scheduler.run_earliest)
    assert second.blocks()
    first.result()
    second.result()
    assert Task.objects.count() == 1


@pytest.mark.both_databases
def test_edit_keeps_a_due_run_and_time_spent_off_is_not_made_up(local, member, schedule, until):
    def save(**fields):
        return save_schedule(member, local.workspace.pk, schedule.pk, **fields).next_run_at

    Schedule.objects.update(next_run_at=at("2031-01-01 02:00"))
    assert save(**NIGHTLY | {"title": "Renamed"}) == at("2031-01-01 02:00")
    assert save(timezone="Asia/Tokyo") == at("2031-01-01 17:00")
    assert save(is_active=False) is None
    until("2031-03-01 12:00")
    assert save(is_active=True) == at("2031-03-01 17:00")
    assert not Task.objects.exists()


@pytest.mark.both_databases
def test_idle_loop_makes_one_query(schedule):
    with CaptureQueriesContext(connection) as queries:
        assert scheduler.run_earliest() == scheduler.POLL_SECONDS
    assert len(queries) == 1


@pytest.mark.both_databases
def test_api_is_for_members(local, api, member, stranger, until):
    route = f"/api/workspaces/{local.workspace.pk}/schedules"
    made = api(member).post(route, NIGHTLY | {"timezone": "america/new york", "next_run_at": "2000-01-01T00:00Z"})
    assert made.status_code == 201
    assert (made.data["timezone"], made.data["next_run_at"]) == ("America/New_York", "2031-01-02T07:00:00+00:00")
    assert (made.data["step_id"], made.data["is_active"]) == (local.workspace.steps.first().pk, True)
    assert api(member).get(route).data == {"schedules": [made.data]}
    one = f"{route}/{made.data['id']}"
    for fields, cause in [
        ({"cron": "0 25 * * *"}, "the hour"),
        ({"timezone": "../etc/passwd"}, "no such time zone"),
        ({"timezone": "Europe"}, "no such time zone"),
        ({"step_id": "other"}, "no such step"),
        ({"title": " "}, "title"),
    ]:
        for answer in (api(member).post(route, NIGHTLY | fields), api(member).patch(one, fields)):
            assert answer.status_code == 400
            assert cause in answer.data["error"]
    outsider = api(stranger)
    answers = [outsider.get(route), outsider.post(route, NIGHTLY), outsider.patch(one, {}), outsider.delete(one)]
    assert {each.status_code for each in answers} == {404}
    assert api(member).patch(one, {"is_active": False}).data["next_run_at"] is None
    assert api(member).delete(one).status_code == 204
    assert api(member).get(one).status_code == 404


def test_form_acts_once_and_keeps_another_tabs_edit(local, member, step):
    route = f"/workspaces/{local.workspace.pk}/schedules"
    adding = Tab(browser_of(member), f"{route}/new")
    assert [adding.save(**NIGHTLY, timezone="UTC").status_code for _ in range(2)] == [302, 302]
    first, second = (Tab(browser_of(member), f"{route}/{Schedule.objects.get().pk}") for _ in range(2))
    first.save(cron="@weekly")
    second.save(is_active=[])
    assert Schedule.objects.values_list("cron", "is_active", "step").get() == ("@weekly", False, step.pk)


@pytest.mark.parametrize(
    ("cron", "cause"),
    [
        ("0 2 * *", "five fields"),
        ("0 0 2 * * *", "five fields"),
        ("0 2 * * * /usr/bin/backup", "five fields"),
        ("@reboot", "five fields"),
        ("60 * * * *", "the minute"),
        ("*/0 * * * *", "the minute"),
        ("0 2 30 2 *", "the day"),
        ("0 2 * 13 *", "the month"),
        ("0 2 * * Monday", "the weekday"),
        ("0 2 */20 * 1#2", "never comes"),
    ],
)
def test_bad_cron_line_is_refused_with_its_cause(cron, cause):
    with pytest.raises(Invalid, match=cause):
        clean_cron(cron)


def test_cron_line_is_taken_as_it_is_pasted():
    assert clean_cron(" '0\t2\u00a0*  * mon-fri'\n") == "0 2 * * mon-fri"


@given(st.lists(st.just("*") | st.text("*/,-#LW?0123²", min_size=1, max_size=4), min_size=5, max_size=5))
def test_any_line_is_refused_or_has_a_next_run(fields):
    with contextlib.suppress(Invalid):
        assert next_runs(clean_cron(" ".join(fields)), "Europe/Lisbon", timezone.now(), 1)


@pytest.mark.parametrize(
    ("after", "runs"),
    [
        pytest.param("2031-03-29 12:00", ["2031-03-30 01:00", "2031-03-31 00:30"], id="02:30 is skipped"),
        pytest.param("2031-10-25 12:00", ["2031-10-26 00:30", "2031-10-27 01:30"], id="02:30 comes twice"),
        pytest.param("2031-10-26 01:10", ["2031-10-27 01:30", "2031-10-28 01:30"], id="in its second coming"),
    ],
)
def test_daylight_saving_neither_drops_nor_doubles_a_run(after, runs):
    assert next_runs("30 2 * * *", "Europe/Berlin", at(after), 2) == [at(each) for each in runs]
