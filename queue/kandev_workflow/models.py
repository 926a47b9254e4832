from typing import ClassVar

from django.conf import settings
from django.db import models
from django.utils import timezone

from kandev_tasks.models import Task


class StepChange(models.Model):
    """One line of a task's history. Steps are kept by name, since they may be renamed or deleted."""

    task = models.ForeignKey(Task, models.CASCADE, related_name="step_changes", db_index=False)
    generation = models.PositiveIntegerField()
    from_step = models.CharField(max_length=100)
    to_step = models.CharField(max_length=100)
    moved_by = models.CharField(max_length=150)
    # The end of the output of the turn whose failure caused this move.
    failure = models.TextField(blank=True)
    moved_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering: ClassVar = ["generation"]
        constraints: ClassVar = [models.UniqueConstraint(fields=["task", "generation"], name="one_move_per_generation")]


class Wait(models.Model):
    """One task's wait for another's work."""

    task = models.ForeignKey(Task, models.CASCADE, related_name="waits")
    other = models.ForeignKey(Task, models.SET_NULL, null=True, related_name="+")
    # The awaited task's title, shown once that task has been deleted.
    title = models.CharField(max_length=200)
    is_met = models.BooleanField(default=False)
    # The awaited task was archived or deleted unmerged, and people have been notified.
    is_abandoned = models.BooleanField(default=False)

    class Meta:
        ordering: ClassVar = ["title", "id"]
        constraints: ClassVar = [models.UniqueConstraint(fields=["task", "other"], name="one_wait_per_pair")]

    def __str__(self) -> str:
        return self.other.title if self.other else self.title


class DraftComment(models.Model):
    """A comment on a line, until its author sends their review."""

    task = models.ForeignKey(Task, models.CASCADE, related_name="+", db_index=False)
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    key = models.CharField(max_length=200)
    path = models.TextField()
    line = models.PositiveIntegerField()
    code = models.TextField(blank=True)
    removed = models.BooleanField(default=False)
    text = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints: ClassVar = [models.UniqueConstraint(fields=["task", "author", "key"], name="one_draft_per_key")]
