from datetime import timedelta

import pytest
from django.utils import timezone

from kandev_queue.turns import mark_sent
from kandev_runner import leases
from kandev_runner.models import Lease
from tests.support.races import Racer


def expire():
    Lease.objects.update(expires_at=timezone.now() - timedelta(hours=8))


def send(claim, generation=1):
    with leases.leased_queue(claim) as queue:
        return mark_sent(queue, generation)


@pytest.fixture
def line(desk):
    line = desk.line()
    line.add("A"), line.add("B")
    return line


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


@pytest.mark.parametrize(("sent", "status"), [(False, ("starting", None)), (True, ("idle", "interrupted"))])
def test_a_runner_that_was_replaced_writes_nothing(line, sent, status):
    frozen = leases.claim(line.identity, "frozen")
    assert not sent or send(frozen)
    expire()
    assert leases.claim(line.identity, "other").displaced == frozen.token

    with pytest.raises(leases.LeaseLost):
        send(frozen, line.generation())
    assert leases.renew([frozen.token]) == set()
    assert (line.status("state", "paused_reason"), line.sent()) == (status, ["A"] * sent)
