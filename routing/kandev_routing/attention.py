"""What needs a person, for the Home page."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from kandev.core.accounts import User
from kandev_routing.models import CLASSIFY, Classification, MediaRequest, RequestStatus
from kandev_routing.reasons import State

# Announced whenever `needing_attention` may have changed.
TOPIC = "routing"
# A failure that nobody means to mend should not stay on Home for ever.
FAILURES_SHOWN_FOR = timedelta(days=7)


@dataclass(frozen=True)
class Item:
    title: str
    reason: str
    url: str
    at: datetime


def needing_attention(user: User, limit: int = 10) -> list[Item]:
    """One item for the whole queue, then unconfirmed and failed routings that nobody reprocessed, newest first."""
    if not user.has_perm(CLASSIFY):
        return []
    return (_waiting() + _troubled(limit))[:limit]


def _waiting() -> list[Item]:
    pending = MediaRequest.objects.filter(status=RequestStatus.PENDING)
    if not (newest := pending.last()):
        return []
    count = pending.count()
    title = ngettext("%(count)d media request", "%(count)d media requests", count) % {"count": count}
    return [Item(title, _("Waiting for a library"), "/routing", newest.created_at)]


def _troubled(limit: int) -> list[Item]:
    troubled = Classification.objects.needing_a_person(timezone.now() - FAILURES_SHOWN_FOR).select_related("request")
    reasons = {State.FAILED: _("Routing failed"), State.UNCONFIRMED: _("Routing is unconfirmed")}
    return [
        Item(str(past.request), reasons[past.state], f"/routing/history/{past.pk}", past.recorded_at)
        for past in troubled[:limit]
    ]
