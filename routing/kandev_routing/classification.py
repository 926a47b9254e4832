"""Claim, act, confirm: save the choice, call the server with nothing held, then record what came of it."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db import Error, transaction
from django.utils import timezone
from django.utils.functional import lazy

from kandev.core.accounts import User
from kandev.core.events import Event, emit
from kandev.core.wakeups import announce
from kandev_routing.arr.adapter import Outcome, route
from kandev_routing.errors import InvalidMediaType, LibraryNotFound
from kandev_routing.intake import facts_of, lock_pending
from kandev_routing.models import GRACE, Classification, Library, RequestStatus, Rule
from kandev_routing.payloads import without_routing
from kandev_routing.reasons import ARRIVED, AS_SET_UP, NOT_ATTEMPTED, Reason, State, explain, message_for, state_of

logger = logging.getLogger(__name__)

# Announced when a record has work waiting.
SENDING_TOPIC = "routing:sending"
KEPT_OF_A_LIBRARY = ("server", "root_folder_path", "monitor")


@dataclass(frozen=True)
class Routing:
    """The result of routing a saved choice."""

    classification: Classification
    arr_type: str | None
    attempted: bool
    recorded: bool
    reason: Reason
    in_doubt: bool
    found_in: Library | None = None

    @property
    def routed(self) -> bool:
        return self.reason in ARRIVED

    @property
    def error(self) -> str | None:
        return None if self.routed else explain(self.reason, self.found_in)

    @property
    def state(self) -> State:
        return State.UNCONFIRMED if self.in_doubt else state_of(self.reason)

    @property
    def message(self) -> str:
        reason = Reason.UNEXPECTED_ERROR if self.in_doubt else self.reason
        return message_for(reason, self.classification.request, self.classification.library_name)


def classify(request_id: int, library_id: int, by: User | Rule) -> Routing:
    return send(*save_choice(request_id, library_id, by, busy_until=timezone.now() + GRACE))


def classify_later(request_id: int, library_id: int, by: User | Rule) -> Routing:
    """Save the choice and return at once. The runner makes the one attempt."""
    attempt, library = save_choice(request_id, library_id, by, waiting=Classification.Work.ADD)
    announce(SENDING_TOPIC)
    return Routing(attempt, _arr_type(library), attempted=False, recorded=False, reason=Reason.PENDING, in_doubt=False)


def send(attempt: Classification, library: Library | None) -> Routing:
    """Route a choice that is saved, and record what came of it."""
    outcome = Outcome(Reason.CONFIG_MISSING_OR_INACTIVE)
    if library and library.is_active:
        outcome = attempt_or_log(attempt, lambda: route(attempt.request, library))
    recorded = record_outcome(attempt, outcome)
    return Routing(
        classification=attempt,
        arr_type=_arr_type(library),
        attempted=outcome.reason not in NOT_ATTEMPTED,
        recorded=recorded,
        reason=outcome.reason if recorded else Reason.UNEXPECTED_ERROR,
        in_doubt=outcome.in_doubt,
        found_in=outcome.found_in,
    )


def attempt_or_log(attempt: Classification, act: Callable[[], Outcome]) -> Outcome:
    try:
        return act()
    except Exception as error:
        # The choice is committed, so the caller needs an outcome. The error's text may quote the server.
        logger.error("Routing failed", extra={"classification": attempt.pk, "error": type(error).__name__})
        return Outcome(Reason.UNEXPECTED_ERROR)


def _arr_type(library: Library | None) -> str | None:
    return library.server.kind if library and library.server else None


# Durable, because inside a caller's transaction the server would be called before the commit.
@transaction.atomic(durable=True)
def save_choice(request_id: int, library_id: int, by: User | Rule, **progress: Any) -> tuple[Classification, Library]:
    """Complete the request and write its history as unconfirmed."""
    request = lock_pending(request_id)
    library = Library.objects.select_related("server").filter(pk=library_id, is_active=True).first()
    if library is None:
        raise LibraryNotFound
    if library.media_type != request.media_type:
        raise InvalidMediaType
    attempt = Classification(
        request=request,
        library=library,
        metadata=without_routing(request.payload) | facts_of(request),
        **library_snapshot(library),
        **progress,
    )
    if isinstance(by, Rule):
        attempt.method, attempt.rule_name = Classification.Method.RULE, by.name
    else:
        attempt.method, attempt.operator = Classification.Method.MANUAL, by
    attempt.save()
    request.status = RequestStatus.COMPLETED
    request.save(update_fields=["status"])
    return attempt, library


def library_snapshot(library: Library) -> dict[str, Any]:
    """Return the library's fields that history copies."""
    return {"library_name": library.name} | {name: getattr(library, name) for name in KEPT_OF_A_LIBRARY}


def busy_after(outcome: Outcome) -> datetime | None:
    return timezone.now() + GRACE if outcome.in_doubt else None


def notify_of_failure(attempt: Classification, outcome: Outcome) -> None:
    if outcome.reason not in ARRIVED + AS_SET_UP:
        emit(Event.ROUTING_FAILED, attempt, lazy(explain, str)(outcome.reported_reason, outcome.found_in))


def record_outcome(attempt: Classification, outcome: Outcome) -> bool:
    # The decision may have changed while the server was answering.
    unchanged = Classification.objects.filter(
        pk=attempt.pk, token=attempt.token, library=attempt.library, routing=Reason.PENDING
    )
    try:
        with transaction.atomic():
            written = unchanged.update(
                routing=outcome.reason,
                external_id=outcome.external_id,
                in_doubt=outcome.in_doubt,
                found_in=outcome.found_in,
                settled_at=timezone.now(),
                busy_until=busy_after(outcome),
            )
            if written:
                notify_of_failure(attempt, outcome)
    except Error:
        logger.exception("A routing's outcome was not recorded", extra={"classification": attempt.pk})
        return False
    return written == 1
