"""The install's queue settings, and which Auto-merge value a session has."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal, TypeVar

from django.conf import settings
from django.db import DatabaseError, transaction
from django.utils.translation import gettext as _

from kandev.core.errors import Conflict
from kandev_queue import reads
from kandev_queue.models import AutoMergeOverride, QueueSettings
from kandev_queue.queues import locked_queue
from kandev_queue.session_queue import Queue
from kandev_sessions.identity import SessionIdentity

logger = logging.getLogger(__name__)
T = TypeVar("T")


@dataclass(frozen=True)
class AutoMerge:
    enabled: bool
    source: Literal["global", "session"]
    revision: int


class OverrideUnreadable(Exception):
    pass


def with_policy(
    identity: SessionIdentity,
    operation: str,
    work: Callable[[Queue, AutoMerge | None], T],
    opened: Callable[[SessionIdentity], AbstractContextManager[Queue]] = locked_queue,
) -> T:
    """Run `work` on the queue. If the override cannot be read, roll back and run it with no policy."""
    try:
        with opened(identity) as queue:
            return work(queue, _resolve(queue))
    except OverrideUnreadable:
        logger.exception("Cannot read Auto-merge", extra={"session_id": identity.session_id, "operation": operation})
    with opened(identity) as queue:
        return work(queue, None)


def _resolve(queue: Queue) -> AutoMerge:
    try:
        [(enabled, revision, *columns)] = reads.policy(queue.session.pk)
    except DatabaseError as error:
        raise OverrideUnreadable from error
    queue.settings = QueueSettings(*columns)
    if enabled is not None:
        return AutoMerge(enabled, "session", revision)
    return AutoMerge(queue.settings.auto_merge_enabled, "global", queue.settings.auto_merge_revision)


def set_auto_merge(identity: SessionIdentity, enabled: bool) -> tuple[AutoMerge, int]:
    """Store the session's own Auto-merge switch. Return its policy, and the status generation of the write."""
    with locked_queue(identity) as queue:
        override = AutoMergeOverride.objects.filter(pk=queue.session.pk).first()
        override = override or AutoMergeOverride(session=queue.session)
        override.enabled, override.revision = enabled, override.revision + 1
        queue.write(override)
    return AutoMerge(enabled, "session", override.revision), queue.state.status_generation


@transaction.atomic
def save_settings(**changes: int | bool) -> QueueSettings:
    """Store the install's queue settings. No session is written: each reads them in its next admission or status."""
    if "max_per_session" in changes and settings.QUEUE_MAX_PER_SESSION is not None:
        raise Conflict(_("KANDEV_QUEUE_MAX_PER_SESSION fixes the capacity. Unset it to change the capacity here."))
    row = QueueSettings.objects.select_for_update().get()
    if changes.get("auto_merge_enabled", row.auto_merge_enabled) != row.auto_merge_enabled:
        row.auto_merge_revision += 1
    for name, value in changes.items():
        setattr(row, name, value)
    row.save()
    return row
