"""What a subscriber learns by polling alone, with every wake-up lost."""

import asyncio

import pytest

from kandev.core import wakeups
from kandev.core.database import ahead_of_writes, in_thread
from kandev_queue import subscriptions
from kandev_queue.policy import save_settings

STATUS = "message.queue.status_changed"


@pytest.fixture(autouse=True)
def only_polls(monkeypatch):
    monkeypatch.setattr(wakeups, "deliver", lambda topics: None)
    monkeypatch.setattr(subscriptions, "POLL_SECONDS", 0.01)


async def pushed_after(change, user, line, action):
    pushed = asyncio.Queue()

    async def push(name, payload):
        if name == action:
            pushed.put_nowait(payload)

    subscription = subscriptions.SessionSubscription(user, push)
    try:
        await subscription.open(line.identity.session_id)
        await in_thread(change, line)
        return await asyncio.wait_for(pushed.get(), 30)
    finally:
        subscription.close()


@pytest.mark.parametrize(
    ("change", "action", "expected"),
    [
        (lambda line: line.add("A"), STATUS, {"count": 1}),
        (lambda line: save_settings(max_per_session=3), STATUS, {"max": 3}),
        (lambda line: save_settings(merge_enabled=False), STATUS, {"merge_enabled": False}),
        (lambda line: save_settings(auto_merge_enabled=True), STATUS, {"auto_merge": True}),
        (lambda line: line.finish(), "session.messages_changed", {"revision": 2}),
        (lambda line: line.recreate(), "session.removed", {}),
    ],
)
def test_a_change_still_arrives(local, change, action, expected):
    assert asyncio.run(pushed_after(change, local.user, local.busy_session(), action)).items() >= expected.items()


def test_a_refresh_waits_until_the_subscription_has_made_its_first_reads(local, monkeypatch):
    subscription, reads = subscriptions.SessionSubscription(local.user, push=None), []

    async def read(function, *arguments):
        reads.append(function)
        if function is subscriptions.current_status:
            subscription.queue_listener.wake()
            for _ in range(10):
                await asyncio.sleep(0)
            assert reads[-1] is function
        return await ahead_of_writes(function, *arguments)

    async def subscribe(session_id):
        try:
            await subscription.open(session_id)
        finally:
            subscription.close()

    monkeypatch.setattr(subscriptions, "ahead_of_writes", read)
    asyncio.run(subscribe(local.busy_session().identity.session_id))
    assert subscriptions.current_status in reads
