from typing import ClassVar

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
