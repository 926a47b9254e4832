"""Events that people may want to be notified of. Any app emits them, and the notifications app listens."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING

from django.db.models import Model

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise


class Event(StrEnum):
    """The kinds of event. Their values are public, and stored in people's notification settings."""

    # Of a task
    PERMISSION = "permission"
    PAUSED = "paused"
    LIMIT = "limit"
    STUCK = "stuck"
    LOOP_STOPPED = "loop_stopped"
    REVIEW = "review"
    FINISHED = "finished"
    CHECK_FAILED = "check_failed"
    CHANGES_REQUESTED = "changes_requested"
    MERGED = "merged"
    # Of a recording's session
    TRANSCRIPT_DONE = "transcript_done"
    TRANSCRIPT_FAILED = "transcript_failed"
    # Of a media request
    CLASSIFY = "classify"
    ROUTING_FAILED = "routing_failed"


@dataclass(frozen=True)
class Occurrence:
    event: Event
    subject: Model
    reason: "StrOrPromise"
    until: datetime | None


listeners: list[Callable[[Occurrence], None]] = []


def emit(event: Event, subject: Model, reason: "StrOrPromise" = "", *, until: datetime | None = None) -> None:
    """Emit an event inside the transaction that makes it true, so that the two commit together.

    The reason leaves the server, so it is Kandev's own wording: never a prompt, an answer or a program's output. Pass
    it lazy, and each person gets their own language. `until` is when the work resumes by itself.
    """
    for listener in listeners:
        listener(Occurrence(event, subject, reason, until))
