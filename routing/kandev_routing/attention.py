"""What needs a person, for the Home page."""

from datetime import timedelta

from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from kandev.core.accounts import User
from kandev.core.attention import Need
from kandev_routing.models import CLASSIFY, Classification, MediaRequest, RequestStatus
from kandev_routing.reasons import State

# A failure that nobody means to fix should not stay on Home for ever.
FAILURES_SHOWN_FOR = timedelta(days=7)


def needing_attention(user: User) -> list[Need]:
    """List one row for the whole queue, then unconfirmed and failed routings that nobody reprocessed, newest first."""
    if not user.has_perm(CLASSIFY):
        return []
    return _waiting() + _troubled()


def _waiting() -> list[Need]:
    count = MediaRequest.objects.filter(status=RequestStatus.PENDING).count()
    if not count:
        return []
    title = ngettext("%(count)d media request", "%(count)d media requests", count) % {"count": count}
    return [_need(title, _("Waiting for a library"), "/routing")]


def _troubled() -> list[Need]:
    troubled = Classification.objects.needing_a_person(timezone.now() - FAILURES_SHOWN_FOR).select_related("request")
    reasons = {State.FAILED: _("Routing failed"), State.UNCONFIRMED: _("Routing is unconfirmed")}
    return [_need(str(past.request), reasons[past.state], f"/routing/history/{past.pk}") for past in troubled]


def _need(title: str, reason: str, url: str) -> Need:
    return Need(url, "routing", _("Routing"), title, reason, url)
