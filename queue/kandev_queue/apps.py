from typing import Any

from django.apps import AppConfig
from django.db.models.signals import post_migrate
from django.utils.translation import gettext_lazy as _


class QueueConfig(AppConfig):
    name = "kandev_queue"
    verbose_name = _("Prompt queue")

    def ready(self) -> None:
        post_migrate.connect(create_settings_row, sender=self)


def create_settings_row(**signal: Any) -> None:
    from kandev_queue.models import QueueSettings

    QueueSettings.objects.get_or_create(pk=1)
