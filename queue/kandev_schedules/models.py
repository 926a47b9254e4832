from typing import ClassVar

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from kandev.core.text import MAX_LONG_TEXT, new_id
from kandev_tasks.models import Step, Task, Workspace

MAX_CRON = 200


class Schedule(models.Model):
    class Outcome(models.TextChoices):
        CREATED = "created", _("A task was created.")
        STILL_WORKING = "still_working", _("Skipped, because the last run's task was still working.")
        NO_STEP = "no_step", _("Skipped, because its step was deleted. Choose another.")
        NO_AUTHOR = "no_author", _("Skipped, because whoever saved it has left the workspace. Save it to take it over.")
        FAILED = "failed", _("The task could not be created. The server's log has the cause.")
        RESTORED = "restored", _("It was turned off when a backup was restored.")

    id = models.CharField(primary_key=True, max_length=64, default=new_id, editable=False)
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="schedules")
    name = models.CharField(max_length=100)
    cron = models.CharField(max_length=MAX_CRON)
    timezone = models.CharField(max_length=64, default="UTC")
    title = models.CharField(max_length=200)
    description = models.TextField(blank=True, max_length=MAX_LONG_TEXT)
    step = models.ForeignKey(Step, models.SET_NULL, null=True, blank=True, related_name="+")
    # Whoever saved it last. It runs only while they could create the task themselves.
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="+")
    is_active = models.BooleanField(default=True)
    next_run_at = models.DateTimeField(null=True, blank=True, db_index=True)

    last_run_at = models.DateTimeField(null=True, blank=True)
    last_outcome = models.CharField(max_length=20, choices=Outcome, blank=True)
    last_task = models.ForeignKey(Task, models.SET_NULL, null=True, blank=True, related_name="+")

    class Meta:
        ordering: ClassVar = ["name", "id"]
        constraints: ClassVar = [
            models.CheckConstraint(condition=Q(is_active=True) | Q(next_run_at=None), name="only_active_schedules_run")
        ]

    def __str__(self) -> str:
        return self.name
