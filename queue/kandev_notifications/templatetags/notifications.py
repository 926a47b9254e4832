from django import template

from kandev.core.accounts import User
from kandev_notifications.models import Target

register = template.Library()


@register.filter
def is_notified(user: User) -> bool:
    return Target.objects.filter(user=user).exists()
