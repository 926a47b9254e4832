import pytest

from kandev_queue.errors import SendNowConflict
from kandev_queue.holds import step_full
from kandev_queue.prompts import WORKFLOW
from kandev_queue.queues import locked_queue, locked_queues
from kandev_queue.transfer import move_entries
from kandev_tasks.abilities import SHELL
from kandev_tasks.models import AgentProfile
from kandev_workflow.removal import archive_task
from kandev_workflow.sessions import make_current, start_session
from kandev_workflow.transitions import Move, apply_move
from tests.support.queues import LocalSession


def reason(line):
    hold = line.status()["hold"]
    return hold and hold["reason"]


def test_every_waiting_queue_says_what_it_waits_for(local):
    first = local.session()
    assert reason(first) is None
    first.add("running"), first.send(), first.add("next")
    assert reason(first) == "own_turn"

    second = local.session(first.identity.task_id)
    second.add("waiting")
    assert first.status()["hold"] == {"reason": "not_current", "session_id": second.identity.session_id}
    assert second.status()["hold"] == {"reason": "other_turn", "session_id": first.identity.session_id}
    with pytest.raises(SendNowConflict):
        second.do("send_now", scope="all")

    second.do("auto_run.set", enabled=False)
    generation = second.status()["queue_status_generation"]
    first.finish()
    assert reason(second) == "auto_run_off"
    assert second.status()["queue_status_generation"] > generation

    make_current(first.identity)
    first.add("last"), first.send(), first.finish("failed")
    assert reason(first) == "paused"
    archive_task(first.identity.task_id)
    assert (reason(first), reason(second)) == ("archived", "archived")


@pytest.mark.parametrize("write", [lambda entries: entries.update(content="other"), lambda entries: entries.delete()])
def test_a_write_to_its_entries_is_a_change_though_nobody_says_so(local, write):
    session = local.paused_session("A")
    before = session.status()["queue_status_generation"]
    with locked_queue(session.identity) as queue:
        write(queue.waiting.filter(content="none"))
    assert session.status()["queue_status_generation"] == before
    with locked_queue(session.identity) as queue:
        write(queue.waiting.filter(content="A"))
    assert session.status()["queue_status_generation"] == before + 1


def test_a_prompt_aside_runs_once_the_current_session_has_nothing_to_start(local):
    agent = local.busy_session("next")
    shell = LocalSession(
        local, start_session(agent.identity.task_id, AgentProfile.objects.get(pk=SHELL), current=False)
    )
    shell.add("true", aside=True), shell.add("held")
    assert reason(shell) == "other_turn"
    assert agent.run_dry() == ["running", "next"]

    assert shell.starting() == ["true"]
    agent.add("later"), shell.send(), shell.finish()
    assert (agent.starting(), agent.status("is_current"), reason(shell)) == (["later"], (True,), "not_current")


def test_a_pause_names_the_prompt_to_retry_until_it_has_been(local):
    session = local.busy_session("B")
    session.finish("failed")
    session.do("resend", message_id=session.status()["unfinished_message_id"])
    assert session.status("unfinished_message_id") == (None,)
    assert session.run_dry() == ["running", "running", "B"]


def test_what_is_read_once_under_a_lock_follows_the_writes_under_it(local):
    source, destination = local.paused_session("A"), local.session()
    first, limited = source.id_of("A"), local.workspace.steps.get(name="Review")
    local.workspace.steps.filter(pk=limited.pk).update(max_running=1)
    with locked_queues(source.identity, destination.identity) as queues:
        giver, taker = queues[source.identity.session_id], queues[destination.identity.session_id]
        assert (giver.head(), taker.head(), step_full(taker)) == (first, None, None)
        move_entries(giver, taker)
        apply_move(queues, taker.task, Move(limited, WORKFLOW))
        assert (giver.head(), taker.head(), step_full(taker).reason) == (None, first, "step_full")
