"""The loop that sends queued adds and Monitors. Any number may run, and each piece of work begins once."""

import asyncio
from collections import Counter
from collections.abc import Collection

from django.utils import timezone

from kandev.core.database import in_database, in_thread
from kandev.core.wakeups import listening
from kandev_routing.classification import SENDING_TOPIC, library_snapshot, send
from kandev_routing.models import GRACE, Classification
from kandev_routing.monitors import finish_monitoring

POLL_SECONDS = 5
# For each server, so that a slow one holds up no other.
AT_ONCE = 3


async def keep_sending() -> None:
    running: Counter[int | None] = Counter()

    async def run(past: Classification) -> None:
        try:
            await in_thread(send_claimed, past)
        finally:
            running[past.server_id] -= 1
            listener.wake()

    with listening(SENDING_TOPIC) as listener:
        async with asyncio.TaskGroup() as group:
            while True:
                while past := await in_database(claim_work, [pk for pk, n in running.items() if pk and n >= AT_ONCE]):
                    running[past.server_id] += 1
                    group.create_task(run(past))
                await listener.wait(POLL_SECONDS)


def claim_work(full_servers: Collection[int]) -> Classification | None:
    """Claim the oldest record with work waiting. The returned object's `waiting` still names the work."""
    waiting = Classification.objects.exclude(waiting="").exclude(server__in=full_servers).order_by("id")
    while past := waiting.select_related("request", "server", "library__server").first():
        # The library may have been edited during the wait, and a check must ask where the title really went.
        place = library_snapshot(past.library) if past.library and past.waiting == Classification.Work.ADD else {}
        # Another runner may have taken it since the read.
        unclaimed = Classification.objects.filter(pk=past.pk, waiting=past.waiting)
        if unclaimed.update(waiting="", busy_until=timezone.now() + GRACE, **place):
            return past
    return None


def send_claimed(past: Classification) -> None:
    if past.waiting == Classification.Work.ADD:
        send(past, past.library)
    else:
        finish_monitoring(past)
