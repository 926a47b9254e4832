from typing import ClassVar
from urllib.parse import urlsplit

from django.db import models
from django.utils.translation import gettext_lazy as _

from kandev.core.encrypted import EncryptedText
from kandev.core.stale_edits import version_of
from kandev_sessions.models import Session
from kandev_tasks.models import Task

MAX_ITEM_CHARS = 1000
MAX_ITEMS = 2000


class Writer(models.Model):
    """The OpenAI-compatible endpoint that writes minutes. There is one row, or none."""

    id = models.PositiveSmallIntegerField(primary_key=True, default=1, editable=False)
    url = models.CharField(_("address"), max_length=300)
    model = models.CharField(_("model"), max_length=200)
    api_key = EncryptedText(_("API key"), max_length=2000, blank=True)
    context_tokens = models.PositiveIntegerField(_("context, in tokens"), default=4096)

    class Meta:
        constraints: ClassVar = [models.CheckConstraint(condition=models.Q(id=1), name="one_writer_of_minutes")]

    @property
    def destination(self) -> str:
        """Return the host that transcripts are sent to, as the button names it."""
        return urlsplit(self.url).netloc


class Minutes(models.Model):
    """A recording's minutes, and the job that writes them."""

    class Cause(models.TextChoices):
        UNREACHABLE = "unreachable", _("The endpoint cannot be reached. An admin can check its address in Settings.")
        SLOW = "slow", _("The endpoint took too long to answer.")
        KEY = "key", _("The endpoint refused the key. An admin can enter it again in Settings.")
        NOT_FOUND = "not_found", _("The endpoint knows no such address or model. An admin can check both in Settings.")
        BUSY = "busy", _("The endpoint is busy, or its quota is used up. Try again later.")
        REFUSED = "refused", _("The endpoint answered with an error. Its own log has the cause.")
        CONTEXT = "context", _("The model's context is too small. An admin can give its real size in Settings.")
        MALFORMED = "malformed", _("The model did not answer in the form that was asked for. A larger one may.")
        EMPTY = "empty", _("The model noted nothing at all. Try again, or with a larger one.")
        MOVED = "moved", _("The endpoint was changed meanwhile, and the words were not sent to the new one.")
        CRASH = "crash", _("The server kept stopping while it wrote them. Its log has the cause.")

    session = models.OneToOneField(Session, models.CASCADE, primary_key=True, related_name="minutes")
    model = models.CharField(max_length=200, blank=True)
    written_at = models.DateTimeField(null=True, blank=True)

    # When the job may next be claimed, which while it runs is the end of its lease. Null when there is none.
    due_at = models.DateTimeField(null=True, blank=True, db_index=True)
    lease_token = models.CharField(max_length=36, blank=True)
    attempts = models.PositiveSmallIntegerField(default=0)
    # The only place to which the person who asked agreed to send the words.
    destination = models.CharField(max_length=300, blank=True)
    # The model's answers so far, by a digest of each question, so that a second attempt pays for none again.
    answers = models.JSONField(default=dict, blank=True)
    progress = models.FloatField(default=0)
    cause = models.CharField(max_length=12, choices=Cause, blank=True)


class Item(models.Model):
    """One point of the minutes."""

    class Kind(models.TextChoices):
        SUMMARY = "summary", _("Summary")
        DECISION = "decision", _("Decisions")
        ACTION = "action", _("Action items")

    minutes = models.ForeignKey(Minutes, models.CASCADE, related_name="items")
    kind = models.CharField(max_length=10, choices=Kind)
    text = models.TextField()
    # Seconds into the recording, if the model named a passage that exists.
    moment = models.FloatField(null=True, blank=True)
    # A person wrote or changed it.
    edited = models.BooleanField(default=False)
    # The model's wording of an edited point, by which it is known when the minutes are written again.
    original = models.TextField(blank=True, default="")
    task = models.ForeignKey(Task, models.SET_NULL, null=True, blank=True, related_name="+")
    # Other wordings, and earlier points that it reverses or changes, as {"moment", "text"}.
    replaces = models.JSONField(default=list, blank=True)

    class Meta:
        ordering: ClassVar = ["id"]

    @property
    def version(self) -> str:
        return version_of([self.pk, self.text, self.task_id])
