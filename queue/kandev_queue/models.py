from typing import ClassVar, Self

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from kandev.core.stored_text import from_columns, sentence
from kandev.core.text import new_id
from kandev_queue.prompts import AttachedFile, Prompt, Sender
from kandev_sessions.models import Session
from kandev_tasks.models import AgentProfile, AttemptGroup, Step, Task, Workspace


class QueueSettings(models.Model):
    """The install's one row of queue settings."""

    max_per_session = models.PositiveIntegerField(
        _("prompts per session"), default=10, help_text=_("0 means no limit. Lowering it removes nothing.")
    )
    merge_enabled = models.BooleanField(_("allow merging by hand"), default=True)
    auto_merge_enabled = models.BooleanField(
        _("Auto-merge"),
        default=True,
        help_text=_(
            "Adds a new prompt to the last waiting one from the same sender. "
            "Each session follows this default until its own switch is changed."
        ),
    )
    auto_merge_revision = models.PositiveIntegerField(default=0, editable=False)

    class Meta:
        verbose_name = verbose_name_plural = _("queue settings")
        constraints: ClassVar = [models.CheckConstraint(condition=Q(id=1), name="one_row_of_queue_settings")]

    def __str__(self) -> str:
        return str(self._meta.verbose_name)

    @property
    def capacity(self) -> int:
        fixed: int | None = settings.QUEUE_MAX_PER_SESSION
        return self.max_per_session if fixed is None else fixed


class QueueState(models.Model):
    """A session's Auto-run switch and counters. A session with no row has the defaults."""

    class Pause(models.TextChoices):
        STOPPED = "stopped", _("The last turn was stopped.")
        AGENT_UNAVAILABLE = "agent_unavailable", _("The agent could not start.")
        TURN_FAILED = "turn_failed", _("The last turn failed.")
        INTERRUPTED = "interrupted", _("The last turn was interrupted by a restart.")
        OVER_LIMIT = "over_limit", _("The task used more memory, processes or disk than it may.")
        TURN_TOO_LONG = (
            "turn_too_long",
            sentence("queue.turn_too_long", "The last turn ran longer than the workspace allows."),
        )
        OVER_BUDGET = "over_budget", _("The workspace has spent its budget for 24 hours.")

    session = models.OneToOneField(Session, models.CASCADE, primary_key=True, related_name="queue_state")
    auto_run = models.BooleanField(default=True)
    # Blank while Auto-run is on, or off by a person's choice.
    paused_reason = models.CharField(max_length=20, choices=Pause, blank=True)
    paused_detail = models.TextField(blank=True)
    # Our sentences in it, by code.
    paused_detail_parts = models.JSONField(null=True)
    # The entries that run although Auto-run is off: a person asked for just these.
    let_through = models.JSONField(default=list)
    status_generation = models.PositiveBigIntegerField(default=0)
    turn_generation = models.PositiveIntegerField(default=0)
    # Rises with each pause, Off and timer.
    hold_generation = models.PositiveIntegerField(default=0)
    last_rank = models.PositiveBigIntegerField(default=0)
    # The timer: until when the queue is held, why, and whether its last prompt is then retried.
    resume_at = models.DateTimeField(null=True)
    resume_reason = models.CharField(max_length=20, blank=True)
    goes_on = models.BooleanField(default=False)
    # Passing faults since the last completed turn.
    tries = models.PositiveSmallIntegerField(default=0)
    # When the limit that the last turn ran into ends, if it said.
    limit_resets_at = models.DateTimeField(null=True)
    # The running total that its agent reported last.
    cost_so_far = models.FloatField(default=0)
    cost_currency = models.CharField(max_length=10, blank=True)

    class Meta:
        indexes: ClassVar = [models.Index(fields=["resume_at"], condition=Q(resume_at__isnull=False), name="timers")]

    @property
    def coded_detail(self) -> str:
        return from_columns(self.paused_detail, self.paused_detail_parts)


class Limit(models.Model):
    """The usage limit that an agent which is set to retry has hit. The row is deleted when a later turn completes."""

    agent = models.OneToOneField(AgentProfile, models.CASCADE, primary_key=True, related_name="limit")
    hit_at = models.DateTimeField(default=timezone.now)
    until = models.DateTimeField()
    # How often in a row it has been hit.
    repeats = models.PositiveIntegerField(default=0)


class AutoMergeOverride(models.Model):
    """A session's own Auto-merge switch. A session with no row follows the install's."""

    session = models.OneToOneField(Session, models.CASCADE, primary_key=True, related_name="+")
    enabled = models.BooleanField()
    revision = models.PositiveIntegerField(default=0)


class Sent(models.Model):
    """The columns that say who sent something."""

    queued_by = models.CharField(max_length=150)
    account = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+", db_index=False)
    sender_task_id = models.CharField(max_length=64, blank=True)

    class Meta:
        abstract = True

    @property
    def sender(self) -> Sender:
        return Sender(self.queued_by, self.account_id, self.sender_task_id)

    @sender.setter
    def sender(self, sender: Sender) -> None:
        self.queued_by, self.account_id, self.sender_task_id = sender.name, sender.account_id, sender.task_id


class Entry(Sent):
    """A prompt in a queue. It is deleted when its text moves to the transcript."""

    class State(models.TextChoices):
        WAITING = "waiting"
        RESERVED = "reserved"
        REMOVED = "removed"  # kept a while, for Undo

    id = models.CharField(primary_key=True, max_length=36, default=new_id)
    session = models.ForeignKey(Session, models.CASCADE, related_name="entries", db_index=False)
    # Lower runs first. Reserving and removing leave it alone, so an entry can go back to its place.
    rank = models.BigIntegerField()
    state = models.CharField(max_length=10, choices=State, default=State.WAITING)
    queued_at = models.DateTimeField(default=timezone.now)
    removed_at = models.DateTimeField(null=True)
    # Rises with each edit, fold and merge.
    revision = models.PositiveIntegerField(default=0)
    model = models.CharField(max_length=200, blank=True)
    effort = models.CharField(max_length=200, blank=True)
    plan_mode = models.BooleanField(default=False)
    coalesce_key = models.CharField(max_length=200, blank=True)
    aside = models.BooleanField(default=False)
    offered_command = models.BooleanField(default=False)
    attachments = models.JSONField(default=list)
    entity_references = models.JSONField(default=list)
    context_files = models.JSONField(default=list)
    content = models.TextField(blank=True)

    class Meta:
        ordering: ClassVar = ["rank"]
        verbose_name, verbose_name_plural = _("queued prompt"), _("queued prompts")
        indexes: ClassVar = [models.Index(fields=["session", "state", "rank"], name="entry_order")]

    @property
    def prompt(self) -> Prompt:
        return Prompt(**{name: getattr(self, name) for name in Prompt.__dataclass_fields__})

    @prompt.setter
    def prompt(self, prompt: Prompt) -> None:
        for name in Prompt.__dataclass_fields__:
            setattr(self, name, getattr(prompt, name))


class TurnQuerySet(models.QuerySet["Turn"]):
    def open_for(self, task: "Task | str | models.OuterRef | None") -> Self:
        return self.filter(task=task, closed_at=None)


class Turn(models.Model):
    """One prompt's run: open while `outcome` is blank, and sent once `sent_at` is set."""

    class Outcome(models.TextChoices):
        COMPLETED = "completed"
        FAILED = "failed"
        STOPPED = "stopped"
        INTERRUPTED = "interrupted"
        WITHDRAWN = "withdrawn"  # closed before it was sent

    class Cancel(models.TextChoices):
        STOP = "stop"
        SEND_NOW = "send_now"
        TOO_LONG = "too_long"
        OVER_LIMIT = "over_limit"

    session = models.ForeignKey(Session, models.CASCADE, related_name="turns", db_index=False)
    task = models.ForeignKey(Task, models.CASCADE, related_name="+")
    generation = models.PositiveIntegerField()
    entry_ids = models.JSONField()
    by_send_now = models.BooleanField(default=False)
    opened_at = models.DateTimeField(default=timezone.now)
    sent_at = models.DateTimeField(null=True)
    # Asks the runner to end a sent turn.
    cancel = models.CharField(max_length=10, choices=Cancel, blank=True)
    closed_at = models.DateTimeField(null=True)
    outcome = models.CharField(max_length=12, choices=Outcome, blank=True)
    # Set while the agent has been silent for long.
    silent_at = models.DateTimeField(null=True)
    # As the agent reported them, if it did.
    context_used = models.PositiveIntegerField(null=True)
    tokens = models.PositiveIntegerField(null=True)
    cost = models.FloatField(null=True)
    currency = models.CharField(max_length=10, blank=True)

    objects = TurnQuerySet.as_manager()

    class Meta:
        verbose_name, verbose_name_plural = _("turn"), _("turns")
        constraints: ClassVar = [
            models.UniqueConstraint(fields=["session", "generation"], name="turn_generations_are_distinct"),
            models.UniqueConstraint(fields=["session"], condition=Q(closed_at=None), name="one_open_turn_per_session"),
            models.UniqueConstraint(fields=["task"], condition=Q(closed_at=None), name="one_open_turn_per_task"),
        ]
        indexes: ClassVar = [models.Index(fields=["closed_at"], name="turn_ends")]


class DeletedCost(models.Model):
    """What a turn of a deleted session cost. It counts towards the budgets for as long as the turn would."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+")
    closed_at = models.DateTimeField()
    tokens = models.PositiveIntegerField(null=True)
    cost = models.FloatField(null=True)
    currency = models.CharField(max_length=10, blank=True)


class Receipt(models.Model):
    """Remembers an `add` by its client_queue_id, and follows its text to the turn that takes it."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="+", db_index=False)
    client_queue_id = models.CharField(max_length=200)
    digest = models.CharField(max_length=64)
    entry_id = models.CharField(max_length=36, db_index=True)
    turn = models.ForeignKey(Turn, models.SET_NULL, null=True, related_name="+")
    result = models.JSONField()

    class Meta:
        constraints: ClassVar = [
            models.UniqueConstraint(fields=["session", "client_queue_id"], name="one_receipt_per_id")
        ]


class PendingMove(Sent):
    """A move that waits for the running turn to end."""

    id = models.CharField(primary_key=True, max_length=36, default=new_id)
    session = models.OneToOneField(Session, models.CASCADE, related_name="pending_move")
    session_incarnation_id = models.CharField(max_length=36)
    from_step = models.ForeignKey(Step, models.CASCADE, related_name="+")
    to_step = models.ForeignKey(Step, models.CASCADE, related_name="+")
    prompt = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)


class SavedPrompt(models.Model):
    """Words that a person keeps at hand, and calls up in the composer by their name."""

    id = models.CharField(primary_key=True, max_length=36, default=new_id)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="saved_prompts", db_index=False)
    name = models.CharField(max_length=50)
    text = models.TextField()

    class Meta:
        ordering: ClassVar = ["name"]
        constraints: ClassVar = [models.UniqueConstraint(fields=["owner", "name"], name="one_saved_prompt_per_name")]

    def __str__(self) -> str:
        return f"/{self.name}"


class Attachment(models.Model):
    """An uploaded file. Once claimed, it lives as long as its entry, or the session that it was sent to."""

    id = models.CharField(primary_key=True, max_length=36, default=new_id)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    workspace = models.ForeignKey(Workspace, models.SET_NULL, null=True, related_name="+")
    file = models.FileField()
    name = models.CharField(max_length=255)
    mime_type = models.CharField(max_length=255)
    size = models.PositiveBigIntegerField()
    staged_at = models.DateTimeField(default=timezone.now)
    claimed = models.BooleanField(default=False)
    entry = models.ForeignKey(Entry, models.SET_NULL, null=True, related_name="+")
    sent_to = models.ForeignKey(Session, models.SET_NULL, null=True, related_name="+")
    # Several attempts began with it, so it also lives as long as they do.
    attempt_group = models.ForeignKey(AttemptGroup, models.SET_NULL, null=True, related_name="+")

    def describe(self) -> AttachedFile:
        return {"attachment_id": self.pk, "name": self.name, "mime_type": self.mime_type, "size": self.size}
