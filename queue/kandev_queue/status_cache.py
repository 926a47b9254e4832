"""Caches a session's status while it has subscribers, so that it is built once for each change.

Every member of a workspace may see the same status. Callers check the reader's membership first, each time.
"""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

from kandev.core.stored_text import translated
from kandev_queue import reads
from kandev_queue.holds import Reason, why_held
from kandev_queue.policy import AutoMerge, with_policy
from kandev_queue.read_view import viewed_queue
from kandev_queue.session_queue import Queue
from kandev_queue.status import Json, describe_hold, describe_queue
from kandev_sessions.identity import SessionIdentity

# These holds begin and end with no write to the task, so `status_marks` does not show them.
OUTSIDE_REASONS = {Reason.USAGE_LIMIT, Reason.OVER_BUDGET, Reason.STEP_FULL}


class Status(dict[str, Any]):
    """A status that readers share, so nobody may change it."""

    def __init__(self, members: Json) -> None:
        super().__init__(members)
        self.translations: dict[str, Status] = {}
        # The encoded notification frame, cached when the first subscriber is sent it.
        self.notification = ""

    @cached_property
    def as_json(self) -> str:
        return json.dumps(self, ensure_ascii=False)

    def in_active_language(self) -> "Status":
        detail = translated(self["paused_detail"])
        if detail == self["paused_detail"]:
            return self
        return self.translations.setdefault(detail, Status(self | {"paused_detail": detail}))


@dataclass(frozen=True)
class CachedStatus:
    status: Status
    # `reads.status_marks`, from the same snapshot as the status.
    marks: tuple[Any, ...] | None


class StatusCache:
    latest: CachedStatus | None = None


_caches: WeakValueDictionary[SessionIdentity, StatusCache] = WeakValueDictionary()


def status_cache_of(identity: SessionIdentity) -> StatusCache:
    """Return the session's status cache. It lives for as long as a caller keeps a reference to it."""
    return _caches.setdefault(identity, StatusCache())


def current_status(identity: SessionIdentity) -> Status:
    """Return what `read_status` would in English, from the cache if that is still valid."""
    cache = _caches.get(identity)
    if cache and (cached := cache.latest) and _is_current(cached, identity):
        return cached.status

    def build(queue: Queue, policy: AutoMerge | None) -> Status:
        status = Status(describe_queue(queue, policy))
        if cache and policy:
            cache.latest = CachedStatus(status, _marks(identity))
        return status

    return with_policy(identity, "status", build, viewed_queue)


def _marks(identity: SessionIdentity) -> tuple[Any, ...] | None:
    return reads.status_marks.first(identity.task_id, identity.session_id, identity.session_incarnation_id)


def _is_current(cached: CachedStatus, identity: SessionIdentity) -> bool:
    hold = cached.status["hold"]
    # Prompts that nothing holds could be held from outside at any moment.
    may_differ = (hold["session_id"] or hold["reason"] in OUTSIDE_REASONS) if hold else cached.status["count"]
    if not may_differ:
        return _marks(identity) == cached.marks
    with viewed_queue(identity) as queue:
        return _marks(identity) == cached.marks and describe_hold(why_held(queue)) == hold
