import pytest
from django.db import IntegrityError

from kandev.core.errors import Invalid
from kandev_queue.errors import (
    AttachmentOverflow,
    EntryNotFound,
    QueueEmpty,
    ReferenceOverflow,
    SendNowConflict,
    SessionBusy,
)
from kandev_queue.models import Turn
from kandev_queue.queues import locked_queue
from kandev_workflow.sessions import make_current
from kandev_workflow.turn_end import fail_to_start
from tests.support.queues import every_row

SWITCH = ("auto_run", "paused_reason")


def test_off_lets_the_turn_finish_and_on_starts_the_head(local):
    session = local.busy_session("A")
    assert session.do("auto_run.set", enabled=False) == {"auto_run": False, "dispatched": False}
    assert session.status("state") == ("running",)
    session.finish()
    assert session.status("state", *SWITCH) == ("idle", False, None)
    assert session.do("auto_run.set", enabled=True) == {"auto_run": True, "dispatched": True}
    assert session.starting() == ["A"]


def test_drain_needs_an_idle_session_and_clears_the_pause(local):
    session = local.busy_session("A")
    with pytest.raises(SessionBusy):
        session.do("drain")
    session.finish("failed")
    assert session.do("drain") == {"drained": True}
    assert session.status(*SWITCH) == (True, None)
    session.run_dry()
    assert session.do("drain") == {"drained": False}


@pytest.mark.parametrize("waiting", [[], ["A", "B"]])
@pytest.mark.parametrize(
    ("end", "status", "reason"),
    [
        (lambda line: (line.do("stop"), line.finish()), "stopped", "stopped"),
        (lambda line: line.finish("failed"), "failed", "turn_failed"),
        (lambda line: line.restart(), "interrupted", "interrupted"),
    ],
)
def test_a_turn_that_does_not_complete_holds_the_backlog_if_there_is_one(local, waiting, end, status, reason):
    local.agent.on_limit = "pause"
    local.agent.save()
    line = local.busy_session(*waiting)
    end(line)
    assert line.status("state", *SWITCH) == (("idle", False, reason) if waiting else ("idle", True, None))
    assert (line.waiting(), line.prompts().get().status) == (waiting, status)


class TestUnsentTurn:
    @pytest.fixture
    def line(self, local):
        session = local.session()
        session.add("A"), session.add("B")
        return session

    def test_stop_returns_its_entry_to_the_head(self, line):
        stale = line.generation()
        line.do("stop")
        assert not line.send(stale)
        assert (line.waiting(), line.status(*SWITCH), line.sent()) == (["A", "B"], (False, "stopped"), [])

    def test_an_agent_that_cannot_start_loses_nothing(self, line):
        with locked_queue(line.identity) as queue:
            fail_to_start(queue, line.generation(), "No key")
        assert line.status(*SWITCH, "paused_detail") == (False, "agent_unavailable", "No key")
        assert line.waiting() == ["A", "B"]

    def test_a_restart_runs_it_once(self, line):
        stale = line.generation()
        line.restart()
        assert not line.send(stale)
        assert line.run_dry() == ["A", "B"]


def test_a_late_end_leaves_the_next_turn_alone(local):
    session = local.busy_session("A", "B")
    stale = session.generation()
    session.finish()
    session.send()
    before = every_row()
    session.finish("failed", stale)
    with locked_queue(session.identity) as queue:
        fail_to_start(queue, stale, "late")
    assert every_row() == before


def test_send_again_runs_an_interrupted_prompt_first_and_once(local):
    session = local.session()
    session.add("A", attachments=[local.stage()], model="deep"), session.add("B")
    session.send()
    message = session.prompts().get()
    with pytest.raises(EntryNotFound):
        session.do("resend", message_id=message.pk)
    session.restart()
    session.do("resend", message_id=message.pk)
    with pytest.raises(EntryNotFound):
        session.do("resend", message_id=message.pk)
    assert session.run_dry() == ["A", "A", "B"]
    assert session.prompts()[1].data == message.data


class TestSendNow:
    def test_sending_b_of_a_b_c_runs_b_a_c(self, local):
        session = local.busy_session("A", "B", "C")
        session.do("auto_run.set", enabled=False)
        assert session.do("send_now", scope="entry", entry_id=session.id_of("B")) == {
            "dispatched": True,
            "sent_count": 1,
        }
        assert (session.status("state", "auto_run"), session.starting()) == (("stopping", True), ["B"])
        assert session.run_dry() == ["running", "B", "A", "C"]
        assert session.prompts().first().status == "stopped"

    def test_all_is_one_prompt_and_takes_an_unsent_head_along(self, local):
        session = local.session()
        for content in "ABC":
            session.add(content)
        assert session.do("send_now", scope="all")["sent_count"] == 3
        session.add("D")
        assert session.run_dry() == ["A\n\nB\n\nC", "D"]

    @pytest.mark.parametrize("scope", ["entry", "all"])
    def test_on_failure_the_entries_return_to_their_places(self, local, scope):
        session = local.busy_session("A", "B", "C")
        session.do("send_now", scope=scope, **{"entry_id": session.id_of("B")} if scope == "entry" else {})
        session.finish()
        session.add("D")
        with locked_queue(session.identity) as queue:
            fail_to_start(queue, session.generation(), "No key")
        assert session.waiting() == ["A", "B", "C", "D"]

    @pytest.mark.parametrize("restarts", [1, 2])
    def test_it_keeps_its_place_through_a_restart(self, local, restarts):
        session = local.busy_session("A", "B")
        session.do("send_now", scope="entry", entry_id=session.id_of("B"))
        for _ in range(restarts):
            session.restart()
        assert session.run_dry() == ["running", "B", "A"]

    def test_stop_takes_it_back(self, local):
        session = local.busy_session("A", "B")
        session.do("send_now", scope="entry", entry_id=session.id_of("B"))
        session.do("stop")
        session.finish()
        assert (session.waiting(), session.status("state", *SWITCH)) == (["A", "B"], ("idle", False, "stopped"))

    def test_a_second_one_waits_until_the_first_is_sent(self, local):
        session = local.busy_session("A", "B")
        session.do("send_now", scope="entry", entry_id=session.id_of("B"))
        for step in (session.finish, session.send):
            with pytest.raises(SendNowConflict):
                session.do("send_now", scope="all")
            step()
        session.do("send_now", scope="all")
        assert session.run_dry() == ["running", "B", "A"]

    @pytest.mark.parametrize(
        ("entry", "payload", "refusal"),
        [
            (None, {"scope": "all"}, QueueEmpty),
            (None, {"scope": "entry", "entry_id": "gone"}, EntryNotFound),
            (None, {"scope": "entry"}, Invalid),
            (lambda local, n: {"content": "x" * 150_000}, {"scope": "all"}, Invalid),
            (lambda local, n: {"attachments": [local.stage() for _ in range(6)]}, {"scope": "all"}, AttachmentOverflow),
            (
                lambda local, n: {"content": "x", "entity_references": [{"ref": f"{n}.{m}"} for m in range(51)]},
                {"scope": "all"},
                ReferenceOverflow,
            ),
        ],
    )
    def test_a_refused_request_kills_nothing(self, local, entry, payload, refusal):
        session = local.busy_session()
        for number in range(2 if entry else 0):
            session.do("add", **entry(local, number))
        before = every_row()
        with pytest.raises(refusal):
            session.do("send_now", **payload)
        assert every_row() == before


class TestSeveralSessions:
    def test_a_task_runs_one_turn_at_a_time_in_its_current_session(self, local):
        old = local.busy_session("old")
        new = local.session(old.identity.task_id)
        new.add("new")
        assert new.status("state", "is_current") == ("idle", True)
        for line in (old, new):
            with pytest.raises(SendNowConflict):
                line.do("send_now", scope="all")

        old.finish()
        assert new.run_dry() == ["new"]
        assert (old.waiting(), old.status("state", "is_current")) == (["old"], ("idle", False))
        make_current(old.identity)
        assert old.starting() == ["old"]

    def test_the_schema_refuses_a_second_open_turn(self, local):
        old = local.busy_session()
        for line in (old, local.session(old.identity.task_id)):
            with pytest.raises(IntegrityError):
                Turn.objects.create(
                    session_id=line.identity.session_id, task_id=line.identity.task_id, generation=9, entry_ids=[]
                )
