"""Who is looking at which task. It is in rows, because the sender may be on another machine."""

from datetime import datetime, timedelta

from django.utils import timezone

from kandev.core.accounts import User
from kandev.core.events import Event
from kandev_notifications.models import Look, Notice

# presence.js renews it well within this.
LASTS = timedelta(seconds=30)


def record_presence(user: User, tab: str, task_id: str) -> None:
    now = timezone.now()
    Look.objects.filter(user=user, until__lt=now).delete()
    Look.objects.update_or_create(user=user, tab=tab, defaults={"task_id": task_id, "until": now + LASTS})


def clear_presence(user: User, tab: str) -> None:
    Look.objects.filter(user=user, tab=tab).delete()


def mark_seen(user: User, task_id: str, touched_at: datetime) -> None:
    """Drop the task's notices from before the person last touched its page."""
    seen = Notice.objects.filter(target__user=user, subject_id=task_id, created_at__lte=touched_at)
    # They may yet walk away without answering.
    seen.exclude(event=Event.PERMISSION).delete()


def tasks_in_view(user: User) -> set[str]:
    return set(Look.objects.filter(user=user, until__gt=timezone.now()).values_list("task_id", flat=True))
