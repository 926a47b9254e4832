"""While a session has subscribers, its status is built once for each change, however many read it.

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
from kandev_queue.queues import Queue
from kandev_queue.read_view import viewed_queue
from kandev_queue.status import Json, describe_hold, describe_queue
from kandev_sessions.identity import SessionIdentity

# These begin and end with no write to the task, so no mark shows it.
OUTSIDE_REASONS = {Reason.USAGE_LIMIT, Reason.OVER_BUDGET, Reason.STEP_FULL}


class Status(dict[str, Any]):
    """Shared between readers, so nobody changes it."""

    def __init__(self, members: Json) -> None:
        super().__init__(members)
        self.translations: dict[str, Status] = {}
        # The frame that tells subscribers of it, once the first has been told.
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
class Built:
    status: Status
    # Of the same snapshot as the status.
    marks: tuple[Any, ...] | None


class Shelf:
    latest: Built | None = None


_shelves: WeakValueDictionary[SessionIdentity, Shelf] = WeakValueDictionary()


def shelf_of(identity: SessionIdentity) -> Shelf:
    """The session's latest status is kept for as long as somebody holds this."""
    return _shelves.setdefault(identity, Shelf())


def current_status(identity: SessionIdentity) -> Status:
    """As `read_status` gives it in English."""
    shelf = _shelves.get(identity)
    if shelf and (built := shelf.latest) and _is_current(built, identity):
        return built.status

    def build(queue: Queue, policy: AutoMerge | None) -> Status:
        status = Status(describe_queue(queue, policy))
        if shelf and policy:
            shelf.latest = Built(status, _marks(identity))
        return status

    return with_policy(identity, "status", build, viewed_queue)


def _marks(identity: SessionIdentity) -> tuple[Any, ...] | None:
    return reads.status_marks.first(identity.task_id, identity.session_id, identity.session_incarnation_id)


def _is_current(built: Built, identity: SessionIdentity) -> bool:
    hold = built.status["hold"]
    # Prompts that nothing holds could be held from outside at any moment.
    may_differ = (hold["session_id"] or hold["reason"] in OUTSIDE_REASONS) if hold else built.status["count"]
    if not may_differ:
        return _marks(identity) == built.marks
    with viewed_queue(identity) as queue:
        return _marks(identity) == built.marks and describe_hold(why_held(queue)) == hold
