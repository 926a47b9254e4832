import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import IntegrityError, connection, transaction

from kandev.core import batches, database
from kandev.core.batches import MAX_CALLS, in_batch
from kandev.core.errors import Conflict
from kandev_tasks.models import AgentProfile, Step

pytestmark = pytest.mark.django_db(transaction=True)


def together(*calls, meanwhile=lambda callers: None):
    """They all wait behind one slow write. Each result is what the call returned or raised."""

    async def run():
        gate = threading.Event()
        database.executor.submit(gate.wait)
        callers = [asyncio.ensure_future(in_batch(call)) for call in calls]
        await asyncio.sleep(0)
        meanwhile(callers)
        await asyncio.sleep(0)
        gate.set()
        return await asyncio.gather(*callers, return_exceptions=True)

    with ThreadPoolExecutor() as pool:
        return pool.submit(asyncio.run, run()).result()


def adding(name, then=lambda: None):
    @transaction.atomic
    def add():
        AgentProfile.objects.create(name=name, command=["none"])
        then()
        return name

    return add


def stored():
    return sorted(AgentProfile.objects.conversing().values_list("name", flat=True))


def refuse():
    raise Conflict("No")


def test_each_call_gets_its_own_outcome_and_a_refusal_undoes_only_itself():
    first, refused, last = together(adding("a"), adding("b", refuse), adding("c"))
    assert (first, type(refused), last, stored()) == ("a", Conflict, "c", ["a", "c"])


def test_calls_share_a_commit_up_to_the_limit_and_announce_only_after_it():
    events = []

    def note():
        events.append("write")
        transaction.on_commit(lambda: events.append("announce"))

    together(*(adding(str(number), note) for number in range(MAX_CALLS + 1)))
    assert events == ["write"] * MAX_CALLS + ["announce"] * MAX_CALLS + ["write", "announce"]


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(lambda: Step.objects.create(workspace_id="none", name="x", position=0), id="at the commit"),
        # As SQLite does by itself on a full disk.
        pytest.param(lambda: (connection.connection.rollback(), refuse()), id="half-way"),
    ],
)
def test_a_transaction_that_fails_acknowledges_nothing_that_it_lost(fault):
    first, failed, last = together(adding("a"), adding("b", fault), adding("c"))
    assert isinstance(failed, IntegrityError | Conflict)
    assert (first, last, stored()) == ("a", "c", ["a", "c"])


def test_no_call_is_tried_in_a_transaction_that_is_already_lost():
    tries = []
    together(adding("a", lambda: (connection.connection.rollback(), refuse())), lambda: tries.append("b"))
    assert tries == ["b"]


def test_a_caller_that_leaves_takes_no_other_with_it():
    _left, stayed = together(adding("a"), adding("b"), meanwhile=lambda callers: callers[0].cancel())
    assert (stayed, "b" in stored()) == ("b", True)


def test_a_call_that_comes_once_its_batch_has_begun_gets_the_next():
    has_begun, may_end = threading.Event(), threading.Event()

    async def run():
        first = asyncio.ensure_future(in_batch(adding("a", lambda: (has_begun.set(), may_end.wait()))))
        await asyncio.to_thread(has_begun.wait)
        late = asyncio.ensure_future(in_batch(adding("b")))
        await asyncio.sleep(0)
        may_end.set()
        return await asyncio.gather(first, late)

    with ThreadPoolExecutor() as pool:
        assert pool.submit(asyncio.run, run()).result() == ["a", "b"]


def test_a_batch_does_not_begin_while_a_call_is_joining_it():
    gate, has_come, lock = threading.Event(), threading.Event(), threading.Lock()

    class Guard:
        def __enter__(self):
            if gate.is_set():
                has_come.set()
            lock.acquire()

        def __exit__(self, *error):
            lock.release()

    class Calls(list):
        def append(self, call):
            # The database thread comes just after the call has found that it may join.
            gate.set()
            assert has_come.wait(30)
            super().append(call)

    async def run():
        database.executor.submit(gate.wait, 30)
        first = asyncio.ensure_future(in_batch(adding("a")))
        await asyncio.sleep(0)
        database.executor.submit(has_come.set)
        batches._latest.guard, batches._latest.calls = Guard(), Calls(batches._latest.calls)
        return await asyncio.gather(first, in_batch(adding("b")))

    with ThreadPoolExecutor() as pool:
        assert pool.submit(asyncio.run, run()).result() == ["a", "b"]
