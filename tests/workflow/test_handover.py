import pytest

from kandev_queue.queues import locked_queue
from kandev_runner.assignments import start_next_assignment
from kandev_workflow.handover import briefing, hand_over
from kandev_workflow.sessions import make_current
from kandev_workflow.tasks import create_task
from tests.support.queues import LocalSession


@pytest.fixture
def task(board):
    board.use_template()
    task = create_task(board.workspace, "Add up", "Sum two numbers.")
    board.move(task, "Implement")
    return task


def give(board, task):
    return LocalSession(board, hand_over(board.fresh(task).pk, board.other_agent()))


def needs_briefing(line):
    with locked_queue(line.identity) as queue:
        return start_next_assignment(queue).assignment.needs_briefing


@pytest.mark.parametrize(("outcome", "runs"), [("failed", ["A", "B"]), ("interrupted", ["A", "B"]), ("stopped", ["B"])])
def test_the_new_agent_is_briefed_and_gets_the_unfinished_prompt(board, outcome, runs):
    session = board.session()
    session.add("A", attachments=[board.stage()]), session.send(), session.add("B")
    if outcome == "stopped":
        session.do("stop")
    session.finish(outcome)

    heir = give(board, session)
    assert needs_briefing(heir)
    assert heir.run_dry() == runs
    assert bool(heir.prompts()[0].data["attachments"]) == bool(session.prompts()[0].data.get("resent")) == ("A" in runs)


def test_a_turn_that_fails_after_the_hand_over_is_the_new_agents_first(board):
    session = board.busy_session("B")
    heir = give(board, session)
    session.finish("failed")
    assert heir.run_dry() == ["running", "B"]


def test_a_command_is_not_hidden_behind_the_briefing(board):
    heir = give(board, board.session())
    heir.add("/compact"), heir.add("go on")
    assert not needs_briefing(heir)
    heir.send(), heir.finish()
    assert needs_briefing(heir)


def test_the_briefing_is_bounded_and_has_the_task_the_latest_talk_and_the_files(board, repository, task):
    session = board.current(task)
    session.do("stop"), session.do("cancel"), session.do("auto_run.set", enabled=True)
    for number in range(20):
        session.add(f"wish {number} {'x' * 100_000}"), session.send(), session.finish("failed")
    (board.checkout(task).folder / "sum.py").write_text("new\n")

    text = briefing(give(board, task).identity)
    for part in ["Add up", "Sum two numbers.", "(prompt, failed): wish 19", "added sum.py"]:
        assert part in text
    assert "wish 0 " not in text
    assert len(text) < 13_000


@pytest.mark.parametrize("test_has_started", [True, False])
def test_during_a_test_the_prompts_and_the_failure_go_to_the_new_agent(board, task, test_has_started):
    old = board.current(task)
    board.play(task)
    shell = board.current(task)
    old.add("also this")
    if test_has_started:
        shell.send()

    heir = give(board, task)
    assert (old.waiting(), heir.waiting()) == ([], ["also this"])
    shell.send(), shell.finish("failed", output="1 failed")
    assert (board.where(task), board.current(task).identity) == ("Implement", heir.identity)
    assert "1 failed" in board.play(task)
    assert (board.play(task), board.where(task)) == ("also this", "Test")


def test_a_turn_that_completes_after_the_hand_over_still_moves_the_card(board, task):
    old = board.current(task)
    old.send()
    give(board, task)
    old.finish()
    assert board.where(task) == "Test"


def test_going_back_to_the_first_agent_gives_it_its_step_again(board, task):
    old = board.current(task)
    give(board, task)
    make_current(old.identity)
    board.move(task, "Backlog"), board.move(task, "Implement")
    assert board.current(task).identity == old.identity


def test_prompts_typed_during_a_test_follow_the_task_to_the_next_steps_agent(board, task):
    board.set_step("Review", board.other_agent())
    old = board.current(task)
    board.play(task)
    old.add("also this")
    board.play(task)
    assert (old.waiting(), board.current(task).starting()) == ([], ["also this"])


def test_the_failed_prompt_of_a_step_that_the_task_has_left_stays_behind(board, task):
    board.play(task, "failed")
    board.move(task, "Review")
    assert give(board, task).run_dry() == []
