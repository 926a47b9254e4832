"""Each event, from the write that causes it."""

import pytest

from kandev.server.takeover import take_over
from kandev_notifications.models import Notice
from kandev_schedules.models import Schedule
from kandev_schedules.schedules import save_schedule
from kandev_tasks.loop_limit import LOOP_LIMIT, allow_agent_prompt
from kandev_tasks.models import Task
from kandev_workflow.steps import save_step

pytestmark = pytest.mark.one_database


def told():
    return list(Notice.objects.order_by("pk").values_list("event", "reason"))


def test_stopped_loop_is_told_once(desk, target):
    task = desk.task()
    for _ in range(LOOP_LIMIT + 3):
        allow_agent_prompt(task)
    assert told() == [("loop_stopped", Task.Attention.MESSAGE_LOOP.label)]


def test_restored_copy_repeats_no_message_and_no_schedule(desk, admin, target):
    test_stopped_loop_is_told_once(desk, target)
    desk.busy_line("waiting")
    save_schedule(admin, desk.workspace.pk, name="Nightly", cron="@daily", title="Task")
    take_over()
    assert told() == []
    assert Schedule.objects.values_list("is_active", "last_outcome").get() == (False, "restored")


def test_task_is_ready_for_review_only_when_its_work_has_run_out(desk, target):
    line = desk.busy_line("second")
    line.finish()
    assert told() == []
    line.run_dry()
    assert told() == [("review", "")]


def test_failed_last_turn_is_told_without_its_output_and_a_stop_is_not(desk, target):
    stopped = desk.busy_line("second")
    stopped.do("stop")
    stopped.finish("stopped")
    desk.busy_line().finish("failed", reason="The agent said something private")
    assert told() == [("paused", "The last turn failed.")]


@pytest.mark.parametrize(("prompt", "events"), [("Fix it", []), ("", ["paused"])])
def test_failure_that_a_step_takes_is_told_only_if_nothing_runs_there(desk, target, prompt, events):
    first, second = desk.workspace.steps.all()[:2]
    save_step(desk.workspace.pk, second.pk, prompt=prompt)
    save_step(desk.workspace.pk, first.pk, on_failure_id=second.pk)
    desk.busy_line().finish("failed")
    assert [event for event, _ in told()] == events
