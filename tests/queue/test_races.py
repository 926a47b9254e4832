"""Two real connections, paused at named statements."""

from functools import partial

import pytest

from kandev.core.errors import Invalid
from kandev_queue.errors import QueueFull
from kandev_queue.models import Attachment
from kandev_queue.policy import save_settings
from kandev_queue.status_cache import status_cache_of
from kandev_runner import leases
from kandev_runner.assignments import confirm_sending
from kandev_sessions.identity import SessionNotFound
from kandev_tasks.models import Task
from kandev_workflow.removal import delete_session, delete_task, delete_workspace
from kandev_workflow.sweep import sweep
from kandev_workflow.turn_end import fail_to_start
from kandev_workflow.workspaces import create_workspace
from tests.support.queues import announcements, every_row
from tests.support.races import Racer

pytestmark = pytest.mark.both_databases

THE_LOCK = r"^BEGIN|FOR NO KEY UPDATE"
THE_SESSION_LOCK = r'^SELECT .* (FROM|JOIN) "kandev_sessions_session"'
THE_DELETE = r'^DELETE FROM "kandev_sessions_session"'
THE_INSERT = r'^INSERT INTO "kandev_queue_entry"'
THE_CLAIM = r'^UPDATE "kandev_queue_attachment" SET "claimed"'
THE_RESERVATION = r'^UPDATE "kandev_queue_entry"'
THE_LAST_WRITE = r'^UPDATE "kandev_queue_queuestate"'

# Each takes a paused line, and gives a call and the statement that does its work.
OPERATIONS = {
    "add": lambda line: (partial(line.add, "late", client_queue_id="key"), THE_INSERT),
    "claim": lambda line: (partial(line.add, "late", attachments=[line.local.stage()]), THE_CLAIM),
    "auto_merge": lambda line: (partial(line.do, "auto_merge.set", enabled=True), "^INSERT .*automergeoverride"),
    "drain": lambda line: (partial(line.do, "drain"), THE_RESERVATION),
    "auto_run": lambda line: (partial(line.do, "auto_run.set", enabled=True), THE_RESERVATION),
    "send_entry": lambda line: (partial(line.do, "send_now", scope="entry", entry_id=line.id_of("B")), THE_RESERVATION),
    "send_all": lambda line: (partial(line.do, "send_now", scope="all"), THE_RESERVATION),
    "transfer_in": lambda line: (partial(line.local.paused_session("X").transfer, line), THE_RESERVATION),
    "transfer_out": lambda line: (partial(line.transfer, line.local.paused_session()), THE_RESERVATION),
}


@pytest.fixture
def line(local):
    return local.paused_session("A", "B")


@pytest.fixture(params=["session", "task", "workspace"])
def recreate(request, local, line):
    """Deletes that much, and makes it again under the same ids."""
    identity, old = line.identity, local.workspace

    def call():
        if request.param == "session":
            delete_session(identity)
        else:
            delete_task(identity.task_id) if request.param == "task" else delete_workspace(old.pk)
            if request.param == "workspace":
                create_workspace(local.user, id=old.pk, name=old.name, path=old.path)
            Task.objects.create(id=identity.task_id, workspace=old, step=old.steps.first(), title="Again")
        return local.session(identity.task_id, session_id=identity.session_id)

    return call


def assert_untouched(replacement):
    names = ("count", "starting", "state", "auto_run", "auto_merge_source", "queue_status_generation")
    assert replacement.status(*names) == (0, [], "idle", True, "global", 1)
    own = [
        row for rows in every_row().values() for row in rows if row.get("session_id") == replacement.identity.session_id
    ]
    assert len(own) == 1, "only its QueueState"


@pytest.mark.parametrize("operation", OPERATIONS)
class TestAgainstRecreation:
    def test_a_delete_waits_for_the_operation_and_removes_what_it_wrote(self, line, recreate, operation):
        racer = Racer(*OPERATIONS[operation](line))
        deleter = Racer(recreate)
        assert deleter.blocks()
        racer.result()
        assert_untouched(deleter.result())
        sweep()
        assert not Attachment.objects.exists()

    def test_an_operation_that_waits_for_a_delete_finds_nothing(self, line, recreate, operation):
        call, _ = OPERATIONS[operation](line)
        deleter = Racer(recreate, THE_DELETE)
        racer = Racer(call)
        assert racer.blocks()
        replacement = deleter.result()
        with pytest.raises(SessionNotFound):
            racer.result()
        assert_untouched(replacement)
        assert not Attachment.objects.filter(claimed=True).exists()

    def test_an_operation_that_was_authorized_before_cannot_reach_the_replacement(self, line, recreate, operation):
        racer = Racer(OPERATIONS[operation](line)[0], THE_LOCK)
        recreate().add("new")
        before = every_row()
        with announcements() as topics, pytest.raises(SessionNotFound):
            racer.result()
        assert (every_row(), topics) == (before, [])


@pytest.mark.parametrize("operation", ["drain", "auto_run", "send_entry", "send_all"])
@pytest.mark.parametrize(
    "step",
    [
        lambda queue: confirm_sending(queue, 1, None),
        lambda queue: fail_to_start(queue, 1, "No key"),
        lambda queue: leases.release(queue, 1),
    ],
    ids=["prompt", "restore", "release"],
)
def test_a_claim_from_before_recreation_cannot_prompt_restore_or_clear(line, operation, step):
    def run():
        with leases.leased_queue(claim) as queue:
            step(queue)

    OPERATIONS[operation](line)[0]()
    claim = leases.claim(line.identity, "runner")
    runner = Racer(run, THE_LOCK)
    replacement = line.recreate()
    replacement.add("new")
    assert leases.claim(replacement.identity, "runner")
    assert replacement.generation() == 1

    before = every_row()
    with pytest.raises(SessionNotFound):
        runner.result()
    assert every_row() == before
    assert replacement.run_dry() == ["new"]


class TestAReadTakesNoLock:
    def test_it_sees_one_moment_whatever_is_committed_meanwhile(self, line, recreate):
        before = line.status()
        reader = Racer(line.status, '^SELECT .* FROM "kandev_queue_entry"')
        recreate().add("new")
        assert reader.result() == before

    def test_it_waits_for_no_writer(self, line):
        before = line.status()
        writer = Racer(lambda: line.add("C"), THE_LAST_WRITE)
        assert Racer(line.status).result() == before
        writer.result()

    def test_one_that_was_authorized_before_cannot_reach_the_replacement(self, line, recreate):
        reader = Racer(line.status, "^BEGIN")
        recreate().add("new")
        with pytest.raises(SessionNotFound):
            reader.result()


def test_opposite_transfers_do_not_deadlock(local):
    left, right = local.paused_session("L"), local.paused_session("R")
    first = Racer(lambda: left.transfer(right), THE_SESSION_LOCK)
    second = Racer(lambda: right.transfer(left))
    assert second.blocks()
    assert (first.result(), second.result()) == ({"transferred": 1}, {"transferred": 2})
    assert (left.waiting(), right.waiting()) == (["R", "L"], [])


def test_two_adds_cannot_both_take_the_last_place(line):
    save_settings(max_per_session=3)
    first = Racer(lambda: line.add("C"), THE_INSERT)
    second = Racer(lambda: line.add("D"))
    assert second.blocks()
    first.result()
    with pytest.raises(QueueFull):
        second.result()


def test_a_repeat_that_overtakes_its_original_adds_nothing(line):
    first = Racer(lambda: line.add("C", client_queue_id="key"), THE_INSERT)
    second = Racer(lambda: line.add("C", client_queue_id="key"))
    assert second.blocks()
    assert first.result() == second.result()
    assert line.waiting() == ["A", "B", "C"]


def test_two_tasks_cannot_claim_one_file(local, line):
    other, file = local.paused_session(), local.stage()
    first = Racer(lambda: line.add("C", attachments=[file]), THE_INSERT)
    second = Racer(lambda: other.add("C", attachments=[file]))
    assert second.blocks()
    first.result()
    with pytest.raises(Invalid):
        second.result()


@pytest.mark.parametrize("first", ["add", "finish"])
def test_an_add_that_races_the_end_of_a_turn_is_never_left_waiting(local, first):
    session = local.busy_session()
    calls = {"add": lambda: session.add("A"), "finish": session.finish}
    earlier = Racer(calls.pop(first), THE_LAST_WRITE)
    later = Racer(*calls.values())
    assert later.blocks()
    earlier.result(), later.result()
    assert session.starting() == ["A"]


@pytest.mark.parametrize(("first", "sent", "waiting"), [("send", ["A"], []), ("stop", [], ["A"])])
def test_a_prompt_that_races_stop_is_either_sent_or_kept(local, first, sent, waiting):
    session = local.session()
    session.add("A")
    calls = {"send": lambda: session.send(1), "stop": lambda: session.do("stop")}
    earlier = Racer(calls.pop(first), THE_LAST_WRITE)
    later = Racer(*calls.values())
    assert later.blocks()
    earlier.result(), later.result()
    assert (session.sent(), session.waiting()) == (sent, waiting)


class TestPolicy:
    @pytest.mark.parametrize(("first", "waiting"), [("switch", ["A", "B\n\nC"]), ("add", ["A", "B", "C"])])
    def test_an_override_governs_the_admissions_that_lock_after_it(self, local, line, first, waiting):
        file = local.stage()
        calls = {
            "switch": (lambda: line.do("auto_merge.set", enabled=True), THE_LAST_WRITE),
            "add": (lambda: line.add("C", attachments=[file]), THE_CLAIM),
        }
        earlier = Racer(*calls.pop(first))
        later = Racer(calls.popitem()[1][0])
        assert later.blocks()
        earlier.result(), later.result()
        assert line.waiting() == waiting

    def test_a_global_change_never_lands_halfway_through_an_admission(self, local, line):
        file = local.stage()
        admission = Racer(lambda: line.add("C", attachments=[file]), THE_CLAIM)
        change = Racer(lambda: save_settings(auto_merge_enabled=True))
        change.blocks()  # as it does on SQLite alone
        admission.result(), change.result()
        line.add("D")
        assert line.waiting() == ["A", "B", "C\n\nD"]

    def test_simultaneous_overrides_get_revisions_in_commit_order(self, line):
        first = Racer(lambda: line.do("auto_merge.set", enabled=True), THE_LAST_WRITE)
        second = Racer(lambda: line.do("auto_merge.set", enabled=False))
        assert second.blocks()
        answers = [first.result(), second.result()]
        assert [answer["auto_merge_revision"] for answer in answers] == [1, 2]
        assert answers[0]["queue_status_generation"] < answers[1]["queue_status_generation"]

    def test_simultaneous_settings_lose_neither_change(self, line):
        revision = line.status()["auto_merge_revision"]
        first = Racer(lambda: save_settings(auto_merge_enabled=True), "^UPDATE")
        second = Racer(lambda: save_settings(max_per_session=5))
        assert second.blocks()
        first.result(), second.result()
        assert line.status("auto_merge", "auto_merge_revision", "max") == (True, revision + 1, 5)


def test_a_change_that_lands_while_a_status_is_built_for_the_cache_shows_in_the_next(line):
    cache = status_cache_of(line.identity)
    reader = Racer(line.status, r'^SELECT "kandev_queue_queuestate"."status_generation"')
    line.add("C")
    assert reader.result() is cache.latest.status
    assert (reader.result()["count"], line.status()["count"]) == (2, 3)
