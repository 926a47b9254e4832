from datetime import timedelta

import pytest
from django.utils import timezone

from kandev.core.errors import Invalid
from kandev_queue.errors import TaskArchived
from kandev_queue.models import Attachment, PendingMove
from kandev_queue.prompts import Sender
from kandev_queue.queues import locked_queue
from kandev_sessions.models import Message, Session
from kandev_tasks.abilities import SHELL
from kandev_tasks.models import AgentProfile, Task
from kandev_workflow.handover import hand_over
from kandev_workflow.moves import request_move, sweep_moves
from kandev_workflow.removal import archive_task, unarchive_task
from kandev_workflow.steps import delete_step
from kandev_workflow.sweep import sweep
from kandev_workflow.turn_end import fail_to_start
from tests.support.queues import every_row


def age_pending_move(**by):
    PendingMove.objects.update(created_at=timezone.now() - timedelta(**by))


def test_a_move_is_immediate_unless_a_sent_turn_runs(board):
    session = board.session()
    session.add("reserved but not sent")
    assert board.move(session, "In progress") is False
    assert (board.where(session), session.starting()) == ("In progress", ["reserved but not sent"])

    session.send()
    assert board.move(session, "Review") is True
    assert board.where(session) == "In progress"
    session.finish()
    assert board.history(session) == [("In progress", "admin"), ("Review", "admin")]


@pytest.mark.parametrize("ending", ["completed", "failed", "stop", "crash"])
def test_a_pending_move_applies_however_the_turn_ends_in_place_of_the_steps_own(board, ending):
    board.set_step("Backlog", on_done="Done", on_failure="Done")
    session = board.busy_session()
    board.move(session, "Review", "then this")
    assert session.waiting() == []
    if ending == "stop":
        session.do("stop")
    session.restart() if ending == "crash" else session.finish("failed" if ending == "failed" else "completed")

    assert board.history(session) == [("Review", "admin")]
    if ending == "crash":
        assert (session.waiting(), session.status("resume_reason")) == (
            ["then this"],
            ("passing_fault",),
        )
    else:
        assert session.starting() == ["then this"]
    assert not PendingMove.objects.exists()


def test_the_newest_pending_move_replaces_the_last_and_its_prompt(board):
    session = board.busy_session()
    board.move(session, "Done", "never")
    board.move(session, "Review", "this")
    assert session.run_dry() == ["running", "this"]
    assert Message.objects.get(kind="notice").text.endswith("not sent:\n\nnever")
    assert board.history(session) == [("Review", "admin")]


def test_an_immediate_move_keeps_the_prompt_of_the_pending_one_that_it_replaces(board):
    session = board.busy_session("urgent")
    board.move(session, "Done", "never")
    session.do("send_now", scope="all")
    session.finish("stopped")
    assert board.move(session, "Review") is False
    assert Message.objects.get(kind="notice").text.endswith("not sent:\n\nnever")


def test_a_move_that_the_loop_limit_stops_keeps_its_prompt(board):
    session = board.busy_session()
    for number in range(6):
        request_move(
            session.identity.task_id, board.step("Review").pk, Sender.agent(session.identity.task_id), f"{number}"
        )
        session.finish()
        session.send()
    assert session.sent() == ["running", *"01234"]
    assert Message.objects.get(kind="notice").text.endswith("not sent:\n\n5")


@pytest.mark.parametrize("cause", ["archive", "deleted step"])
def test_words_that_will_never_be_sent_stay_in_the_conversation(board, cause):
    session = board.busy_session()
    session.add("waiting", attachments=[board.stage()])
    board.move(session, "Review", "with the move")
    if cause == "archive":
        archive_task(session.identity.task_id)
    else:
        delete_step(board.workspace.pk, board.step("Review").pk)
    assert Message.objects.get(kind="notice").text.endswith("with the move")
    if cause == "archive":
        session.finish(), sweep(), unarchive_task(session.identity.task_id)
        session.do("resend", message_id=session.prompts().get(status="unsent").pk)
        assert (session.starting(), Attachment.objects.count()) == (["waiting"], 1)


def test_the_api_shows_a_pending_move_and_withdraws_it(board, api, member, stranger):
    line, client, review = board.busy_session(), api(member), board.step("Review").pk
    route = f"/api/tasks/{line.identity.task_id}"
    assert client.post(f"{route}/move", {"step_id": review, "prompt": "never"}).data == {
        "step_id": review,
        "deferred": True,
    }
    pending = client.get(route).data["pending_move"]
    assert (pending["step_id"], pending["requested_by"]) == (review, "member")
    assert api(stranger).delete(f"{route}/move").status_code == 404

    assert client.delete(f"{route}/move").status_code == 204
    assert line.run_dry() == ["running"]
    assert client.get(f"{route}/history").data["history"] == []


def test_after_send_now_a_pending_move_waits_for_the_replacement_turn(board):
    session = board.busy_session("urgent")
    board.move(session, "Review")
    session.do("send_now", scope="all")
    session.finish("stopped")
    sweep_moves()
    assert (board.where(session), session.starting()) == ("Backlog", ["urgent"])
    board.play(session)
    assert board.where(session) == "Review"


def test_the_sweep_applies_a_move_whose_replacement_turn_never_started(board):
    session = board.busy_session("urgent")
    board.move(session, "Review")
    session.do("send_now", scope="all")
    session.finish("stopped")
    with locked_queue(session.identity) as queue:
        fail_to_start(queue, session.generation(), "no key")
    sweep_moves()
    assert (board.where(session), session.waiting()) == ("Review", ["urgent"])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda board: age_pending_move(hours=24),
        lambda board: delete_step(board.workspace.pk, board.step("Review").pk),
        lambda board: Task.objects.update(step=board.step("Done")),
        lambda board: PendingMove.objects.update(session_incarnation_id="an earlier one"),
        lambda board: archive_task(Task.objects.get().pk),
    ],
    ids=["expired", "step gone", "left the step", "other incarnation", "archived"],
)
def test_a_pending_move_that_no_longer_applies_is_dropped_with_its_prompt(board, spoil):
    session = board.busy_session()
    board.move(session, "Review", "never")
    spoil(board)
    assert session.run_dry() == ["running"]
    assert board.history(session) == []
    assert not PendingMove.objects.exists()


def test_the_sweep_removes_only_expired_moves(board):
    board.move(board.busy_session(), "Review")
    age_pending_move(hours=23, minutes=59)
    sweep_moves()
    assert PendingMove.objects.exists()
    age_pending_move(hours=24)
    sweep_moves()
    assert not PendingMove.objects.exists()


def test_a_recreated_session_inherits_no_pending_move(board):
    line = board.busy_session()
    board.move(line, "Review", "never")
    again = line.recreate()
    again.add("new life")
    assert again.run_dry() == ["new life"]
    assert board.where(again) == "Backlog"


def test_a_move_to_the_same_step_delivers_its_prompt_and_not_the_steps(board):
    session = board.busy_session()
    board.set_step("Backlog", board.agent, prompt="on entry")
    board.move(session, "Backlog", "once more")
    assert session.run_dry() == ["running", "once more"]
    assert board.fresh(session).transition_generation == 1


def test_a_refused_move_changes_nothing(board, api):
    board.use_template()
    line, bare = board.busy_session("waiting"), board.task()
    client, before = api(board.user), every_row()
    with pytest.raises(Invalid, match="Shell step cannot carry a prompt"):
        board.move(line, "Test", "please be careful")
    with pytest.raises(Invalid, match="No agent would take"):
        board.move(bare, "Review", "hello")
    assert every_row() == before
    assert client.post(f"/api/tasks/{bare.pk}/move", {"step_id": "unknown"}).status_code == 400
    archive_task(bare.pk)
    with pytest.raises(TaskArchived):
        board.move(bare, "Review")


def test_a_step_that_became_shell_while_a_move_waited_never_runs_its_prompt(board):
    session = board.busy_session()
    board.move(session, "Review", "remove the old files")
    board.set_step("Review", AgentProfile.objects.get(pk=SHELL))
    session.finish()
    assert (board.where(session), Session.objects.count()) == ("Backlog", 1)
    assert Message.objects.get(kind="notice").text.endswith("remove the old files")


def test_entering_another_agents_step_transfers_the_queue_behind_the_steps_prompt(board):
    other = board.other_agent()
    board.set_step("Review", other, prompt="Review {{ title }}")
    session = board.busy_session("a", "b")
    board.move(session, "Review", "look at the tests")
    session.finish()

    reviewer = board.current(session)
    assert (reviewer.agent, session.waiting()) == (other, [])
    assert reviewer.run_dry() == ["Review Task", "look at the tests", "a", "b"]
    assert Session.objects.get(pk=session.identity.session_id).ended_at


def test_hand_over_lifts_the_pause_of_a_usage_limit(board, api):
    line, other = board.busy_session("a", "b"), board.other_agent()
    line.finish("failed", reason="usage limit")
    assert line.status("paused_reason") == ("turn_failed",)

    route = f"/api/tasks/{line.identity.task_id}/hand-over"
    assert api(board.user).post(route, {"agent_id": other.pk}).data["id"] == board.current(line).identity.session_id
    assert board.current(line).run_dry() == ["running", "a", "b"]
    assert api(board.user).post(route, {"agent_id": other.pk}).status_code == 400


def test_hand_over_waits_for_the_running_turn_and_takes_the_pending_move_along(board):
    line = board.busy_session("a")
    board.move(line, "Review")
    session = hand_over(line.identity.task_id, board.other_agent())
    sweep_moves()
    assert PendingMove.objects.get().session_incarnation_id == session.queue_incarnation_id
    assert board.current(line).starting() == []

    line.finish()
    assert (board.where(line), board.current(line).starting()) == ("Review", ["a"])


def test_hand_over_to_shell_moves_no_prompt(board):
    session = board.paused_session("delete the old tests")
    hand_over(session.identity.task_id, AgentProfile.objects.get(pk=SHELL))
    assert (session.waiting(), board.current(session).run_dry()) == (["delete the old tests"], [])


def test_a_transfer_to_another_task_leaves_the_pending_move_with_its_own(board):
    session, other = board.busy_session("A"), board.busy_session()
    board.move(session, "Done")
    session.transfer(other)
    session.finish(), other.finish()
    assert (board.where(session), board.where(other)) == ("Done", "Backlog")


def test_only_the_scripts_own_result_moves_a_task_out_of_a_shell_step(board):
    board.use_template()
    task = board.task()
    board.move(task, "Test")
    shell = board.current(task)
    shell.send(), shell.do("stop"), shell.finish()
    for outcome in ("completed", "failed"):
        shell.add("ls")
        board.play(task, outcome)
        assert board.where(task) == "Test"
    shell.add("make test"), shell.add("ls")
    shell.run_dry()
    assert board.where(task) == "Review"
