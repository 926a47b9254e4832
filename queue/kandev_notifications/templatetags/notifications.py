from datetime import timedelta

from django import template

from kandev.core.accounts import User
from kandev_notifications.away_summary import summary_for
from kandev_notifications.models import Target
from kandev_sessions import exports

register = template.Library()
register.simple_tag(summary_for)


@register.filter
def is_notified(user: User) -> bool:
    return Target.objects.filter(user=user).exists()


@register.filter
def clock(time: timedelta) -> str:
    return exports.clock(time.total_seconds())
