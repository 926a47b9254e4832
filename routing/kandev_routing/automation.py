"""The loop that looks up each new request's details and applies automatic rules. Any number may run."""

import contextlib
from datetime import timedelta
from typing import Any

from django.utils import timezone

from kandev.core.database import in_database, in_thread
from kandev.core.errors import Refusal
from kandev.core.wakeups import listening
from kandev_routing.arr.adapter import identify
from kandev_routing.arr.client import Arr, ArrUnreachable
from kandev_routing.classifying import classify
from kandev_routing.intake import RULES_TOPIC
from kandev_routing.models import MediaRequest, RequestStatus
from kandev_routing.rules import Suggestion, rules_in_force, suggest
from kandev_routing.servers import lookup_server

POLL_SECONDS = 5
# Also how long a request waits for another lookup after one that failed.
LEASE = timedelta(minutes=2)


async def run_rules() -> None:
    with listening(RULES_TOPIC) as listener:
        while True:
            while request := await in_database(claim_request):
                await in_thread(apply_rules, request)
            await listener.wait(POLL_SECONDS)


def claim_request() -> MediaRequest | None:
    """Lease the request that has waited longest, among those that some rule could match."""
    now = timezone.now()
    due = MediaRequest.objects.filter(
        status=RequestStatus.PENDING,
        rules_due_at__lte=now,
        media_type__in=rules_in_force().values("library__media_type"),
    )
    while request := due.order_by("rules_due_at").first():
        # Another runner may have taken it since the read.
        if _update_if_unchanged(request, rules_due_at=now + LEASE):
            return request
    return None


def apply_rules(request: MediaRequest) -> None:
    details = _look_up_details(request) if request.details is None else request.details
    # A person may have corrected the ids while the server was answering.
    if not _update_if_unchanged(request, details=details):
        return
    suggestion = suggest(request, rules_in_force())
    if suggestion and _may_route(request, suggestion):
        # A person may have been quicker.
        with contextlib.suppress(Refusal):
            classify(request.pk, suggestion.rule.library_id, by=suggestion.rule)
    if details is not None:
        _update_if_unchanged(request, rules_due_at=None)


def _may_route(request: MediaRequest, suggestion: Suggestion) -> bool:
    # Saving a rule must not sweep up the backlog, and whoever reprocesses a title means to choose for it.
    is_new = suggestion.rule.saved_at <= request.created_at and request.reprocess_of_id is None
    return suggestion.rule.is_automatic and is_new and not suggestion.provisional


def _look_up_details(request: MediaRequest) -> dict[str, Any] | None:
    """Empty for a title that the server does not know, and None when no server answered."""
    if not (server := lookup_server(request.media_type)):
        return None
    try:
        hit = identify(Arr(server), request)
    except ArrUnreachable:
        return None
    return {name: getattr(hit, name) for name in ("genres", "certification", "language", "year")} if hit else {}


def _update_if_unchanged(request: MediaRequest, **fields: Any) -> bool:
    if not MediaRequest.objects.filter(pk=request.pk, rules_due_at=request.rules_due_at).update(**fields):
        return False
    for name, value in fields.items():
        setattr(request, name, value)
    return True
