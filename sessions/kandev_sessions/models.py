from typing import ClassVar, Self

from django.conf import settings
from django.core.validators import RegexValidator
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from kandev.core.accounts import User
from kandev.core.stored_text import from_columns
from kandev.core.text import new_id
from kandev_sessions.identity import SessionIdentity
from kandev_tasks.abilities import SCRIPT_RUNNERS, SHELL, Abilities, abilities_of
from kandev_tasks.models import AgentProfile, Task, Workspace

MAX_TITLE_CHARS = 200
MAX_DESCRIPTION_CHARS = 4000
MAX_TAG_CHARS = 48
MAX_SPEAKER_CHARS = 100


class SessionQuerySet(models.QuerySet["Session"]):
    def visible_to(self, user: User) -> Self:
        """Select the sessions that the user takes part in. Every reader starts from here."""
        # By workspace, since SQLite would first list every task in a subquery of tasks.
        in_workspace = Q(task__workspace__in=Workspace.objects.visible_to(user))
        shared = Share.objects.filter(user=user).values("session")
        linked = Track.objects.filter(account=user).order_by().values("session")
        heard = Speaker.objects.filter(account=user).order_by().values("session")
        ties = DiscordTie.objects.filter(user=user).values("discord_user_id")
        tied = Track.objects.filter(speaker_id__in=ties).order_by().values("session")
        return self.filter(in_workspace | Q(maker=user) | Q(pk__in=shared.union(linked, heard, tied, all=True)))

    def authoring_agents(self) -> Self:
        """Select the sessions in which an agent works on its task: not a reviewer's, and not Shell's."""
        return self.filter(role=Session.Role.AUTHOR).exclude(agent__in=SCRIPT_RUNNERS)


class Session(models.Model):
    """An agent's conversation or a recorded meeting."""

    class Kind(models.TextChoices):
        AGENT = "agent", _("Agent")
        RECORDING = "recording", _("Recording")

    class Role(models.TextChoices):
        """What an agent session does for its task."""

        # It does the task's work, as an agent or as a step's Shell.
        AUTHOR = "author"
        # It judges that work. It is never current, and takes nothing that is meant for the task's agent.
        REVIEWER = "reviewer"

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
    title = models.CharField(_("title"), max_length=MAX_TITLE_CHARS, blank=True)
    description = models.TextField(_("description"), max_length=MAX_DESCRIPTION_CHARS, blank=True)

    # Recordings only
    maker = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, blank=True, related_name="+")
    channel_name = models.CharField(max_length=MAX_TITLE_CHARS, blank=True)

    # Agent sessions only
    task = models.ForeignKey(Task, models.CASCADE, null=True, blank=True, related_name="sessions")
    agent = models.ForeignKey(AgentProfile, models.PROTECT, null=True, blank=True, related_name="sessions")
    role = models.CharField(max_length=10, choices=Role, default=Role.AUTHOR)
    is_current = models.BooleanField(default=False)
    # Among a task's sessions, the one that was current more recently has the higher number.
    recency = models.PositiveIntegerField(default=0)
    state = models.CharField(max_length=20, choices=State, default=State.IDLE)
    message_revision = models.PositiveBigIntegerField(default=0)

    objects = SessionQuerySet.as_manager()

    class Meta:
        verbose_name, verbose_name_plural = _("session"), _("sessions")
        indexes: ClassVar = [models.Index(fields=["-started_at", "-id"], name="session_order")]
        constraints: ClassVar = [
            models.UniqueConstraint(fields=["task"], condition=Q(is_current=True), name="one_current_session_per_task"),
            models.CheckConstraint(condition=Q(is_current=False) | Q(role="author"), name="only_an_author_is_current"),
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
    def abilities(self) -> Abilities:
        return abilities_of(self.agent_id)

    @property
    def is_author(self) -> bool:
        return self.role == self.Role.AUTHOR

    @property
    def is_authoring_agent(self) -> bool:
        """Say whether words for the task's agent may go here: to an author, and not to Shell."""
        return self.is_author and self.abilities.converses

    @property
    def is_shell(self) -> bool:
        return self.agent_id == SHELL

    @property
    def is_recording(self) -> bool:
        return self.kind == self.Kind.RECORDING

    @property
    def channel(self) -> str:
        """Return where the session took place: a voice channel, a file or a task."""
        return self.task.title if self.task else self.channel_name

    @property
    def duration_seconds(self) -> float | None:
        return (self.ended_at - self.started_at).total_seconds() if self.ended_at else None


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
    # For a notice: our sentences in `text`, by code.
    text_parts = models.JSONField(null=True, blank=True)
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

    @property
    def coded_text(self) -> str:
        return from_columns(self.text, self.text_parts)


class Tag(models.Model):
    """One person's private label on a session."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="tags", db_index=False)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+", db_index=False)
    text = models.CharField(max_length=MAX_TAG_CHARS)

    class Meta:
        indexes: ClassVar = [models.Index(fields=["owner", "text"], name="tag_filter")]
        constraints: ClassVar = [models.UniqueConstraint(fields=["session", "owner", "text"], name="tag_is_given_once")]


class Share(models.Model):
    """Opens a recording to an account that did not make it."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="shares", db_index=False)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")

    class Meta:
        constraints: ClassVar = [models.UniqueConstraint(fields=["session", "user"], name="recording_is_shared_once")]


class DiscordTie(models.Model):
    """Opens to an account every recording, past or future, in which a Discord user is a speaker."""

    discord_user_id = models.CharField(
        _("Discord user id"),
        max_length=64,
        unique=True,
        validators=[RegexValidator(r"\A[0-9]+\Z", _("A Discord user id has only digits."))],
    )
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.CASCADE,
        related_name="+",
        verbose_name=_("account"),
        help_text=_("This account can open every recording in which the Discord user is a speaker."),
    )

    class Meta:
        verbose_name = _("Discord tie")
        verbose_name_plural = _("Discord ties")

    def __str__(self) -> str:
        return self.discord_user_id


class Track(models.Model):
    """One stream of a recording. It stands for one person, until it has `speakers`.

    A null measurement is one that nobody took, which is not zero.
    """

    class State(models.TextChoices):
        PENDING = "pending"
        DONE = "done"
        FAILED = "failed"

    session = models.ForeignKey(Session, models.CASCADE, related_name="tracks", db_index=False)
    speaker_id = models.CharField(max_length=64, db_index=True)
    display_name = models.CharField(max_length=MAX_SPEAKER_CHARS)
    # Set by the recording's maker. It opens this one recording to the account.
    account = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="+")
    tie = models.ForeignObject(
        DiscordTie, models.DO_NOTHING, ["speaker_id"], ["discord_user_id"], null=True, related_name="+"
    )
    started_at = models.DateTimeField()
    state = models.CharField(max_length=10, choices=State, default=State.PENDING)
    has_audio = models.BooleanField(default=False)

    audio_seconds = models.FloatField(null=True, blank=True)
    speech_seconds = models.FloatField(null=True, blank=True)
    segment_count = models.PositiveIntegerField(null=True, blank=True)
    sample_rate = models.PositiveIntegerField(null=True, blank=True)
    channels = models.PositiveIntegerField(null=True, blank=True)
    stored_bytes = models.PositiveBigIntegerField(null=True, blank=True)

    class Meta:
        ordering: ClassVar = ["id"]
        constraints: ClassVar = [
            models.UniqueConstraint(fields=["session", "speaker_id"], name="one_track_per_speaker")
        ]

    def __str__(self) -> str:
        return self.display_name

    @property
    def linked_account(self) -> User | None:
        """Return the speaker's account. An admin's Discord tie takes precedence over the maker's link."""
        return self.tie.user if self.tie else self.account


class Speaker(models.Model):
    """One of several voices that were told apart within a track."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="speakers", db_index=False)
    track = models.ForeignKey(Track, models.CASCADE, related_name="speakers")
    # No track of the session has the same.
    speaker_id = models.CharField(max_length=64)
    number = models.PositiveSmallIntegerField()
    # Blank until somebody names it.
    display_name = models.CharField(max_length=MAX_SPEAKER_CHARS, blank=True)
    account = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="+")
    # Somebody said that another voice is this person too.
    merged = models.BooleanField(default=False)

    class Meta:
        ordering: ClassVar = ["number"]
        constraints: ClassVar = [models.UniqueConstraint(fields=["session", "speaker_id"], name="speaker_has_one_id")]

    def __str__(self) -> str:
        return self.display_name or f"{_('Speaker')} {self.number}"


class Segment(models.Model):
    """A few words, timed in seconds from the start of their track."""

    track = models.ForeignKey(Track, models.CASCADE, related_name="segments")
    start = models.FloatField()
    end = models.FloatField()
    text = models.TextField()
    # Which of the session's speakers or tracks said it. Blank is its own track.
    speaker_id = models.CharField(max_length=64, blank=True, default="")
    # [start, end, text] for each word, if Whisper gave them and the text is still Whisper's.
    words = models.JSONField(null=True, blank=True)
    # A person changed its text or its speaker.
    corrected = models.BooleanField(default=False)
    # A person chose its speaker, so telling voices apart leaves it with them.
    speaker_corrected = models.BooleanField(default=False)
