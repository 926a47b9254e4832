"""The loop that empties the outbox. Any number may run."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor

from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from kandev.core.database import in_database, release_connection
from kandev.core.encrypted import WrongKey
from kandev.core.wakeups import announce, listening
from kandev_notifications import apprise_services, outbox, push
from kandev_notifications.contact import contact_for
from kandev_notifications.failures import Undelivered
from kandev_notifications.message_text import Message
from kandev_notifications.models import Problem, Target

logger = logging.getLogger(__name__)

POLL_SECONDS = 30
SENDERS = 16
# A separate pool, so that a dead target holds no thread that an agent is waiting for.
executor = ThreadPoolExecutor(SENDERS, thread_name_prefix="notify")


async def keep_sending() -> None:
    room = asyncio.Semaphore(SENDERS)

    async def send(batch: outbox.Batch) -> None:
        try:
            failure = await asyncio.get_running_loop().run_in_executor(
                executor, send_message, batch.target, batch.message
            )
            await in_database(outbox.finish_batch, batch, failure)
        finally:
            room.release()

    with listening(outbox.TOPIC) as listener:
        async with asyncio.TaskGroup() as group:
            while True:
                due_at = await in_database(outbox.next_due)
                seconds = (due_at - timezone.now()).total_seconds() if due_at else POLL_SECONDS
                if seconds > 0:
                    await listener.wait(min(seconds, POLL_SECONDS))
                    continue
                # Acquire before the claim, or the lease could expire while waiting for a thread.
                await room.acquire()
                if batch := await in_database(outbox.claim):
                    group.create_task(send(batch))
                else:
                    room.release()


def send_message(target: Target, message: Message) -> Undelivered | None:
    """Send a message, and return the failure, if any. It uses no database."""
    try:
        if target.kind == Target.Kind.PUSH:
            push.send(target.url, target.keys, message, contact_for(target.origin))
        else:
            apprise_services.send(target.url, message, outbox.origin_for(target))
    except Undelivered as failure:
        return failure
    except WrongKey:
        return Undelivered(Problem.UNUSABLE)
    except Exception as error:
        # Only its type, since a library's message may quote the URL.
        logger.error("Cannot send: %s", type(error).__name__, extra={"operation": "notify"})
        return Undelivered(Problem.UNUSABLE)
    return None


def send_test(target: Target) -> str | None:
    """Send a message now, and return why that failed. After a success, what waited for a retry follows at once."""
    with outbox.locale_of(target):
        origin = outbox.origin_for(target)
        message = Message(
            "Kandev", _("This is a test. Notifications will arrive here.") + (f"\n{origin}/" if origin else "")
        )
    release_connection()
    failure = send_message(target, message)
    with transaction.atomic():
        outbox.record_outcome(target, failure)
        if not failure:
            Target.objects.filter(pk=target.pk, token="").update(quiet_until=None)
            announce(outbox.TOPIC)
    return Target(problem=failure.problem, http_status=failure.status).error if failure else None
