"""Check, Reprocess and Refile. None changes a routing's record."""

from typing import Any

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from kandev.core.accounts import User
from kandev_routing.arr.adapter import Outcome, identify, observe
from kandev_routing.arr.titles import Title
from kandev_routing.arr.wanted_seasons import Wish
from kandev_routing.classification import Routing, classify_later
from kandev_routing.errors import NothingToRefile, StillUnderWay
from kandev_routing.intake import add_unless_waiting, correct_request, facts_of, id_names, same_title
from kandev_routing.models import Classification, MediaRequest, Observation, RequestStatus
from kandev_routing.payloads import without_routing
from kandev_routing.reasons import UNMONITORED, Reason
from kandev_routing.servers import ask_any_server


def record_check(past: Classification, operator: User) -> Observation:
    """Ask the server that was used whether it has the title, and record the answer."""
    began, was_busy = timezone.now(), Classification.objects.get(pk=past.pk).is_busy
    if past.server and past.server.is_active:
        wish = Wish(past.server, past.root_folder_path, past.request.seasons, past.monitor)
        seen = observe(past.request, wish, past.external_id)
    else:
        seen = Outcome(Reason.NO_MAPPING if past.routing == Reason.NO_MAPPING else Reason.CONFIG_MISSING_OR_INACTIVE)
    # Reporting a failure while a write may still take effect would invite a duplicate.
    if was_busy and seen.reason in (Reason.NOT_IN_ARR, Reason.LEFT_UNMONITORED, *UNMONITORED):
        seen = Outcome(Reason.STILL_WORKING)
    return past.observations.create(reason=seen.reason, found_in=seen.found_in, operator=operator, observed_at=began)


def resolve(past: Classification, **corrected_ids: Any) -> Title | None:
    """Look up the title that a reprocess with these ids would mean."""
    draft = MediaRequest(**corrected_facts(past.request, corrected_ids))
    return ask_any_server(draft.media_type, lambda arr: identify(arr, draft))


@transaction.atomic
def reprocess(past: Classification, **corrected_ids: Any) -> MediaRequest:
    """Queue the title again as a new request, or return the request that already waits for it."""
    Classification.objects.select_for_update().get(pk=past.pk)
    if is_being_sent(past):
        raise StillUnderWay
    facts = corrected_facts(past.request, corrected_ids)
    if earlier := past.reprocessed_as.select_for_update().filter(status=RequestStatus.PENDING).first():
        return correct_request(earlier.pk, **facts) if corrected_ids and facts != facts_of(earlier) else earlier
    again, _ = add_unless_waiting(payload=without_routing(past.request.payload), reprocess_of=past, **facts)
    if again.reprocess_of_id is None:
        again.reprocess_of = past
        again.save(update_fields=["reprocess_of"])
    return again


def is_being_sent(past: Classification) -> bool:
    """Check whether a write for this title may yet land, by this routing or another. A second could add it twice."""
    twins = same_title(past.request).filter(is_4k=past.request.is_4k)
    related = Q(pk=past.pk) | Q(request__reprocess_of=past) | Q(request__in=twins)
    return Classification.objects.busy().filter(related).exists()


def refile(past: Classification, library_id: int, operator: User) -> Routing:
    """Reprocess a title into the library that turned out to have it. The runner makes the attempt."""
    with transaction.atomic():
        Classification.objects.select_for_update().get(pk=past.pk)
        # Read after taking the lock, to see what its last holder wrote.
        past = Classification.objects.for_display().get(pk=past.pk)
        if not (past.may_refile and past.other_library and past.other_library.pk == library_id):
            raise NothingToRefile
        again = reprocess(past)
    return classify_later(again.pk, library_id, operator)


def corrected_facts(request: MediaRequest, corrections: dict[str, Any]) -> dict[str, Any]:
    """Apply corrections to a request's facts. Old ids that would take precedence over a corrected id are cleared."""
    facts, names = facts_of(request) | corrections, id_names(request.media_type)
    changed = [name for name in names if facts[name] and facts[name] != getattr(request, name)]
    return facts | dict.fromkeys(names[: names.index(changed[0])] if changed else ())
