"""Check and Reprocess. Neither changes a routing's record, or anything on a server."""

from typing import Any

from django.db import transaction
from django.utils import timezone

from kandev.core.accounts import User
from kandev_routing.arr.adapter import identify, observe
from kandev_routing.arr.titles import Title
from kandev_routing.intake import add_unless_waiting, correct_request, facts_of, id_names
from kandev_routing.models import Classification, MediaRequest, Observation, RequestStatus
from kandev_routing.payloads import without_routing
from kandev_routing.reasons import UNMONITORED, Reason
from kandev_routing.servers import ask_any_server


def check(past: Classification, operator: User) -> Observation:
    """Ask the server that was used whether it has the title."""
    began, was_busy = timezone.now(), Classification.objects.get(pk=past.pk).is_busy
    if past.server and past.server.is_active:
        reason = observe(past.request, past.server, past.root_folder_path, past.external_id, past.monitor)
    else:
        reason = Reason.NO_MAPPING if past.routing == Reason.NO_MAPPING else Reason.CONFIG_MISSING_OR_INACTIVE
    # To call it failed while a write may yet land would invite a second one.
    if was_busy and reason in (Reason.NOT_IN_ARR, *UNMONITORED):
        reason = Reason.STILL_WORKING
    return past.observations.create(reason=reason, operator=operator, observed_at=began)


def resolve(past: Classification, **corrected_ids: Any) -> Title | None:
    """The title that a reprocess with these ids would mean, by a server's lookup."""
    draft = MediaRequest(**corrected_facts(past.request, corrected_ids))
    return ask_any_server(draft.media_type, lambda arr: identify(arr, draft))


@transaction.atomic
def reprocess(past: Classification, **corrected_ids: Any) -> MediaRequest:
    """Put the title back in the queue, as a new request. If it waits there already, that request is the one."""
    Classification.objects.select_for_update().get(pk=past.pk)
    facts = corrected_facts(past.request, corrected_ids)
    if earlier := past.reprocessed_as.select_for_update().filter(status=RequestStatus.PENDING).first():
        return correct_request(earlier.pk, **facts) if corrected_ids and facts != facts_of(earlier) else earlier
    again, _ = add_unless_waiting(payload=without_routing(past.request.payload), reprocess_of=past, **facts)
    if again.reprocess_of_id is None:
        again.reprocess_of = past
        again.save(update_fields=["reprocess_of"])
    return again


def corrected_facts(request: MediaRequest, corrections: dict[str, Any]) -> dict[str, Any]:
    """A corrected id drops the old ones that would be looked up before it, or it would count for nothing."""
    facts, names = facts_of(request) | corrections, id_names(request.media_type)
    changed = [name for name in names if facts[name] and facts[name] != getattr(request, name)]
    return facts | dict.fromkeys(names[: names.index(changed[0])] if changed else ())
