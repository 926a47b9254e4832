import os
from pathlib import Path
from typing import Any, ClassVar

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from kandev.core.encrypted import EncryptedText
from kandev.core.text import new_id
from kandev_execution.executors import DIRECT, Executor
from kandev_sessions.models import Session
from kandev_tasks.models import Step, Task, Workspace
from kandev_workflow.sandboxes.layout import sandbox_of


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


class Written(models.Model):
    class Meta:
        abstract = True

    def write(self, **fields: Any) -> None:
        """Only these fields: the task may have been deleted while git ran."""
        type(self)._default_manager.filter(pk=self.pk).update(**fields)
        for name, value in fields.items():
            setattr(self, name, value)


class Worktree(Written):
    """Where a task works. The row outlives a deleted task until the sweep has cleared its folder away."""

    class Stage(models.TextChoices):
        IN_PLACE = "in_place"  # the task began in the workspace's own folder, and stays there
        PLANNED = "planned"
        CREATED = "created"  # the set-up command has yet to succeed
        READY = "ready"

    class Release(models.TextChoices):
        IF_MERGED = "if_merged"
        DISCARD = "discard"  # a person has seen its work named, and let it go

    task = models.OneToOneField(Task, models.SET_NULL, null=True, related_name="worktree")
    stage = models.CharField(max_length=10, choices=Stage)
    repository = models.TextField(blank=True)
    path = models.TextField(blank=True)
    branch = models.CharField(max_length=100, blank=True)
    # Blank if the repository was on no branch.
    base_branch = models.TextField(blank=True)
    start_commit = models.CharField(max_length=64, blank=True)
    # Asks the sweep to remove the folder and the branch.
    release = models.CharField(max_length=10, choices=Release, blank=True)
    # It follows the workspace's setting at the next start of an agent.
    sandboxed = models.BooleanField(default=False)
    # A fingerprint of each ignored file or folder that the set-up command made.
    setup_files = models.JSONField(default=dict)
    # The ignored files that a person saw named, when they archived or deleted the task.
    given_up_files = models.JSONField(default=list)

    @property
    def executor(self) -> Executor:
        """What runs the agents, the set-up command and git in this folder."""
        return sandbox_of(self) if self.sandboxed else DIRECT

    @property
    def was_created(self) -> bool:
        return self.stage in (self.Stage.CREATED, self.Stage.READY)

    @property
    def is_on_disk(self) -> bool:
        return Path(self.path, ".git").exists() and not self.is_half_made

    @property
    def is_half_made(self) -> bool:
        """Git writes .git first, and keeps the worktree locked until it has written the files and then the index."""
        pointer = Path(self.path, ".git")
        if not pointer.is_file():
            return False
        own = Path(self.path, os.fsdecode(pointer.read_bytes()).removeprefix("gitdir: ").strip())
        return (own / "locked").exists() and not (own / "index").exists()


class Merge(Written):
    """Claimed before anything moves, and deleted if it fails. Each commit is recorded once it has been made."""

    id = models.CharField(primary_key=True, max_length=64, default=new_id, editable=False)
    task = models.ForeignKey(Task, models.SET_NULL, null=True, related_name="merges")
    repository = models.TextField()
    base_branch = models.TextField()
    # The folder whose files change with the base, if it is checked out.
    checkout = models.TextField(blank=True)
    base_commit = models.CharField(max_length=64, blank=True)
    # The task's branch before and after its uncommitted files were committed.
    head = models.CharField(max_length=64, blank=True)
    work = models.CharField(max_length=64, blank=True)
    # What the base becomes.
    commit = models.CharField(max_length=64, blank=True)
    started_at = models.DateTimeField(default=timezone.now)
    merged_at = models.DateTimeField(null=True, db_index=True)


class Wait(models.Model):
    """One task's wait for another's work."""

    task = models.ForeignKey(Task, models.CASCADE, related_name="waits")
    other = models.ForeignKey(Task, models.SET_NULL, null=True, related_name="+")
    # The other's, for when it has been deleted.
    title = models.CharField(max_length=200)
    is_met = models.BooleanField(default=False)
    # The other was archived or deleted first, and people have been told.
    is_abandoned = models.BooleanField(default=False)

    class Meta:
        ordering: ClassVar = ["title", "id"]
        constraints: ClassVar = [models.UniqueConstraint(fields=["task", "other"], name="one_wait_per_pair")]

    def __str__(self) -> str:
        return self.other.title if self.other else self.title


class Checkpoint(Written):
    """The task's files before a turn, a restore, a discard or an update from its base. Git holds their contents."""

    class Kind(models.TextChoices):
        TURN = "turn"
        RESTORE = "restore"
        DISCARD = "discard"
        UPDATE = "update"
        COMMIT = "commit"

    task = models.ForeignKey(Task, models.CASCADE, related_name="checkpoints")
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.TURN)
    session = models.ForeignKey(Session, models.SET_NULL, null=True, related_name="+")
    turn_generation = models.PositiveIntegerField(null=True)
    # Each is a `Saved`. `after` is blank while the turn or the restore is under way.
    before = models.TextField(blank=True)
    after = models.TextField(blank=True)
    file_count = models.PositiveIntegerField(default=0)
    added = models.PositiveIntegerField(default=0)
    removed = models.PositiveIntegerField(default=0)
    left_out = models.JSONField(default=list)
    # What was undone, until an agent has been told.
    note = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)


class Review(models.Model):
    """How a task's work stood when it was last looked at. A state is a digest of the files, and blank if unknown."""

    class Verdict(models.TextChoices):
        PASSED = "passed", _("Tests passed")
        FAILED = "failed", _("Tests failed")
        CHANGED = "changed", _("Changed since the test")
        UNTESTED = "untested", _("Never tested")

    task = models.OneToOneField(Task, models.CASCADE, primary_key=True, related_name="review")
    state = models.CharField(max_length=64, blank=True)
    file_count = models.PositiveIntegerField(default=0)
    added = models.PositiveIntegerField(default=0)
    removed = models.PositiveIntegerField(default=0)
    base_commit = models.CharField(max_length=64, blank=True)
    behind = models.PositiveIntegerField(default=0)
    conflicts = models.JSONField(default=list)
    test_passed = models.BooleanField(null=True)
    test_state = models.CharField(max_length=64, blank=True)
    test_step = models.ForeignKey(Step, models.SET_NULL, null=True, related_name="+")
    # Before the first turn that followed the move of this generation.
    entered_state = models.CharField(max_length=64, blank=True)
    entered_generation = models.PositiveIntegerField(null=True)

    @property
    def verdict(self) -> Verdict:
        if self.test_passed is None:
            return self.Verdict.UNTESTED
        if self.test_state != self.state:
            return self.Verdict.CHANGED
        return self.Verdict.PASSED if self.test_passed else self.Verdict.FAILED

    @property
    def has_passed(self) -> bool:
        return self.verdict == self.Verdict.PASSED

    @property
    def verdict_tone(self) -> str:
        return {"passed": "ok", "failed": "danger", "changed": "warn"}.get(self.verdict, "")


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


class Forge(Written):
    """Where a workspace's pull requests are opened."""

    class Kind(models.TextChoices):
        GITHUB = "github", "GitHub"
        GITLAB = "gitlab", "GitLab"
        GITEA = "gitea", "Gitea / Forgejo"

    workspace = models.OneToOneField(Workspace, models.CASCADE, primary_key=True, related_name="forge")
    kind = models.CharField(max_length=10, choices=Kind)
    # The repository's page.
    url = models.CharField(max_length=500)
    token = EncryptedText(max_length=1000)
    # Its rate limit is used up until then.
    retry_at = models.DateTimeField(null=True)


class PullRequest(models.Model):
    """A task's latest. It is claimed before the forge is asked, and has a number once that has confirmed it."""

    class State(models.TextChoices):
        OPEN = "open", pgettext_lazy("pull request", "open")
        MERGED = "merged", pgettext_lazy("pull request", "merged")
        CLOSED = "closed", pgettext_lazy("pull request", "closed")

    task = models.OneToOneField(Task, models.CASCADE, primary_key=True, related_name="pull_request")
    token = models.CharField(max_length=64, default=new_id)
    claimed_at = models.DateTimeField(default=timezone.now)
    number = models.PositiveBigIntegerField(null=True)
    url = models.TextField(blank=True)
    state = models.CharField(max_length=10, choices=State, default=State.OPEN)
    # It is merged, and the local base has its work.
    has_landed = models.BooleanField(default=False)
    checks = models.JSONField(default=list)
    reviews = models.JSONField(default=list)
    problem = models.TextField(blank=True)
    checked_at = models.DateTimeField(default=timezone.now)

    @property
    def marker(self) -> str:
        """In its text, by which it is found after a lost answer."""
        return f"<!-- kandev {self.token} -->"

    @property
    def check_result(self) -> str:
        results = {check["result"] for check in self.checks}
        return next((worst for worst in ("failed", "pending", "passed") if worst in results), "")

    @property
    def verdict(self) -> str:
        """Each reviewer's last one counts."""
        last = {review["name"]: review["result"] for review in self.reviews if review["result"]}
        return next((worst for worst in ("changes_requested", "approved") if worst in last.values()), "")

    @property
    def notes(self) -> list[dict[str, str]]:
        """What an agent could act on."""
        failed = [check for check in self.checks if check["result"] == "failed"]
        return [*failed, *(review for review in self.reviews if review["text"])]
