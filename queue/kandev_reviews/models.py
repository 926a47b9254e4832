from typing import ClassVar

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from kandev.core.models import Written
from kandev_sessions.models import Session
from kandev_tasks.models import Task


class Review(Written):
    """One reviewer's judgement of a task's files. Each review has a session of its own."""

    class Verdict(models.TextChoices):
        APPROVE = "approve"
        REQUEST_CHANGES = "request_changes"

    task = models.ForeignKey(Task, models.CASCADE, related_name="reviews")
    session = models.OneToOneField(Session, models.CASCADE, related_name="review")
    # The person who gets its comments, or else the generation of the move into the step that asked.
    asked_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    step_generation = models.PositiveIntegerField(null=True)
    asked_at = models.DateTimeField(default=timezone.now)
    # That of the diff which the reviewer was given. Blank until its turn starts.
    state = models.CharField(max_length=64, blank=True)
    # What the reviewer's tool last said. It becomes the verdict when the turn completes.
    proposed = models.CharField(max_length=20, choices=Verdict, blank=True)
    verdict = models.CharField(max_length=20, choices=Verdict, blank=True)
    summary = models.TextField(blank=True)
    # The author has been sent its request for changes.
    is_sent = models.BooleanField(default=False)

    class Meta:
        ordering: ClassVar = ["id"]

    @property
    def is_from_step(self) -> bool:
        return self.step_generation is not None


class ReviewComment(models.Model):
    review = models.ForeignKey(Review, models.CASCADE, related_name="comments")
    path = models.TextField()
    line = models.PositiveIntegerField()
    code = models.TextField(blank=True)
    removed = models.BooleanField(default=False)
    text = models.TextField()
    # It has been copied to the draft review of the person who asked, who may have dropped it since.
    is_drafted = models.BooleanField(default=False)

    class Meta:
        ordering: ClassVar = ["path", "line", "id"]


class ReviewStatus(models.TextChoices):
    """What a review says of the task's files as they are now. `verdicts.py` works it out."""

    PENDING = "pending", _("Review pending")
    APPROVED = "approved", _("Reviewer approved")
    CHANGES_REQUESTED = "changes_requested", _("Reviewer asks for changes")
    NO_VERDICT = "no_verdict", _("Reviewer gave no verdict")
    OUTDATED = "outdated", _("Changed since the review")
