from django.apps import AppConfig
from django.db.backends.signals import connection_created
from django.utils.translation import gettext_lazy as _

from kandev_sessions.case_fold import register_sqlite_functions


class SessionsConfig(AppConfig):
    name = "kandev_sessions"
    verbose_name = _("Sessions")

    def ready(self) -> None:
        connection_created.connect(register_sqlite_functions)
