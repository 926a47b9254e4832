from typing import ClassVar, Self

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from kandev.core.accounts import User
from kandev.core.encrypted import EncryptedDict, EncryptedText
from kandev.core.events import Event
from kandev.core.text import new_id

MAX_URL = 2000


class Problem(models.TextChoices):
    """Why a send failed. A service's own words are never kept, since they may quote the URL."""

    UNREACHABLE = "unreachable", _("The service cannot be reached.")
    REFUSED = "refused", _("The service refused the message.")
    NOT_PUBLIC = "not_public", _("The push service is not on a public address.")
    GONE = "gone", _("This browser no longer takes notifications. Turn them on in it again.")
    UNUSABLE = "unusable", _("The saved address can no longer be used. Enter it again.")


class TargetQuerySet(models.QuerySet["Target"]):
    def visible_to(self, user: User) -> Self:
        """Select the user's own targets. Admins also see others' Apprise URLs, but not their browsers."""
        return self.filter(Q(user=user) | Q(kind=Target.Kind.APPRISE)) if user.is_superuser else self.filter(user=user)


class Target(models.Model):
    """One way to reach one person: a browser, or an Apprise URL."""

    class Kind(models.TextChoices):
        APPRISE = "apprise"
        PUSH = "push"

    id = models.CharField(primary_key=True, max_length=64, default=new_id, editable=False)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    kind = models.CharField(max_length=10, choices=Kind)
    name = models.CharField(max_length=100)
    url = EncryptedText(max_length=MAX_URL)
    # What a browser gave with its endpoint, to encrypt for it.
    keys = EncryptedDict(default=dict, blank=True)
    # Null is every event, those that are added later too.
    events = models.JSONField(null=True, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    # The language and origin apply only if the account has no language and the install no public URL.
    timezone = models.CharField(max_length=64, default="UTC")
    language = models.CharField(max_length=10, blank=True)
    origin = models.CharField(max_length=300, blank=True)

    # Nothing is sent before this: the end of a sender's lease, of the pause after a message, or of a retry's delay.
    quiet_until = models.DateTimeField(null=True, blank=True)
    token = models.CharField(max_length=36, blank=True)
    last_sent_at = models.DateTimeField(null=True, blank=True)
    failures = models.PositiveIntegerField(default=0)
    failing_since = models.DateTimeField(null=True, blank=True)
    problem = models.CharField(max_length=20, choices=Problem, blank=True)
    http_status = models.PositiveSmallIntegerField(null=True, blank=True)

    objects = TargetQuerySet.as_manager()

    class Meta:
        ordering: ClassVar = ["created_at", "id"]

    def __str__(self) -> str:
        return self.name

    @property
    def wanted(self) -> list[str]:
        return [event.value for event in Event if self.events is None or event in self.events]

    @property
    def error(self) -> str | None:
        if not self.problem:
            return None
        return self.get_problem_display() + (f" (HTTP {self.http_status})" if self.http_status else "")


class Notice(models.Model):
    """A row of the outbox: one event to send to one target."""

    # With no constraint, a target that is deleted meanwhile cannot fail the transaction of the event.
    target = models.ForeignKey(Target, models.CASCADE, related_name="notices", db_constraint=False)
    event = models.CharField(max_length=30)
    subject_id = models.CharField(max_length=64)
    reason = models.TextField(blank=True)
    until = models.DateTimeField(null=True, blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    due_at = models.DateTimeField()


class Look(models.Model):
    """A tab in which somebody is looking at a task."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+", db_index=False)
    tab = models.CharField(max_length=64)
    task_id = models.CharField(max_length=64)
    until = models.DateTimeField()

    class Meta:
        constraints: ClassVar = [models.UniqueConstraint(fields=["user", "tab"], name="one_look_per_tab")]


class Bookmark(models.Model):
    """How far a person has read Home's "While you were away"."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, primary_key=True, related_name="+")
    read_until = models.DateTimeField()
