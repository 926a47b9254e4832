from typing import Any

from django.apps import AppConfig
from django.db.models.signals import post_migrate
from django.utils.translation import gettext_lazy as _


class TasksConfig(AppConfig):
    name = "kandev_tasks"
    verbose_name = _("Tasks")

    def ready(self) -> None:
        post_migrate.connect(create_shell_profile, sender=self)


def create_shell_profile(**signal: Any) -> None:
    from kandev_tasks.abilities import SHELL
    from kandev_tasks.models import AgentProfile

    AgentProfile.objects.get_or_create(pk=SHELL, defaults={"name": "Shell"})
