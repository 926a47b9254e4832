"""The webhook of Seerr, Jellyseerr and Overseerr."""

import re
import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.conf import settings
from django.db import IntegrityError, transaction
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone
from django.utils.crypto import constant_time_compare
from django.utils.translation import gettext as _

from kandev.core.encrypted import is_readable
from kandev.core.errors import Invalid
from kandev.core.events import Event, emit
from kandev.core.text import storable
from kandev_routing.arr.titles import json_object
from kandev_routing.intake import add_request, correct_request
from kandev_routing.models import MAX_ID, MAX_SEASON, MediaRequest, MediaType, RequestStatus, Webhook

APPROVALS = ("MEDIA_APPROVED", "MEDIA_AUTO_APPROVED")
DECLINE = "MEDIA_DECLINED"
TITLE_AND_YEAR = re.compile(r"(.+) \((1[89][0-9]{2}|2[0-9]{3})\)", re.DOTALL)


@dataclass(frozen=True)
class Notice:
    """One of Seerr's requests."""

    key: str
    facts: dict[str, Any]


def webhook_url(request: HttpRequest) -> str:
    path = reverse("seerr-webhook")
    return settings.PUBLIC_URL + path if settings.PUBLIC_URL else request.build_absolute_uri(path)


def get_or_create_secret() -> str:
    return str(Webhook.objects.get_or_create(pk=1, defaults={"secret": secrets.token_urlsafe(32)})[0].secret)


def rotate_secret() -> str:
    return str(Webhook.objects.update_or_create(pk=1, defaults={"secret": secrets.token_urlsafe(32)})[0].secret)


def is_secret(authorization: str) -> bool:
    return bool(secret := secret_in_force()) and constant_time_compare(authorization, secret)


def secret_in_force() -> str:
    """Return the webhook's secret, or "" if there is none or it was encrypted with another key."""
    webhook = Webhook.objects.first()
    return webhook.secret if webhook and is_readable(webhook, "secret") else ""


def receive(body: Any) -> MediaRequest | None:
    """Handle a notification, and return any request that it queued. It must be quick: Seerr never retries."""
    if not isinstance(body, dict):
        raise _not_the_default()
    if body.get("notification_type") == DECLINE:
        decline(parse_notice(body).key)
    if body.get("notification_type") not in APPROVALS:
        return None
    notice = parse_notice(body)
    queued = queue_once(notice.key, payload=body, **notice.facts)
    return queued or approve_again(notice.key, timezone.now(), **notice.facts)


def queue_once(key: str, **fields: Any) -> MediaRequest | None:
    try:
        with transaction.atomic():
            return add_request(seerr_key=key, **fields)
    except IntegrityError:
        # Seerr repeats approvals, sometimes concurrently.
        return None


@transaction.atomic
def approve_again(key: str, declined_before: datetime, **fields: Any) -> MediaRequest | None:
    """Queue a declined request again, with its current fields. One that a person dismissed stays dismissed."""
    request = MediaRequest.objects.select_for_update().filter(seerr_key=key, is_declined=True).first()
    if not request or (request.cancelled_at and request.cancelled_at > declined_before):
        return None
    record = MediaRequest.objects.filter(pk=request.pk)
    record.update(is_declined=False)
    if request.status != RequestStatus.CANCELLED or request.cancelled_by_id:
        return None
    record.update(status=RequestStatus.PENDING, cancelled_at=None)
    request = correct_request(request.pk, **fields)
    emit(Event.CLASSIFY, request)
    return request


def decline(key: str) -> None:
    waiting = MediaRequest.objects.filter(seerr_key=key, status=RequestStatus.PENDING, is_declined=False)
    waiting.update(status=RequestStatus.CANCELLED, cancelled_at=timezone.now(), is_declined=True)


def key_for(request_id: str, media_type: str, tmdb_id: int | None) -> str:
    # A reinstalled Seerr counts from 1 again, so the id alone would make new requests look like duplicates.
    return f"{request_id}:{media_type}:{tmdb_id or ''}"


def parse_notice(body: dict[str, Any]) -> Notice:
    media, request = json_object(body.get("media")), json_object(body.get("request"))
    media_type, request_id = _text(media.get("media_type")), _text(request.get("request_id"))[:50]
    subject, tmdb_id = _text(body.get("subject")), _id(media.get("tmdbId"))
    if media_type not in MediaType.values or not request_id or not subject:
        raise _not_the_default()
    dated = TITLE_AND_YEAR.fullmatch(subject)
    return Notice(
        key=key_for(request_id, media_type, tmdb_id),
        facts={
            "media_type": media_type,
            "title": (dated[1] if dated else subject)[:300],
            "year": int(dated[2]) if dated else None,
            "tmdb_id": tmdb_id,
            "tvdb_id": _id(media.get("tvdbId")),
            "seasons": _seasons(body.get("extra")) if media_type == MediaType.TV else [],
            "requester": _text(request.get("requestedBy_username"))[:200],
            "is_4k": "4K " in _text(body.get("event")),
        },
    )


def _seasons(extra: Any) -> list[int]:
    for item in map(json_object, extra if isinstance(extra, list) else []):
        if item.get("name") == "Requested Seasons":
            numbers = (_number(part) for part in _text(item.get("value")).split(","))
            return [number for number in numbers if number is not None and number <= MAX_SEASON]
    return []


def _text(value: Any) -> str:
    return storable(str(value)).strip() if type(value) in (str, int) else ""


def _number(value: Any) -> int | None:
    digits = _text(value)
    return int(digits) if re.fullmatch("[0-9]{1,10}", digits) else None


def _id(value: Any) -> int | None:
    number = _number(value)
    return number if number and number <= MAX_ID else None


def _not_the_default() -> Invalid:
    return Invalid(_("The subject, media type or request id is missing. In Seerr, reset the JSON payload to default."))
