from django.apps import AppConfig
from django.contrib.auth.signals import user_logged_out
from django.utils.translation import gettext_lazy as _

from kandev.core import events


class NotificationsConfig(AppConfig):
    name = "kandev_notifications"
    verbose_name = _("Notifications")

    def ready(self) -> None:
        from kandev.core.accounts import sign_ins_ended
        from kandev_notifications import outbox, targets

        events.listeners.append(outbox.record)
        user_logged_out.connect(targets.delete_browser)
        sign_ins_ended.connect(targets.delete_other_browsers)
