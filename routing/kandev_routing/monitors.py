"""Monitor, by claim, act, confirm: turn on what was requested of a title that the server already has."""

from django.db import transaction
from django.utils import timezone

from kandev.core.accounts import User
from kandev.core.wakeups import announce
from kandev_routing.arr.adapter import Outcome, start_monitoring
from kandev_routing.arr.wanted_seasons import Wish
from kandev_routing.classification import SENDING_TOPIC, attempt_or_log, busy_after, notify_of_failure
from kandev_routing.errors import NothingToMonitor
from kandev_routing.models import GRACE, Classification, Observation
from kandev_routing.reasons import Reason


def monitor(past: Classification, operator: User) -> Observation:
    _claim(past, operator, busy_until=timezone.now() + GRACE)
    return finish_monitoring(past)


def monitor_later(past: Classification, operator: User) -> Observation:
    """Record a Monitor for the runner to send, and return at once."""
    claim = _claim(past, operator, waiting=Classification.Work.MONITOR)
    announce(SENDING_TOPIC)
    return claim


@transaction.atomic(durable=True)
def _claim(past: Classification, operator: User, **progress: object) -> Observation:
    record = Classification.objects.filter(pk=past.pk)
    record.select_for_update().get()
    # Read after taking the lock, to see a concurrent claim.
    if not record.with_latest_reason().get().may_monitor:
        raise NothingToMonitor
    record.update(**progress)
    return past.observations.create(
        action=Observation.Action.MONITOR, reason=Reason.PENDING, operator=operator, observed_at=timezone.now()
    )


def finish_monitoring(past: Classification) -> Observation:
    """Make the attempt that was claimed, and record what came of it."""
    claim = past.observations.filter(action=Observation.Action.MONITOR).latest("id")
    outcome = Outcome(Reason.CONFIG_MISSING_OR_INACTIVE)
    if (server := past.server) and server.is_active:
        wish = Wish(server, past.root_folder_path, past.request.seasons, past.monitor)
        outcome = attempt_or_log(past, lambda: start_monitoring(past.request, wish, past.external_id))
    # Stamped now, so that it outranks any check that was made meanwhile.
    claim.reason, claim.found_in, claim.observed_at = outcome.reported_reason, outcome.found_in, timezone.now()
    with transaction.atomic():
        claim.save(update_fields=["reason", "found_in", "observed_at"])
        Classification.objects.filter(pk=past.pk).update(busy_until=busy_after(outcome))
        notify_of_failure(past, outcome)
    return claim
