from typing import ClassVar

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import pgettext_lazy

from kandev.core.models import Written
from kandev.core.stored_text import from_columns
from kandev.core.text import new_id
from kandev_tasks.models import Step, Task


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


class Landing(Written):
    """A task's place in the merge line of its base. The row goes when the task has landed."""

    class Stage(models.TextChoices):
        WAITING = "waiting"
        MERGING = "merging"  # git takes the base in, or merges
        TESTING = "testing"
        RETURNED = "returned"  # the line sent it to its agent or to a person, and it comes back at the front
        WITHDRAWN = "withdrawn"  # a person took it out, so no step puts the same files back in

    IN_LINE = (Stage.WAITING, Stage.MERGING, Stage.TESTING)

    task = models.OneToOneField(Task, models.CASCADE, related_name="landing")
    # A digest of the repository's path and the base.
    line = models.CharField(max_length=64, db_index=True)
    stage = models.CharField(max_length=10, choices=Stage, default=Stage.WAITING)
    # It changes when the task leaves the line.
    token = models.CharField(max_length=64, default=new_id, unique=True)
    asked_at = models.DateTimeField(default=timezone.now)
    is_returning = models.BooleanField(default=False)
    # The state that was approved, then those that the line made of it. Empty until a moved task has been looked at.
    states = models.JSONField(default=list)
    # Null if a move put it in line.
    approved_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="+")
    diff_was_seen = models.BooleanField(default=False)
    message = models.TextField(blank=True)
    squash = models.BooleanField(default=False)
    # Where the card goes once it has landed, and where it was before the line's test.
    step = models.ForeignKey(Step, models.SET_NULL, null=True, related_name="+")
    origin = models.ForeignKey(Step, models.SET_NULL, null=True, related_name="+")
    # The base that it last had to catch up with, and the attempts on that one.
    base_commit = models.CharField(max_length=64, blank=True)
    tries = models.PositiveIntegerField(default=0)
    retry_at = models.DateTimeField(null=True)

    class Meta:
        constraints: ClassVar = [
            models.UniqueConstraint(
                fields=["line"], condition=models.Q(stage__in=["merging", "testing"]), name="one_landing_per_line"
            )
        ]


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


class State(models.TextChoices):
    """Where a task stands. `status.py` works it out."""

    IDLE = "idle", pgettext_lazy("task state", "Idle")
    WORKING = "working", pgettext_lazy("task state", "Working")
    WAITING = "waiting", pgettext_lazy("task state", "Waiting")
    NEEDS_YOU = "needs_you", pgettext_lazy("task state", "Needs you")
    READY = "ready", pgettext_lazy("task state", "Ready")
    DONE = "done", pgettext_lazy("task state", "Done")


class Condition(models.Model):
    """Something about a task that its status cannot read from the queue, such as a failing pull request."""

    task = models.ForeignKey(Task, models.CASCADE, related_name="conditions", db_index=False)
    # Chosen by the app that sets and clears it.
    kind = models.CharField(max_length=40)
    state = models.CharField(max_length=10, choices=State)
    reason = models.TextField()
    reason_parts = models.JSONField(null=True)
    until = models.DateTimeField(null=True)

    class Meta:
        constraints: ClassVar = [models.UniqueConstraint(fields=["task", "kind"], name="one_condition_per_kind")]

    @property
    def coded_reason(self) -> str:
        return from_columns(self.reason, self.reason_parts)
