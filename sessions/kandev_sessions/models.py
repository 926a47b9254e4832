from typing import ClassVar, Self

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from kandev.core.accounts import User
from kandev.core.text import new_id
from kandev_sessions.identity import SessionIdentity
from kandev_tasks.models import SHELL, AgentProfile, Task


class SessionQuerySet(models.QuerySet["Session"]):
    def visible_to(self, user: User) -> Self:
        """The participant rule. Every reader starts from here."""
        return self.filter(task__workspace__members=user)


class Session(models.Model):
    """An agent's conversation or a recorded meeting."""

    class Kind(models.TextChoices):
        AGENT = "agent", _("Agent")
        RECORDING = "recording", _("Recording")

    class State(models.TextChoices):
        """Where an agent session's open turn stands."""

        IDLE = "idle", _("Idle")
        WAITING_FOR_ROOM = "waiting_for_room", _("Waiting for another agent to finish")
        STARTING = "starting", _("Starting")
        RUNNING = "running", _("Running")
        NEEDS_PERMISSION = "needs_permission", _("Needs permission")
        STOPPING = "stopping", _("Stopping")

    id = models.CharField(primary_key=True, max_length=64, default=new_id, editable=False)
    kind = models.CharField(max_length=10, choices=Kind)
    queue_incarnation_id = models.CharField(max_length=36, default=new_id, editable=False)
    started_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True, blank=True)

    # Agent sessions only
    task = models.ForeignKey(Task, models.CASCADE, null=True, blank=True, related_name="sessions")
    agent = models.ForeignKey(AgentProfile, models.PROTECT, null=True, blank=True, related_name="sessions")
    is_current = models.BooleanField(default=False)
    state = models.CharField(max_length=20, choices=State, default=State.IDLE)
    message_revision = models.PositiveBigIntegerField(default=0)

    objects = SessionQuerySet.as_manager()

    class Meta:
        constraints: ClassVar = [
            models.UniqueConstraint(fields=["task"], condition=Q(is_current=True), name="one_current_session_per_task"),
            models.CheckConstraint(condition=~Q(queue_incarnation_id=""), name="session_has_an_incarnation"),
            models.CheckConstraint(
                condition=Q(kind="agent", task__isnull=False, agent__isnull=False)
                | Q(kind="recording", task__isnull=True, agent__isnull=True),
                name="only_agent_sessions_have_a_task",
            ),
        ]

    def __str__(self) -> str:
        return self.id

    @property
    def identity(self) -> SessionIdentity:
        return SessionIdentity(self.task_id or "", self.id, self.queue_incarnation_id)

    @property
    def is_shell(self) -> bool:
        return self.agent_id == SHELL


class Message(models.Model):
    """One item of an agent session's conversation, in order of id. docs/rest.md lists what `data` holds."""

    class Kind(models.TextChoices):
        PROMPT = "prompt"
        ANSWER = "answer"
        THOUGHT = "thought"
        PLAN = "plan"
        TOOL = "tool"
        PERMISSION = "permission"
        USAGE = "usage"
        NOTICE = "notice"

    session = models.ForeignKey(Session, models.CASCADE, related_name="messages")
    kind = models.CharField(max_length=12, choices=Kind)
    text = models.TextField(blank=True)
    data = models.JSONField(default=dict, blank=True)
    status = models.CharField(max_length=20, blank=True)
    # For a prompt: the sender's name, and their account if they have one.
    sender = models.CharField(max_length=150, blank=True)
    account = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="+")
    turn_generation = models.PositiveIntegerField(null=True, blank=True)
    # The session's message_revision when this row last changed: a reader's cursor.
    revision = models.PositiveBigIntegerField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering: ClassVar = ["id"]
        indexes: ClassVar = [
            models.Index(fields=["session", "id"], name="message_order"),
            models.Index(fields=["session", "revision"], name="message_cursor"),
            models.Index(fields=["session", "turn_generation"], name="message_turn"),
        ]
