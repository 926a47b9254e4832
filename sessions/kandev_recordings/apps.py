from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


class RecordingsConfig(AppConfig):
    name = "kandev_recordings"
    verbose_name = _("Recordings")
    section_name = _("Meetings")
