"""The optional connection to Seerr: it picks up what the webhook missed, and finds settings that go around Kandev."""

import logging
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Min, QuerySet
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext as _

from kandev.core.database import in_database, in_thread
from kandev.core.errors import Invalid
from kandev.core.wakeups import announce, listening
from kandev_routing import seerr, stand_in
from kandev_routing.arr.client import ArrUnreachable
from kandev_routing.arr.titles import text
from kandev_routing.models import DeletedSeerrRequest, MediaRequest, SeerrConnection, ServerKind
from kandev_routing.seerr_api import Seerr
from kandev_routing.servers import clean_url

logger = logging.getLogger(__name__)

SEERR_TOPIC = "routing:seerr"
POLL_SECONDS = 60
READ_EVERY = timedelta(minutes=5)
# Seerr's bits for approved, declined and automatically approved.
NOTIFICATIONS = 4 | 64 | 128


def save_connection(**fields: Any) -> SeerrConnection:
    """Test and save the connection. An untested wrong key would go unnoticed until a request was lost."""
    connection = SeerrConnection.objects.first() or SeerrConnection(pk=1, created_at=timezone.now())
    for name, value in fields.items():
        setattr(connection, name, value)
    connection.url = clean_url(connection.url).removesuffix("/api/v1")
    try:
        Seerr(connection).webhook()
    except ArrUnreachable as error:
        raise Invalid(error.message) from None
    changes = {name: getattr(connection, name) for name in fields} | {"due_at": timezone.now()}
    connection = SeerrConnection.objects.update_or_create(pk=1, defaults=changes)[0]
    announce(SEERR_TOPIC)
    return connection


def delete_connection() -> None:
    SeerrConnection.objects.all().delete()


async def keep_catching_up() -> None:
    with listening(SEERR_TOPIC) as listener:
        while True:
            if connection := await in_database(claim_connection):
                await in_thread(catch_up, connection)
            await listener.wait(POLL_SECONDS)


def claim_connection() -> SeerrConnection | None:
    now = timezone.now()
    connection = SeerrConnection.objects.filter(due_at__lte=now).first()
    # Another runner may have taken it since the read.
    if not connection or not _unchanged(connection).update(due_at=now + READ_EVERY):
        return None
    connection.due_at = now + READ_EVERY
    return connection


def catch_up(connection: SeerrConnection) -> None:
    """Apply the approvals and declines that the webhook missed. It is idempotent, since each key is queued once."""
    api, since = Seerr(connection), connection.caught_up_to or _first_contact(connection)
    began = timezone.now()
    try:
        changed = list(api.requests_since(since))
        for request in reversed(changed):
            # Connecting must not route a backlog unasked.
            is_old = request.changed_at < connection.created_at
            if request.is_declined:
                seerr.decline(request.key)
            elif request.is_wanted and _is_known(request.key):
                # A decline that arrived after the list was read takes precedence.
                seerr.approve_again(request.key, began, left_to_a_person=is_old, **request.facts)
            elif request.is_wanted:
                name = api.name_of(request.facts["media_type"], request.facts["tmdb_id"])
                seerr.queue_once(request.key, left_to_a_person=is_old, **name, **request.facts)
    except ArrUnreachable as error:
        logger.warning("Seerr could not be read", extra={"error": error.code})
        return
    _unchanged(connection).update(caught_up_to=max((each.changed_at for each in changed), default=since))


def check_seerr(connection: SeerrConnection) -> list[str]:
    """List Seerr's settings that bypass Kandev, each with its fix."""
    api = Seerr(connection)
    try:
        real = [
            each for kind in ServerKind.values for each in api.services(kind) if not stand_in.is_stand_in(each, kind)
        ]
        return [*map(_bypass, real), *_webhook_problems(api.webhook())]
    except ArrUnreachable as error:
        return [str(error.message)]


def _bypass(service: dict[str, Any]) -> str:
    if service.get("isDefault"):
        problem = _("Seerr sends requests to “%s” itself, before you have chosen. Replace it with Kandev's stand-in.")
    else:
        problem = _("Seerr can send the requests of admins and advanced requesters to “%s” itself. Remove it there.")
    return problem % text(service.get("name"))


def _webhook_problems(webhook: dict[str, Any]) -> list[str]:
    if not webhook["enabled"] or reverse("seerr-webhook") not in text(webhook.get("webhookUrl"), 1000):
        return [_("Seerr's webhook is off or leads elsewhere, so requests arrive some minutes late.")]
    problems = []
    if not seerr.is_secret(text(webhook.get("authHeader"), 200)):
        problems.append(_("Seerr's webhook has the wrong authorization header. Copy it from Set-up."))
    if type(webhook["types"]) is not int or webhook["types"] & NOTIFICATIONS != NOTIFICATIONS:
        problems.append(_("Seerr's webhook must report approved, automatically approved and declined requests."))
    return problems


def _first_contact(connection: SeerrConnection) -> datetime:
    """Return when Seerr first reached Kandev. Earlier approvals do not count as missed."""
    first = MediaRequest.objects.exclude(seerr_key="").aggregate(first=Min("created_at"))["first"]
    return min(first or connection.created_at, connection.created_at)


def _is_known(key: str) -> bool:
    # In this order, since a deletion moves the key from the first table to the second.
    queued = MediaRequest.objects.filter(seerr_key=key).exclude(seerr_key="").exists()
    return queued or DeletedSeerrRequest.objects.filter(seerr_key=key).exists()


def _unchanged(connection: SeerrConnection) -> QuerySet[SeerrConnection]:
    return SeerrConnection.objects.filter(pk=connection.pk, due_at=connection.due_at)
