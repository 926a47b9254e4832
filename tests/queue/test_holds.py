import pytest

from kandev_queue.errors import SendNowConflict
from kandev_queue.queues import locked_queue
from kandev_workflow.removal import archive_task
from kandev_workflow.sessions import make_current


def reason(line):
    hold = line.status()["hold"]
    return hold and hold["reason"]


def test_every_waiting_queue_says_what_it_waits_for(desk):
    first = desk.line()
    assert reason(first) is None
    first.add("running"), first.send(), first.add("next")
    assert reason(first) == "own_turn"

    second = desk.line(first.identity.task_id)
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
def test_a_write_to_its_entries_is_a_change_though_nobody_says_so(desk, write):
    line = desk.paused_line("A")
    before = line.status()["queue_status_generation"]
    with locked_queue(line.identity) as queue:
        write(queue.waiting.filter(content="none"))
    assert line.status()["queue_status_generation"] == before
    with locked_queue(line.identity) as queue:
        write(queue.waiting.filter(content="A"))
    assert line.status()["queue_status_generation"] == before + 1
