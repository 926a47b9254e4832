from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import urlsplit

from django.db import transaction
from django.db.models import ProtectedError, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from kandev.core.errors import Conflict, Invalid
from kandev_routing.arr.client import Arr, ArrUnreachable
from kandev_routing.arr.titles import Title
from kandev_routing.holdings import schedule_refresh
from kandev_routing.models import KIND_FOR, Rule, Server

T = TypeVar("T")


@transaction.atomic
def save_server(server: Server, **fields: Any) -> Server:
    """Save a server without connecting to it. Saving a library does that."""
    if server.pk and fields.get("kind", server.kind) != server.kind:
        raise Invalid(_("A server's kind cannot change. Add another server instead."))
    if server.pk and fields.get("is_active") and not server.is_active:
        # Requests that arrived while it was off must not be routed automatically.
        Rule.objects.filter(library__server=server).update(saved_at=timezone.now())
    for name, value in fields.items():
        setattr(server, name, value)
    server.url = clean_url(server.url)
    server.save(update_fields=(list(fields) or None) if server.pk else None)
    schedule_refresh(server)
    return server


def delete_server(server: Server) -> None:
    try:
        server.delete()
    except ProtectedError:
        raise Conflict(_("Libraries still use this server. Delete or change them first.")) from None


def clean_url(url: str) -> str:
    """Validate a server's address, and strip a trailing slash or API path."""
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        (parts.hostname or "").encode("idna")
    except ValueError:
        usable = False
    if not usable or len(url.split()) > 1:
        raise Invalid(_("Give an address such as http://localhost:7878, with the server's URL base if it has one."))
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise Invalid(_("The address is shown to people, so leave out any password, key or other query."))
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/api/v3')}"


def ask_any_server(media_type: str, question: Callable[[Arr], T]) -> T:
    """Call `question` on each server of this media type, oldest first, until one answers."""
    failures = []
    for server in servers_in_use(media_type):
        try:
            return question(Arr(server))
        except ArrUnreachable as error:
            failures.append((server, error))
    if not failures:
        raise Conflict(
            _("Searching needs a %s server. An admin can add one under Set-up.") % KIND_FOR[media_type].label
        )
    raise type(failures[0][1])(" ".join(f"{server}: {error.message}" for server, error in failures))


def search_titles(media_type: str, term: str) -> list[Title]:
    return [hit for hit in ask_any_server(media_type, lambda arr: arr.search(term)) if hit.title][:20]


def servers_in_use(media_type: str) -> QuerySet[Server]:
    return Server.objects.filter(kind=KIND_FOR[media_type], is_active=True).order_by("id")
