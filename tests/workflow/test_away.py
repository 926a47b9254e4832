"""Home's "While you were away"."""

import re

import pytest
from django.utils.html import strip_tags

from kandev_notifications import away_summary
from kandev_queue.models import Turn
from kandev_tasks.models import Task
from kandev_workflow.attempts.kept_attempt import keep_attempt
from kandev_workflow.attempts.new_attempts import begin_attempts
from kandev_workflow.removal import archive_task
from kandev_workflow.task_start import Choice
from kandev_worktrees.merges import merge_task
from tests.support.forms import browser_of


def summary(user):
    found = re.search(r'<section class="stack" id="away".*?</section>', browser_of(user).get("/").text, re.DOTALL)
    return re.sub(r"\d+:\d\d:\d\d", "TIME", " ".join(strip_tags(found[0]).split())) if found else ""


def test_it_tells_what_ran_what_changed_how_the_tests_went_and_the_cost(board, repository, admin, member, stranger):
    board.use_template()
    task = board.task("Add a line")
    board.move(task, "Implement")
    board.work(task, "echo a > new.txt")
    board.work(task, outcome="failed")
    board.work(task, "echo b >> new.txt")
    board.work(task)
    usage = "4 turns · TIME · Cost:"
    assert summary(member) == (
        f"While you were away {usage} — Mark as read "
        f"Add a line Agent, Shell · {usage} — Review Tests passed 1 turn failed 1 file +2 −0"
    )
    Turn.objects.filter(session__agent=board.agent).update(cost=0.25, currency="USD")
    merge_task(board.fresh(task), admin)
    assert re.search(rf"{usage} 0.50 USD Review Merged Tests passed 1 turn failed .*\+2 −0$", summary(member))
    assert summary(stranger) == ""


@pytest.mark.both_databases
def test_attempts_are_one_line_with_the_cost_of_all_even_once_one_is_kept(board, member):
    begin_attempts(board.user, board.workspace, "Try", "Go", [Choice(board.agent), Choice(board.other_agent())])
    attempts = list(Task.objects.all())
    for task in attempts:
        board.play(task)
    Turn.objects.update(cost=0.25, currency="USD")
    usage = "2 turns · TIME · Cost: 0.50 USD"
    line = f"While you were away {usage} Mark as read Try Agent, Other · {usage} Backlog"
    assert summary(member) == f"{line} 2 attempts"
    keep_attempt(attempts[0].pk)
    assert summary(member) == line
    archive_task(attempts[0].pk)
    assert summary(member) == ""


def test_marking_it_read_keeps_what_has_ended_since_the_page_was_drawn(board, admin, member, monkeypatch):
    monkeypatch.setattr(away_summary, "MOST_TASKS", 2)

    def run(title):
        session = board.session(board.task(title).pk)
        session.add("Go")
        session.run_dry()
        return away_summary.summary_for(member).until.isoformat()

    stale, shown, _ = run("First"), run("Second"), run("Third")
    assert re.search("Second.*Third.*1 more task ran", summary(member))
    for until in (shown, stale):
        assert browser_of(member).post("/home/read", {"until": until}).status_code == 204
    assert [story.task.title for story in away_summary.summary_for(member).stories] == ["Third"]
    assert away_summary.summary_for(admin).usage.turns == 3
