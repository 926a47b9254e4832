from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from kandev_network.models import HostUse
from kandev_queue.prompts import Sender
from kandev_tasks.models import AgentProfile
from kandev_workflow.conditions import clear_condition, set_condition
from kandev_workflow.dependencies import set_waits, update_waits
from kandev_workflow.models import State
from kandev_workflow.moves import request_move
from kandev_workflow.removal import archive_task
from kandev_workflow.status import status_of, statuses_of
from kandev_worktrees.merges import merge_task

pytestmark = pytest.mark.both_databases


def told(board, task):
    status = status_of(board.fresh(task))
    return status.state, status.reason


def waiting_for(board, other, title="Next"):
    task = board.task(title)
    set_waits(task, [board.fresh(other).pk])
    board.session(task.pk).add("go")
    return task


def test_a_task_goes_from_idle_through_work_and_review_to_done(board, repository):
    session = board.session()
    assert told(board, session) == ("idle", "")
    session.add("go")
    assert told(board, session) == ("working", "Agent is working.")
    board.work(session, "echo new > new.txt")
    assert told(board, session) == ("ready", "It has changes to review.")
    merge_task(board.fresh(session), None)
    assert told(board, session) == ("done", "")
    session.add("and what now?")
    board.work(session)
    assert told(board, session) == ("ready", "Its work has ended.")
    archive_task(session.identity.task_id)
    assert told(board, session) == ("done", "The task is archived.")


def test_unmerged_work_is_done_only_as_a_person_left_it(board, repository):
    session = board.session()
    task = board.fresh(session)
    session.add("go"), board.work(session, "echo new > new.txt")
    request_move(task.pk, board.step("Done").pk, Sender.agent(task.pk))
    assert (board.where(task), *told(board, task)) == ("Done", "ready", "It has changes to review.")
    board.move(task, "Done")
    assert told(board, task)[0] == "done"
    session.add("one more thing"), board.work(session, "echo more > new.txt")
    assert told(board, task)[0] == "ready"


def test_a_chain_that_a_restart_has_cut_needs_a_person_at_its_head(board):
    AgentProfile.objects.update(on_limit="pause")
    first = board.busy_session()
    second = waiting_for(board, first, "Second")
    third = waiting_for(board, second)
    first.restart()
    assert told(board, first) == ("needs_you", "The last turn was interrupted by a restart. 2 tasks wait for it.")
    assert told(board, second) == ("waiting", "It waits for “Task”.")
    assert told(board, third) == ("waiting", "It waits for “Second”.")


def test_a_task_that_is_awaited_and_was_never_started_needs_a_person(board):
    first = board.task()
    waiting_for(board, first)
    assert told(board, first) == ("needs_you", "Nothing was asked of it yet. 1 task waits for it.")


def test_a_failure_counts_in_any_step_until_a_person_moves_the_task(board):
    session = board.busy_session()
    session.finish("failed", reason="No such model.")
    assert told(board, session) == ("needs_you", "The last turn failed. No such model.")
    board.move(session, "Done")
    assert told(board, session) == ("done", "")


def test_a_failure_that_moves_a_task_to_a_step_with_no_agent_still_counts(board):
    board.set_step("In progress", board.agent, prompt="Do it", on_failure="Review")
    task = board.task()
    board.move(task, "In progress")
    board.play(task, "failed", reason="Out of ideas.")
    assert (board.where(task), *told(board, task)) == ("Review", "needs_you", "The last turn failed. Out of ideas.")


def test_prompts_that_were_stuck_do_not_keep_a_finished_card_from_being_done(board):
    session = board.busy_session("next")
    session.finish("failed", reason="Broken.")
    assert status_of(board.fresh(session)).cause == "paused"
    board.move(session, "Done")
    assert told(board, session)[0] == "done"
    session.add("one more thing")
    assert told(board, session)[0] == "needs_you"


def test_a_loop_of_failed_tests_says_so(board):
    board.use_template()
    task = board.task()
    board.move(task, "Implement")
    for _ in range(5):
        board.play(task), board.play(task, "failed")
    board.play(task)
    assert told(board, task) == ("needs_you", "The tests failed 5 times.")


def test_a_start_time_is_a_wait_only_while_there_is_something_to_start(board):
    session, at = board.session(), timezone.now() + timedelta(hours=1)
    session.do("resume_at", at=at.isoformat())
    assert told(board, session)[0] == "idle"
    session.add("later")
    status = status_of(board.fresh(session))
    assert (status.state, status.until) == ("waiting", at)


def test_another_app_s_condition_stands_until_it_is_cleared_or_a_turn_runs(board):
    session = board.session()
    task = board.fresh(session)
    assert set_condition(task, "checks", State.NEEDS_YOU, "A check failed.")
    assert not set_condition(task, "checks", State.NEEDS_YOU, "A check failed.")
    assert told(board, task) == ("needs_you", "A check failed.")
    session.add("mend it")
    assert told(board, task)[0] == "working"
    session.run_dry()
    clear_condition(task, "checks")
    assert told(board, task)[0] == "ready"


def test_more_tasks_take_no_more_queries(board):
    def queries():
        failed = board.busy_session()
        failed.finish("failed", reason="No.")
        board.busy_session(), board.paused_session("held"), waiting_for(board, failed)
        ids = list(board.workspace.tasks.values_list("pk", flat=True))
        with CaptureQueriesContext(connection) as captured:
            assert len(statuses_of(ids)) == len(ids)
        return len(captured)

    assert queries() == queries() == queries()


def test_a_done_card_whose_unmerged_work_is_awaited_needs_a_person_until_it_is_merged(board, repository):
    first = board.task()
    board.checkout(first).commit("Work", {"new.txt": "new\n"})
    second = waiting_for(board, first)
    board.move(first, "Done")
    update_waits()
    assert told(board, first) == ("needs_you", "Some of its work is not merged. 1 task waits for it.")
    merge_task(board.fresh(first), None)
    update_waits()
    assert (told(board, first)[0], told(board, second)[0]) == ("done", "working")


def test_prompts_that_wait_for_an_archived_task_need_a_person_in_any_step(board):
    first = board.task()
    second = waiting_for(board, first)
    board.move(second, "Done")
    archive_task(first.pk)
    update_waits()
    assert status_of(second).cause == "abandoned"


def test_a_failure_names_the_hosts_that_its_turn_was_refused(board):
    session = board.session()
    task = board.fresh(session)
    HostUse.objects.create(task=task, host="earlier.test", allowed=False, refused_at=timezone.now())
    session.add("go"), session.send()
    HostUse.objects.create(task=task, host="packages.test", allowed=False, refused_at=timezone.now())
    session.finish("failed", reason="Exit status 1")
    assert told(board, task)[1] == "The last turn failed. Exit status 1. Its sandbox may not reach packages.test."
