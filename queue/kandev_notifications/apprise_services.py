"""Sending through Apprise: ntfy, chats, e-mail and webhooks."""

import logging
import re
from typing import TYPE_CHECKING, Any

from django.utils.translation import gettext as _

from kandev.core.errors import Invalid
from kandev_notifications.failures import DEADLINE_SECONDS, Undelivered
from kandev_notifications.message_text import Message
from kandev_notifications.models import Problem

if TYPE_CHECKING:
    from apprise import NotifyBase

# Its lines quote parts of the URL, which is the secret.
logging.getLogger("apprise").propagate = False

# Apprise reports these in its log alone.
STATUS = re.compile(r"error=(\d{3})\b")
NO_CONNECTION = re.compile("connection error|socket error|timed out", re.IGNORECASE)


def service_name(url: str) -> str:
    """Return the name of the URL's service, or raise `Invalid` if Apprise could not send to it."""
    from apprise.plugins import N_MGR

    scheme, separator, _rest = url.lower().partition("://")
    if not separator:
        raise Invalid(_("This is not a URL. It begins with the service, as in ntfys://ntfy.example/topic."))
    if url.count("://") > 1 and re.search(r"[\s,]\w+://", url):
        raise Invalid(_("Give one URL. Add the others one by one."))
    service: Any = _service(url)
    # Some services take a URL with no valid recipient, and then fail at each send.
    if service is not None and getattr(service, "topics", True):
        return str(service.service_name)
    if scheme in N_MGR:
        plugin = N_MGR[scheme]
        example = next(iter(plugin.templates), "").replace("{schema}", scheme)
        text = _("This %(service)s URL lacks a part, or has a wrong one. One form of it is %(example)s.")
        if not plugin.enabled:
            text = _("%(service)s needs a library that is not installed on the server.")
        raise Invalid(text % {"service": plugin.service_name, "example": example})
    if scheme in ("http", "https"):
        raise Invalid(
            _("No service is known at this address. Begin with jsons:// for a webhook, or ntfys:// for ntfy.")
        )
    raise Invalid(_("Apprise knows no service by the name that this URL begins with."))


def send(url: str, message: Message, origin: str | None) -> None:
    from apprise import Apprise, NotifyFormat
    from apprise.plugins.ntfy import NotifyNtfy

    service = _service(url)
    if service is None:
        raise Undelivered(Problem.UNUSABLE)
    # A tap then opens the task, unless the URL names an address of its own.
    if isinstance(service, NotifyNtfy) and origin and not service.click:
        service.click = origin + message.path
    result = Apprise(service).notify(
        message.body, message.title, body_format=NotifyFormat.TEXT, timeout=DEADLINE_SECONDS
    )
    with result:
        if result:
            return
        log = "\n".join(entry.message for entry in result.logs())
        if result.timeout_count or NO_CONNECTION.search(log):
            raise Undelivered(Problem.UNREACHABLE)
    status = STATUS.search(log)
    raise Undelivered(Problem.REFUSED, int(status[1]) if status else None)


def _service(url: str) -> "NotifyBase | None":
    from apprise import Apprise, AppriseAsset

    # Without the masks, a message would make its reader fetch Apprise's icons from GitHub.
    asset = AppriseAsset(app_id="Kandev", app_desc="Kandev", app_url="", image_url_mask="", image_url_logo="")
    try:
        return Apprise.instantiate(url, asset)
    except ValueError:
        return None
