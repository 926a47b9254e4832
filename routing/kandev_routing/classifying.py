"""Claim, act, confirm: save the choice, call the server with nothing held, then record what came of it."""

import logging
from dataclasses import dataclass

from django.db import Error, transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from kandev.core.accounts import User
from kandev_routing.arr.adapter import Outcome, route
from kandev_routing.errors import InvalidMediaType, LibraryNotFound
from kandev_routing.intake import facts_of, lock_pending
from kandev_routing.models import Classification, Library, RequestStatus, Rule
from kandev_routing.payloads import without_routing
from kandev_routing.reasons import ARRIVED, NOT_ATTEMPTED, Reason, State, error_of, state_of

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Routing:
    """What became of a choice that is already saved."""

    classification: Classification
    arr_type: str | None
    attempted: bool
    recorded: bool
    reason: Reason
    in_doubt: bool

    @property
    def routed(self) -> bool:
        return self.reason in ARRIVED

    @property
    def error(self) -> str | None:
        return error_of(self.reason)

    @property
    def state(self) -> State:
        return State.UNCONFIRMED if self.in_doubt else state_of(self.reason)

    @property
    def message(self) -> str:
        text = {
            State.ROUTED: _("%(title)s: saved and routed to %(library)s."),
            State.FAILED: _("%(title)s: saved to %(library)s, but routing failed."),
            State.UNCONFIRMED: _("%(title)s: saved to %(library)s, but routing is unconfirmed."),
        }[self.state]
        return text % {"title": self.classification.request, "library": self.classification.library_name}


def classify(request_id: int, library_id: int, by: User | Rule) -> Routing:
    attempt, library = save_choice(request_id, library_id, by)
    try:
        outcome = route(attempt.request, library)
    except Exception as error:
        # The choice is committed, so the caller must hear that. The error's text may quote the server.
        logger.error("Routing failed", extra={"classification": attempt.pk, "error": type(error).__name__})
        outcome = Outcome(Reason.UNEXPECTED_ERROR)
    recorded = record_outcome(attempt, outcome)
    return Routing(
        classification=attempt,
        arr_type=library.server.kind if library.server else None,
        attempted=outcome.reason not in NOT_ATTEMPTED,
        recorded=recorded,
        reason=outcome.reason if recorded else Reason.UNEXPECTED_ERROR,
        in_doubt=outcome.in_doubt,
    )


# Durable, because inside a caller's transaction the server would be called before the commit.
@transaction.atomic(durable=True)
def save_choice(request_id: int, library_id: int, by: User | Rule) -> tuple[Classification, Library]:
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
        library_name=library.name,
        server=library.server,
        root_folder_path=library.root_folder_path,
        metadata=without_routing(request.payload) | facts_of(request),
    )
    if isinstance(by, Rule):
        attempt.method, attempt.rule_name = Classification.Method.RULE, by.name
    else:
        attempt.method, attempt.operator = Classification.Method.MANUAL, by
    attempt.save()
    request.status = RequestStatus.COMPLETED
    request.save(update_fields=["status"])
    return attempt, library


def record_outcome(attempt: Classification, outcome: Outcome) -> bool:
    # The decision may have changed while the server was answering.
    unchanged = Classification.objects.filter(
        pk=attempt.pk, token=attempt.token, library=attempt.library, routing=Reason.PENDING
    )
    try:
        written = unchanged.update(
            routing=outcome.reason,
            external_id=outcome.external_id,
            in_doubt=outcome.in_doubt,
            settled_at=timezone.now(),
        )
    except Error:
        logger.exception("A routing's outcome was not recorded", extra={"classification": attempt.pk})
        return False
    return written == 1
