"""Adds, corrects, cancels, restores and deletes pending requests."""

from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from kandev.core.accounts import User
from kandev.core.errors import Invalid
from kandev.core.events import Event, emit
from kandev.core.wakeups import announce
from kandev_routing.errors import InvalidState, TaskNotFound
from kandev_routing.models import KIND_FOR, DeletedSeerrRequest, MediaRequest, MediaType, RequestStatus, Server
from kandev_routing.payloads import storable_payload

# Announced when the rules have something to look at.
RULES_TOPIC = "routing:rules"
# What a request says about its title.
FACTS = ("media_type", "title", "year", "tmdb_id", "tvdb_id", "imdb_id", "seasons", "requester", "is_4k")


def facts_of(request: MediaRequest) -> dict[str, Any]:
    return {name: getattr(request, name) for name in FACTS}


@transaction.atomic
def add_request(*, payload: dict[str, Any] | None = None, **fields: Any) -> MediaRequest:
    request = _save(MediaRequest(payload=storable_payload(payload or {}), **fields))
    emit(Event.CLASSIFY, request)
    return request


@transaction.atomic
def add_unless_waiting(**fields: Any) -> tuple[MediaRequest, bool]:
    """Add a request, unless a pending one covers the same seasons. Return the request, and whether it is new."""
    wanted = MediaRequest(**fields)
    # A title has no row to lock, so concurrent adds lock the servers of its kind.
    list(Server.objects.filter(kind=KIND_FOR[wanted.media_type]).order_by("id").select_for_update(no_key=True))
    for twin in same_title(wanted).filter(status=RequestStatus.PENDING, is_4k=wanted.is_4k):
        if twin.seasons == wanted.seasons or (wanted.seasons and set(wanted.seasons) <= set(twin.seasons)):
            return twin, False
    return add_request(**fields), True


def same_title(request: MediaRequest) -> QuerySet[MediaRequest]:
    """Select the other requests for the same title, by the first id that this one has."""
    others = MediaRequest.objects.filter(media_type=request.media_type).exclude(pk=request.pk)
    name = next((name for name in id_names(request.media_type) if getattr(request, name)), None)
    return others.filter(**{name: getattr(request, name)}) if name else others.none()


def id_names(media_type: str) -> tuple[str, ...]:
    """List the id fields by precedence: the first that is set decides which title is meant."""
    return ("tmdb_id", "imdb_id") if media_type == MediaType.MOVIE else ("tvdb_id", "tmdb_id", "imdb_id")


@transaction.atomic
def correct_request(request_id: int, **fields: Any) -> MediaRequest:
    request = lock_pending(request_id)
    for name, value in fields.items():
        setattr(request, name, value)
    # The details may be another title's now. The new time also voids a lookup that is under way.
    request.details, request.lookup_problem, request.held_by = None, "", []
    request.looked_up_at = request.looked_up_id = None
    request.rules_due_at = timezone.now()
    return _save(request)


@transaction.atomic
def cancel_request(request_id: int, by: User) -> MediaRequest:
    request = lock_pending(request_id)
    request.status, request.cancelled_at, request.cancelled_by = RequestStatus.CANCELLED, timezone.now(), by
    request.save(update_fields=["status", "cancelled_at", "cancelled_by"])
    return request


@transaction.atomic
def restore_request(request_id: int) -> MediaRequest:
    """Undo a dismissal or a decline. A person will choose the library, so no rule routes the request."""
    request = _lock(request_id)
    if request.status != RequestStatus.CANCELLED:
        raise InvalidState(_("This request is no longer dismissed."), currentStatus=request.status)
    request.status, request.cancelled_at, request.cancelled_by = RequestStatus.PENDING, None, None
    request.left_to_a_person = True
    return _save(request)


@transaction.atomic
def delete_request(request_id: int) -> None:
    request = _lock(request_id)
    if request.status == RequestStatus.COMPLETED:
        raise InvalidState(currentStatus=request.status)
    if request.seerr_key:
        DeletedSeerrRequest.objects.get_or_create(seerr_key=request.seerr_key)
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
