"""The loop that looks up each new request's details and applies automatic rules. Any number may run."""

import asyncio
import contextlib
from datetime import timedelta
from typing import Any

from django.db.models import Q
from django.utils import timezone

from kandev.core.database import in_database, in_thread
from kandev.core.errors import Conflict, Refusal
from kandev.core.wakeups import listening
from kandev_routing.arr.adapter import identify
from kandev_routing.arr.client import ArrUnreachable
from kandev_routing.classification import classify
from kandev_routing.holdings import keep_refreshing_holdings, media_types_with_a_choice
from kandev_routing.intake import RULES_TOPIC, id_names
from kandev_routing.models import Library, MediaRequest, MediaType, RequestStatus
from kandev_routing.reasons import LookupProblem
from kandev_routing.rules import Suggestion, first_match, rules_in_force
from kandev_routing.seerr_connection import keep_catching_up
from kandev_routing.sender import keep_sending
from kandev_routing.servers import ask_any_server
from kandev_routing.title_locations import TitleLocations, fetch_holders

POLL_SECONDS = 5
# Also how long a request waits for another lookup after one that failed.
LEASE = timedelta(minutes=2)


async def run_rules() -> None:
    """Run all of routing's background loops."""
    async with asyncio.TaskGroup() as group:
        for loop in (keep_applying_rules, keep_sending, keep_refreshing_holdings, keep_catching_up):
            group.create_task(loop())


async def keep_applying_rules() -> None:
    with listening(RULES_TOPIC) as listener:
        while True:
            while request := await in_database(claim_request):
                await in_thread(apply_rules, request)
            await listener.wait(POLL_SECONDS)


def claim_request() -> MediaRequest | None:
    """Lease the longest-waiting request among those that need a lookup."""
    now = timezone.now()
    for_rules = Q(media_type__in=rules_in_force().values("library__media_type"))
    of_use = for_rules | Q(media_type__in=media_types_with_a_choice()) | Q(reprocess_of__isnull=False)
    due = MediaRequest.objects.filter(of_use, status=RequestStatus.PENDING, rules_due_at__lte=now)
    while request := due.order_by("rules_due_at").first():
        # Another runner may have taken it since the read.
        if _update_if_unchanged(request, rules_due_at=now + LEASE):
            return request
    return None


def apply_rules(request: MediaRequest) -> None:
    found = _look_up(request) if request.details is None else {"details": request.details}
    # A person may have corrected the ids while the server was answering.
    if not _update_if_unchanged(request, **found):
        return
    suggestion = first_match(request, rules_in_force())
    if suggestion and _may_route(request, suggestion):
        # A person may have been quicker.
        with contextlib.suppress(Refusal):
            classify(request.pk, suggestion.rule.library_id, by=suggestion.rule)
    if request.details is not None:
        _update_if_unchanged(request, rules_due_at=None)


def _may_route(request: MediaRequest, suggestion: Suggestion) -> bool:
    # Saving a rule must not route the backlog, and whoever reprocesses a title wants to choose its library.
    is_new = suggestion.rule.saved_at <= request.created_at and request.reprocess_of_id is None
    if not (suggestion.rule.is_automatic and is_new) or suggestion.provisional or request.left_to_a_person:
        return False
    return TitleLocations().library_for(request, suggestion.rule.library) in (None, suggestion.rule.library)


def _look_up(request: MediaRequest) -> dict[str, Any]:
    """Look up the fields to store. Details are empty for an unknown title, and None if no server answers."""
    try:
        hit = ask_any_server(request.media_type, lambda arr: identify(arr, request))
    except ArrUnreachable as error:
        return {"details": None, "lookup_problem": error.code}
    except Conflict:
        # Libraries that send nothing need no server.
        is_missed = Library.objects.filter(media_type=request.media_type, server__isnull=False).exists()
        return {"details": None, "lookup_problem": LookupProblem.NO_SERVER if is_missed else ""}
    if not hit:
        return {"details": {}, "lookup_problem": LookupProblem.UNKNOWN_TITLE if request.has_id else ""}
    found: dict[str, Any] = {"details": hit.details, "lookup_problem": ""}
    external_id = hit.tmdb_id if request.media_type == MediaType.MOVIE else hit.tvdb_id
    if external_id and media_types_with_a_choice().filter(media_type=request.media_type).exists():
        found |= {"looked_up_at": timezone.now(), "looked_up_id": external_id}
        found["held_by"] = fetch_holders(request.media_type, external_id)
    if hit.title and _has_corrected_ids(request):
        found |= {"title": hit.title, "folded_title": hit.title.casefold(), "year": hit.year}
    return found


def _has_corrected_ids(request: MediaRequest) -> bool:
    """Check whether a reprocess changed the ids. If so, the stored name may be another title's."""
    past = request.reprocess_of
    return bool(past and any(getattr(request, n) != getattr(past.request, n) for n in id_names(request.media_type)))


def _update_if_unchanged(request: MediaRequest, **fields: Any) -> bool:
    if not MediaRequest.objects.filter(pk=request.pk, rules_due_at=request.rules_due_at).update(**fields):
        return False
    for name, value in fields.items():
        setattr(request, name, value)
    return True
