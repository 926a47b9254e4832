"""Adding, changing and removing targets."""

from collections.abc import Collection
from typing import Any

from django.contrib.auth import get_user_model
from django.contrib.sessions.backends.base import SessionBase
from django.db import transaction
from django.http import HttpRequest
from django.utils.translation import get_language
from django.utils.translation import gettext as _

from kandev.core.accounts import User
from kandev.core.errors import Conflict, Invalid
from kandev.core.events import Event
from kandev.core.wakeups import announce
from kandev.core.zones import clean_zone
from kandev_notifications import apprise_services, outbox, push
from kandev_notifications.models import Target

MOST_TARGETS = 20
# In Django's session: the push target of this browser.
BROWSER = "push_target"
UNTRIED = {"quiet_until": None, "token": "", "failures": 0, "failing_since": None, "problem": "", "http_status": None}


def origin_and_language(request: HttpRequest) -> dict[str, Any]:
    return {"origin": request.build_absolute_uri("/").rstrip("/"), "language": get_language()}


def add_url(user: User, url: str, **fields: Any) -> Target:
    """Add an Apprise target. Allow only admins to, since the server will call whatever the URL names."""
    service = apprise_services.service_name(url := _unquoted(url))
    fields = _cleaned(fields)
    fields["name"] = fields.get("name") or service
    with transaction.atomic():
        _lock_targets_of(user)
        _check_limit(user)
        _check_new(Target(user=user), url)
        return Target.objects.create(user=user, kind=Target.Kind.APPRISE, url=url, **fields)


def add_browser(
    user: User, endpoint: str, p256dh: str, auth: str, name: str, replaces: str | None = None, **fields: Any
) -> Target:
    """Add or renew a push target. One that is known, by its endpoint or by `replaces`, keeps its name and events."""
    push.check_endpoint(endpoint)
    push.check_keys(p256dh, auth)
    fields = _cleaned(fields) | {"url": endpoint, "keys": {"p256dh": p256dh, "auth": auth}}
    browsers = Target.objects.filter(kind=Target.Kind.PUSH)
    with transaction.atomic():
        _lock_targets_of(user)
        # This browser must stop getting its previous user's notifications.
        browsers.filter(url=endpoint).exclude(user=user).delete()
        if known := browsers.filter(url=endpoint).first() or browsers.filter(user=user, pk=replaces or "").first():
            browsers.filter(pk=known.pk).update(**fields | UNTRIED)
            return known
        _check_limit(user)
        return Target.objects.create(user=user, kind=Target.Kind.PUSH, name=name, **fields)


def change(target: Target, url: str = "", **fields: Any) -> None:
    fields = _cleaned(fields)
    if url:
        if target.kind != Target.Kind.APPRISE:
            raise Invalid(_("A browser has no URL to change."))
        apprise_services.service_name(url := _unquoted(url))
        _check_new(target, url)
        fields |= UNTRIED | {"url": url}
    if not fields.get("name"):
        fields.pop("name", None)
    Target.objects.filter(pk=target.pk).update(**fields)
    announce(outbox.TOPIC)


def remove(target: Target) -> None:
    Target.objects.filter(pk=target.pk).delete()


def delete_browser(request: HttpRequest, **signal: Any) -> None:
    """Delete this browser's push target at sign-out, or its next user would read the notifications."""
    if target_id := request.session.get(BROWSER):
        remove(Target(pk=target_id))


def delete_other_browsers(user: User, kept_session: SessionBase | None, **signal: Any) -> None:
    """Delete the push targets of browsers that were signed out from elsewhere, such as a lost phone."""
    kept = kept_session.get(BROWSER, "") if kept_session else ""
    Target.objects.filter(user=user, kind=Target.Kind.PUSH).exclude(pk=kept).delete()


def _unquoted(url: str) -> str:
    """Strip the quotes that come with a URL copied from Apprise's shell examples."""
    return url.strip().strip("\"'")


def _cleaned(fields: dict[str, Any]) -> dict[str, Any]:
    if "timezone" in fields:
        fields["timezone"] = clean_zone(fields["timezone"] or "UTC")
    events: Collection[str] | None = fields.get("events")
    if events is not None:
        fields["events"] = None if set(events) == set(Event) else sorted(set(events))
    return fields


def _lock_targets_of(user: User) -> None:
    get_user_model().objects.select_for_update(no_key=True).filter(pk=user.pk).first()


def _check_limit(user: User) -> None:
    if Target.objects.filter(user=user).count() >= MOST_TARGETS:
        raise Conflict(_("An account may have at most %d browsers and services. Remove one first.") % MOST_TARGETS)


def _check_new(target: Target, url: str) -> None:
    if Target.objects.filter(user=target.user_id, url=url).exclude(pk=target.pk).exists():
        raise Conflict(_("This account has that URL already."))
