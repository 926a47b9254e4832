"""The person's own targets that fail, for the inbox. No notification could tell them."""

from django.urls import reverse
from django.utils.translation import gettext as _

from kandev.core.accounts import User
from kandev.core.attention import Need
from kandev_notifications.models import Target


def needing_attention(user: User) -> list[Need]:
    url, needs = reverse("settings-notifications"), []
    for target in Target.objects.filter(user=user).exclude(problem="").defer("url", "keys"):
        reason = _("Notifications do not arrive. %s") % target.error
        needs.append(Need(f"target-{target.pk}", "bell", _("Notifications"), target.name, reason, url))
    return needs
