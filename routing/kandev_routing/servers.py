from typing import Any
from urllib.parse import urlsplit

from django.db.models import ProtectedError
from django.utils.translation import gettext as _

from kandev.core.errors import Conflict, Invalid
from kandev_routing.arr.client import Arr
from kandev_routing.arr.titles import Title
from kandev_routing.models import KIND_FOR, Server


def save_server(server: Server, **fields: Any) -> Server:
    """It need not answer yet. Its libraries are what is checked against it."""
    if server.pk and fields.get("kind", server.kind) != server.kind:
        raise Invalid(_("A server's kind cannot change. Add another server instead."))
    for name, value in fields.items():
        setattr(server, name, value)
    server.url = clean_url(server.url)
    server.save()
    return server


def delete_server(server: Server) -> None:
    try:
        server.delete()
    except ProtectedError:
        raise Conflict(_("Libraries still use this server. Delete or change them first.")) from None


def clean_url(url: str) -> str:
    """Without what people paste along with it: a last slash, or the API's own path."""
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


def lookup_server(media_type: str) -> Server | None:
    """Any server of the kind knows the same titles, so the oldest in use answers for all."""
    return Server.objects.filter(kind=KIND_FOR[media_type], is_active=True).order_by("id").first()


def search_titles(media_type: str, term: str) -> list[Title]:
    if not (server := lookup_server(media_type)):
        raise Conflict(
            _("Searching needs a %s server. An admin can add one under Set-up.") % KIND_FOR[media_type].label
        )
    return [hit for hit in Arr(server).search(term) if hit.title][:20]
