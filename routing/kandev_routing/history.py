"""The two things that a person can do about a past routing. Neither changes its record."""

from typing import Any

from django.utils import timezone

from kandev.core.accounts import User
from kandev_routing.arr.adapter import observe
from kandev_routing.intake import add_request, facts_of
from kandev_routing.models import Classification, MediaRequest, Observation
from kandev_routing.payloads import without_routing
from kandev_routing.reasons import Reason


def check(past: Classification, operator: User) -> Observation:
    """Ask the server that was used whether it has the title."""
    began = timezone.now()
    if past.server and past.server.is_active:
        reason = observe(past.request, past.server, past.root_folder_path, past.external_id)
    else:
        reason = Reason.NO_MAPPING if past.routing == Reason.NO_MAPPING else Reason.CONFIG_MISSING_OR_INACTIVE
    return past.observations.create(reason=reason, operator=operator, observed_at=began)


def reprocess(past: Classification, **corrected_ids: Any) -> MediaRequest:
    """Put the title back in the queue, as a new request."""
    facts = facts_of(past.request) | corrected_ids
    return add_request(payload=without_routing(past.request.payload), reprocess_of=past, **facts)
