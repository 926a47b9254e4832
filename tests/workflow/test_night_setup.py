"""What the template does for a person who sets up a night with every default left alone."""

import pytest
from django.urls import reverse

from kandev_queue.models import Entry, Turn
from kandev_queue.queues import locked_queue
from kandev_runner.profiles import save_profile
from kandev_tasks.models import Step, Task
from kandev_workflow.clock import run_due_timers
from kandev_workflow.retries import RetryableFailure
from kandev_workflow.step_prompts import step_prompt
from kandev_workflow.turn_end import finish_turn
from tests.support.forms import Tab, browser_of

BOTH = "{{title}}\n\n{{description}}"
LONG = "Make " + "very " * 30 + "sure"


@pytest.mark.parametrize("prompt", ["Fix the login", LONG])
def test_new_task_starts_the_work_and_the_agent_reads_one_line_once(board, admin, prompt):
    board.use_template()
    Tab(browser_of(admin), reverse("task-new")).save(prompt=prompt)
    assert (Task.objects.get().step.name, Entry.objects.get().content) == ("Implement", prompt)


def test_a_pasted_list_starts_the_work(board, admin):
    board.use_template()
    Tab(browser_of(admin), reverse("board-new-tasks", args=[board.workspace.pk])).save(text="One\nTwo")
    assert list(Task.objects.values_list("step__name", flat=True)) == ["Implement"] * 2


@pytest.mark.parametrize(
    ("template", "title", "description", "sent"),
    [
        (BOTH, "Fix it", "Fix it\n  with care", "Fix it\n\n  with care"),
        (BOTH, "Fix", "Fix it", "Fix\n\nFix it"),
        ("Do: {{description}}", "Fix it", "Fix it", "Do: Fix it"),
        ("# {{title}}\n{{description}}\nTest it.", "Fix it", "Fix it", "# Fix it\n\nTest it."),
    ],
)
def test_only_a_repeated_first_line_is_left_out(template, title, description, sent):
    assert step_prompt(Step(prompt=template), Task(title=title, description=description), "", shell=False) == sent


def test_the_template_warns_of_an_agent_that_asks(board, admin):
    def page():
        return browser_of(admin).get(reverse("steps", args=[board.workspace.pk])).text

    assert "will stop to ask" in page()
    assert " data-asks" in page()
    save_profile(board.agent, approve_all=True)
    assert "will stop to ask" not in page()


def test_a_hand_over_is_told_once_and_names_who_took_over(board, monkeypatch):
    save_profile(board.agent, on_limit="hand_over", fallback_agent=board.other_agent())
    session, told = board.busy_session(), []
    monkeypatch.setattr("kandev.core.events.listeners", [told.append])
    assert session.send()
    with locked_queue(session.identity) as queue:
        finish_turn(queue, session.generation(), Turn.Outcome.FAILED, "No.", retryable=RetryableFailure(is_limit=True))
    run_due_timers()
    assert [str(each.reason) for each in told] == [f"{board.agent} is at its usage limit, so Other has taken over."]
