from typing import ClassVar, Self

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from kandev.core.accounts import User
from kandev.core.encrypted import EncryptedDict
from kandev.core.models import Written
from kandev.core.stored_text import sentence
from kandev.core.text import MAX_LONG_TEXT, new_id
from kandev_tasks.abilities import SCRIPT_RUNNERS, SHELL, Abilities, abilities_of

DEFAULT_PROCESSES = 2000
# With less, no agent could start.
LEAST_MEMORY_MB, LEAST_PROCESSES = 64, 10
# What the column holds on PostgreSQL.
LARGEST_LIMIT = 2**31 - 1


class AgentProfileQuerySet(models.QuerySet["AgentProfile"]):
    def conversing(self) -> Self:
        return self.exclude(pk__in=SCRIPT_RUNNERS)


class AgentProfile(models.Model):
    """How to start one kind of agent."""

    class OnLimit(models.TextChoices):
        PAUSE = "pause", _("Pause, and wait for a person")
        WAIT = "wait", _("Wait for the reset, then go on")
        HAND_OVER = "hand_over", _("Hand over to another agent")

    id = models.CharField(primary_key=True, max_length=64, default=new_id, editable=False)
    name = models.CharField(_("name"), max_length=100)
    command = models.JSONField(_("command"), default=list)
    # Holds keys, so its values are never shown.
    env = EncryptedDict(_("environment"), default=dict, blank=True)
    mode = models.CharField(_("starting mode"), max_length=100, blank=True)
    # For a prompt that names none. Blank leaves it to the agent.
    model = models.CharField(_("default model"), max_length=200, blank=True)
    approve_all = models.BooleanField(_("approve every request"), default=False)
    on_limit = models.CharField(_("at a usage limit"), max_length=10, choices=OnLimit, default=OnLimit.WAIT)
    fallback_agent = models.ForeignKey(
        "self", models.SET_NULL, null=True, blank=True, related_name="+", verbose_name=_("agent to hand over to")
    )
    # What it sees in a sandbox besides its own: a list of {"path": ..., "writable": ...}.
    shares = models.JSONField(default=list, blank=True)
    # What it may reach from a sandbox besides its provider, in the format of `Workspace.allowed_hosts`.
    allowed_hosts = models.JSONField(default=list, blank=True)

    objects = AgentProfileQuerySet.as_manager()

    class Meta:
        verbose_name, verbose_name_plural = _("agent"), _("agents")
        ordering: ClassVar = ["name", "id"]

    def __str__(self) -> str:
        return self.name

    @property
    def abilities(self) -> Abilities:
        return abilities_of(self.pk)

    @property
    def is_shell(self) -> bool:
        return self.pk == SHELL


class WorkspaceQuerySet(models.QuerySet["Workspace"]):
    def visible_to(self, user: User | int) -> Self:
        return self.filter(members=user)

    def managed_by(self, user: User) -> Self:
        """Select the workspaces whose settings the user sees. Admins see all, even one whose members have all left."""
        return self.all() if user.is_superuser else self.visible_to(user)


class Workspace(models.Model):
    """A folder, and the people who may run agents in it."""

    class Network(models.TextChoices):
        LISTED = "listed", _("Listed hosts only")
        PUBLIC = "public", _("Any public address too")
        HOST = "host", _("The server's own network")

    id = models.CharField(primary_key=True, max_length=64, default=new_id, editable=False)
    name = models.CharField(_("name"), max_length=100)
    path = models.CharField(_("folder"), max_length=4096)
    members = models.ManyToManyField(settings.AUTH_USER_MODEL, related_name="workspaces", verbose_name=_("members"))
    use_worktrees = models.BooleanField(_("give each task its own git worktree"), default=True)
    use_checkpoints = models.BooleanField(_("save the files before each turn"), default=True)
    # Paths and globs, from the top of the folder.
    copy_files = models.JSONField(default=list, blank=True)
    setup_command = models.TextField(_("set-up command for each new worktree"), blank=True, max_length=4000)
    run_command = models.TextField(blank=True, max_length=4000)
    sandbox = models.BooleanField(default=False)
    # The same format as `AgentProfile.shares`.
    shares = models.JSONField(default=list, blank=True)
    network = models.CharField(_("network"), max_length=10, choices=Network, default=Network.LISTED)
    # Each is a name, `*.domain` or `host:port`.
    allowed_hosts = models.JSONField(default=list, blank=True)
    # The hosts that set-up commands used in their first runs, and the last command that has had that run.
    setup_hosts = models.JSONField(default=list, blank=True)
    learned_setup = models.TextField(blank=True)
    # For all of a sandboxed task's processes. Null takes half of the machine's memory.
    max_memory_mb = models.PositiveIntegerField(null=True, blank=True)
    max_processes = models.PositiveIntegerField(default=DEFAULT_PROCESSES)
    max_turn_minutes = models.FloatField(_("longest turn, in minutes"), null=True, blank=True)
    daily_budget = models.FloatField(_("budget for 24 hours"), null=True, blank=True)
    daily_turns = models.PositiveIntegerField(null=True, blank=True)
    daily_tokens = models.PositiveBigIntegerField(null=True, blank=True)

    objects = WorkspaceQuerySet.as_manager()

    class Meta:
        verbose_name, verbose_name_plural = _("workspace"), _("workspaces")
        ordering: ClassVar = ["name", "id"]

    def __str__(self) -> str:
        return self.name


class Step(models.Model):
    """A column of the board, and what happens to a task that enters it."""

    id = models.CharField(primary_key=True, max_length=64, default=new_id, editable=False)
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="steps")
    name = models.CharField(_("name"), max_length=100)
    position = models.PositiveIntegerField()
    agent = models.ForeignKey(AgentProfile, models.PROTECT, null=True, blank=True, verbose_name=_("agent"))
    prompt = models.TextField(_("prompt"), blank=True, max_length=MAX_LONG_TEXT)
    on_done = models.ForeignKey(
        "self", models.SET_NULL, null=True, blank=True, related_name="+", verbose_name=_("when the queue runs dry")
    )
    on_failure = models.ForeignKey(
        "self", models.SET_NULL, null=True, blank=True, related_name="+", verbose_name=_("when a turn fails")
    )
    # Its result is the task's test result.
    is_test = models.BooleanField(default=False)
    # For a test step: a later turn that changes files sends the task back here.
    retests = models.BooleanField(default=False)
    # Its agent judges the diff in a session of its own. `on_done` follows an approval, and `on_failure` a refusal.
    reviews = models.BooleanField(default=False)
    # `on_done` waits until the files differ from those that the task came with.
    requires_changes = models.BooleanField(default=False)
    max_running = models.PositiveIntegerField(_("most tasks that run at once"), null=True, blank=True)
    merges_on_entry = models.BooleanField(_("merge a tested task that enters"), default=False)
    # `on_done` waits until the task is pushed.
    opens_pull_request = models.BooleanField(default=False)
    is_done = models.BooleanField(_("tasks here are done"), default=False)

    class Meta:
        ordering: ClassVar = ["position", "id"]

    def __str__(self) -> str:
        return self.name

    @property
    def abilities(self) -> Abilities:
        """Return the abilities of the step's agent. A step with none gives its prompt to the task's conversation."""
        return abilities_of(self.agent_id)

    @property
    def names_author(self) -> bool:
        """Say whether its agent would write the task's code, and so gives way to the task's own."""
        return bool(self.agent_id) and self.abilities.converses and not self.reviews

    def is_named(self, name: str) -> bool:
        return self.name.casefold() == name.casefold()


class AttemptGroup(models.Model):
    """Tasks that are attempts at the same work. At most one of them ever lands: `attempt_landings.py` has that rule."""

    id = models.CharField(primary_key=True, max_length=64, default=new_id, editable=False)
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+")
    kept = models.ForeignKey("Task", models.SET_NULL, null=True, related_name="+")
    # The id of the attempt that last began a merge or a push. It outlives that task.
    claimed_by = models.CharField(max_length=64, blank=True)
    # Each write names the version that it was decided on.
    version = models.PositiveIntegerField(default=0)


class TaskQuerySet(models.QuerySet["Task"]):
    def visible_to(self, user: User | int) -> Self:
        return self.filter(workspace__members=user)


class Task(Written):
    class Attention(models.TextChoices):
        MOVE_LOOP = "move_loop", _("It kept moving between steps, so the automatic moves stopped.")
        MESSAGE_LOOP = "message_loop", _("Agents kept sending it prompts, so further ones are refused.")
        NOT_MERGED = "not_merged", sentence("tasks.not_merged", "Its step could not merge it.")
        NO_CHANGES = "no_changes", _("The agent changed no file, so the task stays in its step.")
        PLAN = "plan", _("The plan is ready for your review.")

    class IssueHold(models.TextChoices):
        CLOSED = "closed", _("Its issue was closed.")
        UNLABELLED = "unlabelled", _("Its issue has lost the label.")
        EDITED = "edited", _("Its issue may have been edited after it was labelled. Read it, then label it again.")

    class Slot(models.TextChoices):
        WANTED = "wanted"
        GRANTED = "held", "Held"

    class FileLock(models.TextChoices):
        MERGE = "merge"
        RESTORE = "restore"

    id = models.CharField(primary_key=True, max_length=64, default=new_id, editable=False)
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="tasks")
    step = models.ForeignKey(Step, models.RESTRICT, related_name="tasks")
    title = models.CharField(_("title"), max_length=200)
    description = models.TextField(_("description"), blank=True, max_length=MAX_LONG_TEXT)
    created_at = models.DateTimeField(auto_now_add=True)
    # When it came into its step. The board shows the latest first.
    entered_at = models.DateTimeField(default=timezone.now)
    archived_at = models.DateTimeField(null=True, blank=True)
    transition_generation = models.PositiveIntegerField(default=0)
    # What has happened since a person last acted: automatic moves by step id, and prompts from agents.
    automatic_moves = models.JSONField(default=dict, blank=True)
    agent_prompts = models.PositiveIntegerField(default=0)
    attention = models.CharField(max_length=20, choices=Attention, blank=True)
    # What its worktree is cut from. Blank takes the branch that the workspace's folder is on.
    base_branch = models.CharField(max_length=200, blank=True)
    # The address of the issue or the pull request that it comes from.
    source = models.CharField(max_length=600, blank=True)
    # False once it is done, and a later task has the same source.
    holds_source = models.BooleanField(default=True)
    # For a pull request: the git remote and the branch there that it starts from and pushes to.
    continued_remote = models.CharField(max_length=200, blank=True)
    continued_branch = models.CharField(max_length=200, blank=True)
    # No turn starts, and nothing is pushed or merged, until a person acts.
    held_for = models.CharField(max_length=10, choices=IssueHold, blank=True)
    # No turn starts while Kandev itself works on the task's files.
    files_locked_for = models.CharField(max_length=10, choices=FileLock, blank=True)
    # After a hand-over: maps an agent's id to the id of the agent that does its steps in this task.
    stand_ins = models.JSONField(default=dict, blank=True)
    # The id of the session that was handed the task, until it has completed a turn with its briefing.
    briefing_for = models.CharField(max_length=64, blank=True)
    # A task that it depends on is not merged yet. Dispatch reads this under the task's lock.
    is_waiting = models.BooleanField(default=False)
    # In a step that runs only so many at once. There the lowest rank starts first, and then the earliest to enter.
    slot = models.CharField(max_length=10, choices=Slot, blank=True)
    rank = models.IntegerField(default=0)
    # It has entered a step that opens pull requests, and has yet to be pushed.
    push_due = models.BooleanField(default=False)
    # Set before its first push, whose answer may be lost.
    is_pushed = models.BooleanField(default=False)
    # The agent that it was started with, and what that agent uses for a prompt that names no model or effort.
    agent = models.ForeignKey(AgentProfile, models.SET_NULL, null=True, blank=True, related_name="+")
    model = models.CharField(max_length=200, blank=True)
    effort = models.CharField(max_length=200, blank=True)
    # That agent does every step whose own agent would write the code.
    keeps_agent = models.BooleanField(default=False)
    attempt_group = models.ForeignKey(AttemptGroup, models.SET_NULL, null=True, blank=True, related_name="tasks")

    objects = TaskQuerySet.as_manager()

    class Meta:
        verbose_name, verbose_name_plural = _("task"), _("tasks")
        constraints: ClassVar = [
            models.UniqueConstraint(
                fields=["workspace", "source"],
                condition=models.Q(archived_at=None, holds_source=True) & ~models.Q(source=""),
                name="one_open_task_per_source",
            )
        ]
        indexes: ClassVar = [
            models.Index(fields=["step", "archived_at", "-entered_at", "id"], name="task_cards"),
            models.Index(fields=["step"], condition=~models.Q(slot=""), name="task_slots"),
            models.Index(fields=["workspace"], condition=models.Q(push_due=True), name="task_pushes_due"),
        ]

    def __str__(self) -> str:
        return self.title
