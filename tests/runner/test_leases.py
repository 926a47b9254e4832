import asyncio
import time
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from kandev_queue.turns import mark_sent
from kandev_runner import leases
from kandev_runner.file_watch import FileWatch
from kandev_runner.models import Lease
from kandev_runner.supervisor import Supervisor
from kandev_runner.writer import Writer
from kandev_worktrees.checkpoints.watcher import Watcher
from tests.support.queues import unreadable
from tests.support.races import Racer

pytestmark = pytest.mark.both_databases


def expire():
    Lease.objects.update(expires_at=timezone.now() - timedelta(hours=8))


def send(claim, generation=1):
    with leases.leased_queue(claim) as queue:
        return mark_sent(queue, generation)


@pytest.fixture
def line(local):
    session = local.session()
    session.add("A"), session.add("B")
    return session


def test_of_two_runners_one_gets_the_session(line):
    first = Racer(lambda: leases.claim(line.identity, "one"), '^INSERT INTO "kandev_runner_lease"')
    second = Racer(lambda: leases.claim(line.identity, "two"))
    assert second.blocks()
    assert (bool(first.result()), second.result()) == (True, None)
    assert (len(leases.sessions_to_run("one")), leases.sessions_to_run("two")) == (1, [])


def test_a_sleeping_laptop_loses_nothing(line):
    claim = leases.claim(line.identity, "laptop")
    expire()
    assert send(claim)
    assert leases.renew([claim.token]) == {claim.token}
    assert leases.claim(line.identity, "other") is None


@pytest.mark.parametrize(("sent", "status"), [(False, ("starting", None)), (True, ("idle", "passing_fault"))])
def test_a_runner_that_was_replaced_writes_nothing(line, sent, status):
    frozen = leases.claim(line.identity, "frozen")
    assert not sent or send(frozen)
    expire()
    assert leases.claim(line.identity, "other").displaced == frozen.token

    with pytest.raises(leases.LeaseLost):
        send(frozen, line.generation())
    assert leases.renew([frozen.token]) == set()
    assert (line.status("state", "resume_reason"), line.sent()) == (status, ["A"] * sent)


def test_after_an_outage_a_runner_leaves_the_others_time_to_renew(line):
    claim, supervisor = leases.claim(line.identity, "healthy"), Supervisor("first to reconnect")
    send(claim)
    with unreadable(Lease):
        asyncio.run(supervisor.poll())
    expire()
    asyncio.run(supervisor.poll())
    assert (leases.renew([claim.token]), line.status("state")) == ({claim.token}, ("running",))


@pytest.mark.postgresql
def test_a_write_is_repeated_if_postgresql_ends_it_for_having_frozen(line):
    attempts = []

    def freeze_once(queue):
        attempts.append(queue)
        if len(attempts) == 1:
            connection.cursor().execute("SET LOCAL idle_in_transaction_session_timeout = 1")
            time.sleep(0.5)
        return mark_sent(queue, 1)

    assert asyncio.run(Writer(leases.claim(line.identity, "runner")).do(freeze_once))
    assert (len(attempts), line.sent()) == (2, ["A"])


def test_a_fault_in_one_sessions_start_pauses_it_and_reaches_no_other(local, line):
    other, started = local.session(), []
    other.add("C")

    class Faulty(Supervisor):
        async def start(self, identity):
            if identity == line.identity:
                raise KeyError("a fault")
            started.append(identity)

    asyncio.run(Faulty("runner").poll())
    assert started == [other.identity]
    assert (line.status("paused_reason"), line.waiting()) == (("agent_unavailable",), ["A", "B"])


def test_a_runner_that_lost_its_lease_does_not_look_at_the_files(line):
    claim = leases.claim(line.identity, "frozen")
    expire()
    assert leases.claim(line.identity, "other")

    async def before_turn():
        files = FileWatch(Writer(claim))
        files.watcher = Watcher(line.identity, [])
        await files.before_turn(can_be_told=True)

    with pytest.raises(leases.LeaseLost):
        asyncio.run(before_turn())
