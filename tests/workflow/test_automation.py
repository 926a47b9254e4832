"""What steps do by themselves."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from kandev.core.text import fenced
from kandev_queue.errors import EntryNotFound
from kandev_queue.policy import save_settings
from kandev_tasks.abilities import SHELL
from kandev_tasks.models import AgentProfile, Step, Task
from kandev_workflow.sessions import make_current
from kandev_workflow.step_prompts import step_prompt
from kandev_workflow.tasks import create_task

pytestmark = pytest.mark.both_databases


@pytest.fixture
def task(board):
    """It has just entered Implement."""
    board.use_template()
    task = create_task(board.workspace, "Add up", "Sum two numbers.")
    board.move(task, "Implement")
    return task


def test_a_failure_goes_back_with_its_output_and_success_goes_on(board, task):
    assert board.play(task) == "Add up\n\nSum two numbers."
    assert board.play(task, "failed", output="x" * 9000 + "1 != 2", reason="Exit code 2.") == "make test"
    retry = board.play(task)
    assert retry.endswith("1 != 2\nExit code 2.\n```")
    assert len(retry) < 4200
    assert board.play(task) == "make test"

    moves = [("Implement", "admin"), *((name, "workflow") for name in ("Test", "Implement", "Test", "Review"))]
    assert board.history(task) == moves
    assert board.fresh(task).sessions.count() == 2


def test_after_a_shell_step_the_agent_is_current_again(board, task):
    agent = board.current(task)
    board.session(task.pk, board.other_agent())
    make_current(agent.identity)
    board.play(task)
    board.play(task)
    assert (board.where(task), board.current(task).identity) == ("Review", agent.identity)


def test_prompts_wait_with_their_own_session_across_a_shell_step(board, task, api):
    agent = board.current(task)
    agent.send()
    agent.add("remove the old files")
    board.move(task, "Test")
    agent.finish()
    shell = board.current(task)
    assert (shell.starting(), shell.waiting()) == (["make test"], [])
    assert api(board.user).get(f"/api/tasks/{task.pk}").data["queued_prompt_count"] == 1

    board.play(task, "failed")
    assert agent.status("auto_run", "paused_reason") == (True, None)
    assert board.play(task).startswith("Add up")
    assert board.play(task) == "remove the old files"
    assert shell.sent() == ["make test"]


def test_the_task_moves_on_only_when_its_queue_has_run_dry(board, task):
    board.current(task).add("and also this")
    board.play(task)
    assert board.where(task) == "Implement"
    board.play(task)
    assert board.where(task) == "Test"


def test_a_failure_that_the_step_does_not_handle_pauses(board, task):
    session = board.current(task)
    session.add("next")
    board.play(task, "failed")
    assert (board.where(task), session.status("paused_reason")) == ("Implement", ("turn_failed",))


def test_a_step_can_retry_itself_without_pausing(board, task):
    board.set_step("Implement", board.agent, on_failure="Implement")
    board.current(task).add("next")
    board.play(task, "failed", reason="overloaded")
    assert "overloaded" in board.play(task)
    assert board.play(task) == "next"


@pytest.mark.parametrize("outcome", ["completed", "failed"])
@pytest.mark.parametrize("action", ["stop", "send_now"])
def test_stop_and_send_now_trigger_no_move(board, action, outcome):
    board.set_step("Backlog", on_done="Done", on_failure="Review")
    session = board.busy_session(*["urgent"][: action == "send_now"])
    session.do(action, scope="all")
    session.finish(outcome)
    assert board.history(session) == []


def test_five_automatic_moves_into_one_step_stop_the_loop_until_a_person_acts(board, task):
    for _ in range(5):
        board.play(task)
        board.play(task, "failed")
    assert board.fresh(task).attention == ""
    board.play(task)
    assert (board.where(task), board.fresh(task).attention) == ("Implement", "move_loop")
    assert board.current(task).status("state") == ("idle",)

    board.current(task).add("try another way")
    board.play(task)
    assert (board.where(task), board.fresh(task).attention) == ("Test", "")


def test_a_steps_prompt_goes_first_past_capacity_and_never_runs_in_a_later_step(board):
    save_settings(max_per_session=1)
    board.set_step("In progress", prompt="work")
    board.set_step("Review", prompt="review")
    session = board.paused_session("mine")
    board.move(session, "In progress")
    assert session.waiting() == ["work", "mine"]
    board.move(session, "Review")
    assert session.waiting() == ["review", "mine"]


def test_a_pause_with_nothing_left_to_hold_does_not_hold_the_next_visit(board, task):
    board.current(task).do("stop")
    assert board.current(task).status("paused_reason") == ("stopped",)
    board.move(task, "Backlog")
    board.move(task, "Implement")
    assert board.current(task).starting() == ["Add up\n\nSum two numbers."]


def test_a_chat_during_a_shell_step_says_nothing_about_the_tests(board, task):
    agent = board.current(task)
    board.play(task)
    make_current(agent.identity)
    agent.add("what do the tests cover?")
    board.play(task)
    assert board.where(task) == "Test"


@pytest.mark.parametrize(("outcome", "step"), [("completed", "Review"), ("failed", "Implement")])
def test_a_scripts_result_counts_though_a_person_has_turned_to_the_agent(board, task, outcome, step):
    agent = board.current(task)
    board.play(task)
    shell = board.current(task)
    shell.send()
    make_current(agent.identity)
    shell.finish(outcome)
    assert board.where(task) == step


@pytest.mark.parametrize(("opened", "step"), [("shell", "Test"), ("other", "Implement"), ("other shell", "Implement")])
def test_an_agent_finishes_its_step_beside_a_shell_but_not_after_a_hand_over(board, task, opened, step):
    agent = board.current(task)
    agent.send()
    for name in opened.split():
        board.session(task.pk, board.step("Test").agent if name == "shell" else board.other_agent())
    agent.finish()
    assert board.where(task) == step


def test_a_step_with_no_agent_heeds_only_the_current_session(board):
    board.set_step("Backlog", on_done="Review")
    session = board.session(agent=AgentProfile.objects.get(pk=SHELL))
    session.add("ls")
    session.send()
    board.session(session.identity.task_id).add("implement it")
    session.finish()
    assert board.history(session) == []


def test_a_command_that_fails_behind_a_script_that_passed_does_not_strand_the_task(board, task):
    board.play(task)
    board.current(task).add("sl")
    board.play(task)
    assert (board.play(task, "failed"), board.where(task)) == ("sl", "Review")


def test_after_a_shell_step_the_task_is_back_with_an_agent_that_has_had_no_turn_yet(board, task):
    board.play(task, "failed")
    successor = board.session(task.pk, board.other_agent())
    board.move(task, "Test")
    successor.add("go on")
    board.play(task)
    assert (board.current(task).identity, successor.starting()) == (successor.identity, ["go on"])


def test_a_first_step_with_an_agent_starts_on_a_new_task(board):
    board.set_step("Backlog", board.agent, prompt="Plan {{title}}")
    assert board.current(board.task("it")).starting() == ["Plan it"]
    assert not create_task(board.workspace, "From an agent", automate=False).sessions.exists()


@given(title=st.text(), description=st.text() | st.just(r"{{title}} \1"))
def test_fields_are_filled_in_once_and_never_into_a_script(title, description):
    # A description that repeats its title has a rule of its own.
    title, description = f"A{title}", f"B{description}"
    step, task = Step(prompt="<{{title}}|{{ description }}|{{other}}>"), Task(title=title, description=description)
    assert step_prompt(step, task, "", shell=False) == f"<{title}|{description}|{{{{other}}}}>"
    assert step_prompt(step, task, "failure", shell=True) == step.prompt


@given(st.text("`~ a\n"))
def test_no_output_can_close_its_fence(text):
    [block] = MarkdownIt().parse(fenced(text))
    assert re.sub(r"\s", "", block.content) == re.sub(r"\s", "", text)


def test_a_loop_that_stops_in_a_test_leaves_the_task_with_its_agent_and_tests_what_it_does_next(board, task):
    agent = board.current(task)
    board.move(task, "Test")
    for _ in range(5):
        board.play(task, "failed")
        board.play(task)
    board.play(task, "failed")
    assert (board.where(task), board.fresh(task).attention) == ("Test", "move_loop")
    assert board.current(task).identity == agent.identity

    agent.add("try another way")
    board.play(task)
    assert (board.play(task), board.where(task)) == ("make test", "Review")


def test_undo_leaves_out_the_prompt_of_a_step_that_the_task_has_left(board):
    board.set_step("In progress", prompt="work")
    session = board.paused_session("mine")
    board.move(session, "In progress")
    removed = session.do("cancel")["entry_ids"]
    board.move(session, "Review")
    with pytest.raises(EntryNotFound):
        session.do("restore", entry_ids=removed[:1])
    assert (session.do("restore", entry_ids=removed), session.waiting()) == ({"restored": 1}, ["mine"])
