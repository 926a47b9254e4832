"""Requests, for as long as they are pending."""

from typing import Any

from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from kandev.core.errors import Invalid
from kandev.core.wakeups import announce
from kandev_routing.errors import InvalidState, TaskNotFound
from kandev_routing.models import MediaRequest, MediaType, RequestStatus
from kandev_routing.payloads import storable_payload

# Announced when the rules have something to look at.
RULES_TOPIC = "routing:rules"
# What a request says about its title.
FACTS = ("media_type", "title", "year", "tmdb_id", "tvdb_id", "imdb_id", "seasons", "requester", "is_4k")


def facts_of(request: MediaRequest) -> dict[str, Any]:
    return {name: getattr(request, name) for name in FACTS}


def add_request(*, payload: dict[str, Any] | None = None, **fields: Any) -> MediaRequest:
    return _save(MediaRequest(payload=storable_payload(payload or {}), **fields))


@transaction.atomic
def correct_request(request_id: int, **fields: Any) -> MediaRequest:
    request = lock_pending(request_id)
    for name, value in fields.items():
        setattr(request, name, value)
    # The details may be another title's now. The new time also voids a lookup that is under way.
    request.details, request.rules_due_at = None, timezone.now()
    return _save(request)


@transaction.atomic
def cancel_request(request_id: int) -> MediaRequest:
    request = lock_pending(request_id)
    request.status = RequestStatus.CANCELLED
    request.save(update_fields=["status"])
    return request


@transaction.atomic
def delete_request(request_id: int) -> None:
    request = _lock(request_id)
    if request.status == RequestStatus.COMPLETED:
        raise InvalidState(currentStatus=request.status)
    request.delete()


def lock_pending(request_id: int) -> MediaRequest:
    request = _lock(request_id)
    if request.status != RequestStatus.PENDING:
        raise InvalidState(currentStatus=request.status)
    return request


def _lock(request_id: int) -> MediaRequest:
    if request := MediaRequest.objects.select_for_update().filter(pk=request_id).first():
        return request
    raise TaskNotFound


def _save(request: MediaRequest) -> MediaRequest:
    if request.seasons and request.media_type != MediaType.TV:
        raise Invalid(_("Only a series has seasons."))
    request.seasons = sorted(set(request.seasons))
    request.folded_title = request.title.casefold()
    request.save()
    announce(RULES_TOPIC)
    return request
