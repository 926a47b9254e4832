from typing import ClassVar

from django.db import models

from kandev_sessions.models import Message
from kandev_tasks.models import Task


class HostUse(models.Model):
    """A host that a task's sandbox has asked for."""

    task = models.ForeignKey(Task, models.CASCADE, related_name="+", db_index=False)
    # As `allowed_hosts` would name it.
    host = models.CharField(max_length=260)
    # The last answer.
    allowed = models.BooleanField()
    count = models.PositiveBigIntegerField(default=0)
    # Null for a host that is refused in silence.
    refused_at = models.DateTimeField(null=True)
    # Null again once the host is allowed from there, so that a later refusal gets a new one.
    notice = models.ForeignKey(Message, models.SET_NULL, null=True, related_name="+")

    class Meta:
        ordering: ClassVar = ["id"]
        constraints: ClassVar = [models.UniqueConstraint(fields=["task", "host"], name="one_row_per_host")]
