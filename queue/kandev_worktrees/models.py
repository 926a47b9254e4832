import hashlib
import os
from pathlib import Path
from typing import ClassVar

from django.db import models
from django.db.models import Value
from django.db.models.functions import Concat
from django.utils import timezone

from kandev.core.models import Written
from kandev.core.text import new_id
from kandev_execution.executors import DIRECT, Executor
from kandev_execution.shares import real
from kandev_sessions.models import Session
from kandev_tasks.models import Step, Task, Workspace
from kandev_worktrees import sentences
from kandev_worktrees.sandbox_layout import sandbox_of


def top_of(path: str, prefix: str) -> str:
    """Return the folder in which this path has this prefix."""
    return f"{path}/".removesuffix(prefix)[:-1]


class Repository(models.Model):
    """A user's checkout that a workspace's tasks are cut from. The row outlives the workspace while others need it.

    Two workspaces may name one folder, so locks and recovery go by `path`.
    """

    workspace = models.ForeignKey(Workspace, models.SET_NULL, null=True, related_name="repositories")
    path = models.TextField()
    # An admin's choices, for one of several in the workspace's folder.
    is_included = models.BooleanField(default=True)
    is_writable = models.BooleanField(default=True)
    # Its page on the workspace's forge. Blank takes that from its remote.
    forge_url = models.CharField(max_length=500, blank=True)

    class Meta:
        constraints: ClassVar = [models.UniqueConstraint(fields=["workspace", "path"], name="one_repository_per_path")]


class WorktreeManager(models.Manager["Worktree"]):
    def get_queryset(self) -> models.QuerySet["Worktree"]:
        return super().get_queryset().select_related("repository")

    def inside(self, folder: str | Path) -> models.QuerySet["Worktree"]:
        """Select those of the task's folder at this path, even if the task has been deleted."""
        own = Concat("path", Value("/"), output_field=models.TextField())
        wanted = Concat(Value(f"{folder}/"), "prefix", output_field=models.TextField())
        return self.alias(own=own).filter(own=wanted).order_by("prefix")


class Worktree(Written):
    """A task's checkout of one repository. The row outlives a deleted task until the sweep has removed its folder."""

    class Stage(models.TextChoices):
        IN_PLACE = "in_place"  # the task began in the workspace's own folder, and stays there
        PLANNED = "planned"
        CREATED = "created"  # the set-up command has yet to succeed
        READY = "ready"

    class Release(models.TextChoices):
        IF_MERGED = "if_merged"
        DISCARD = "discard"  # a person has confirmed the loss of its work

    task = models.ForeignKey(Task, models.SET_NULL, null=True, related_name="+", db_index=False)
    stage = models.CharField(max_length=10, choices=Stage)
    # Null for a task in the workspace's own folder.
    repository = models.ForeignKey(Repository, models.PROTECT, null=True, related_name="worktrees")
    path = models.TextField(blank=True)
    # Where it lies in the task's folder, such as `api/`. Blank if it is that folder.
    prefix = models.TextField(blank=True)
    branch = models.CharField(max_length=100, blank=True)
    # Blank if the repository was on no branch.
    base_branch = models.TextField(blank=True)
    start_commit = models.CharField(max_length=64, blank=True)
    # Asks the sweep to remove the folder and the branch.
    release = models.CharField(max_length=10, choices=Release, blank=True)
    # It follows the workspace's setting at the next start of an agent.
    sandboxed = models.BooleanField(default=False)
    # It has yet to be set up, and no agent or person has touched its folder or its home.
    on_base_files = models.BooleanField(default=False)
    # When its sandbox's private caches were last deleted.
    caches_freed_at = models.DateTimeField(null=True)
    # The ignored files that a person saw named, when they archived or deleted the task.
    given_up_files = models.JSONField(default=list)

    objects = WorktreeManager()

    class Meta:
        db_table = "kandev_workflow_worktree"
        constraints: ClassVar = [models.UniqueConstraint(fields=["task", "prefix"], name="one_worktree_per_place")]

    @property
    def name(self) -> str:
        return self.prefix.removesuffix("/")

    @property
    def top(self) -> str:
        """Return the task's folder, in which its agents, terminals and commands start."""
        return top_of(self.path, self.prefix)

    @property
    def source(self) -> str:
        """Return the workspace's folder that the task was cut from."""
        return top_of(self.repository_path, self.prefix)

    @property
    def is_writable(self) -> bool:
        return not (self.prefix and self.repository) or self.repository.is_writable

    @property
    def repository_path(self) -> str:
        return self.repository.path if self.repository else ""

    @property
    def remote_branch(self) -> str:
        """Name its branch on the remote. A continued pull request's may be the user's own here, so it is not used."""
        return (self.task and self.task.continued_branch) or self.branch

    def about(self, text: str) -> str:
        """Have the text name this repository, if the task has several."""
        return sentences.IN_REPOSITORY % {"name": self.name, "cause": text} if self.prefix else text

    def finished_merges(self) -> models.QuerySet["Merge"]:
        """List the merges of this checkout's work, oldest first."""
        own = Merge.objects.filter(task=self.task_id, repository=self.repository_id or 0)
        return own.exclude(merged_at=None).order_by("merged_at")

    @property
    def executor(self) -> Executor:
        """Return what runs git and its hooks here. `folder_executor` runs the task's programs."""
        return sandbox_of(self) if self.sandboxed else DIRECT

    @property
    def was_created(self) -> bool:
        return self.stage in (self.Stage.CREATED, self.Stage.READY)

    @property
    def is_on_disk(self) -> bool:
        return Path(self.path, ".git").exists() and not (self.is_half_made or self.is_behind_link)

    @property
    def is_ready_on_disk(self) -> bool:
        """Tell whether its folder has the latest work, even if an older backup of that has been restored beside it."""
        return self.stage == self.Stage.READY and self.is_on_disk

    @property
    def is_behind_link(self) -> bool:
        """Detect a link in place of one among several, which an agent can make once a person has deleted that."""
        return bool(self.prefix) and real(Path(self.path)) != real(Path(self.top)) / self.prefix

    @property
    def is_half_made(self) -> bool:
        """Detect an interrupted checkout: git writes .git first, and unlocks it only once it has written the index."""
        own = self.git_folder
        return own is not None and (own / "locked").exists() and not (own / "index").exists()

    @property
    def git_folder(self) -> Path | None:
        """Find the folder with its HEAD and index, as git sees them outside any sandbox."""
        pointer = Path(self.path, ".git")
        if not pointer.is_file():
            return None
        return Path(self.path, os.fsdecode(pointer.read_bytes()).removeprefix("gitdir: ").strip())


class Merge(Written):
    """One repository's part in a merge. It is claimed before anything moves, and deleted if the merge fails."""

    id = models.CharField(primary_key=True, max_length=64, default=new_id, editable=False)
    task = models.ForeignKey(Task, models.SET_NULL, null=True, related_name="merges")
    repository = models.ForeignKey(Repository, models.PROTECT, related_name="merges")
    # The rows of one group land together or not at all.
    group = models.CharField(max_length=64, default=new_id)
    # That of its worktree.
    prefix = models.TextField(blank=True)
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

    class Meta:
        db_table = "kandev_workflow_merge"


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

    class Meta:
        db_table = "kandev_workflow_checkpoint"


class DiffStatus(models.Model):
    """A task's diff as last measured, and its last test. A state is a digest of the files, and blank if unknown."""

    class Verdict(models.TextChoices):
        PASSED = "passed", sentences.TESTS_PASSED
        FAILED = "failed", sentences.TESTS_FAILED
        CHANGED = "changed", sentences.CHANGED_SINCE_TEST
        UNTESTED = "untested", sentences.NEVER_TESTED
        UNREAD = "unread", sentences.FILES_UNREAD

    task = models.OneToOneField(Task, models.CASCADE, primary_key=True, related_name="diff_status")
    state = models.CharField(max_length=64, blank=True)
    file_count = models.PositiveIntegerField(default=0)
    added = models.PositiveIntegerField(default=0)
    removed = models.PositiveIntegerField(default=0)
    # That of each repository, with spaces between.
    base_commit = models.TextField(blank=True)
    behind = models.PositiveIntegerField(default=0)
    conflicts = models.JSONField(default=list)
    # The changed paths, or null if there are many. A base that changes none of them needs no new look.
    paths = models.JSONField(null=True)
    # When the files changed outside a turn, until it is decided whether to test them again.
    edited_at = models.DateTimeField(null=True, db_index=True)
    test_passed = models.BooleanField(null=True)
    test_state = models.CharField(max_length=64, blank=True)
    test_step = models.ForeignKey(Step, models.SET_NULL, null=True, related_name="+")
    # The state that each test step last passed on, by the step's id.
    passed_states = models.JSONField(default=dict)
    # Before the first turn that followed the move of this generation.
    entered_state = models.CharField(max_length=64, blank=True)
    entered_generation = models.PositiveIntegerField(null=True)

    class Meta:
        db_table = "kandev_workflow_review"

    @property
    def base_key(self) -> str:
        """Stand for the commits of its bases in the room of one."""
        return hashlib.sha256(self.base_commit.encode()).hexdigest() if " " in self.base_commit else self.base_commit

    @property
    def verdict(self) -> Verdict:
        if self.test_passed is None or (self.state and not self.test_state):
            return self.Verdict.UNTESTED
        if self.test_state and not self.state:
            return self.Verdict.UNREAD
        if self.test_state != self.state:
            return self.Verdict.CHANGED
        return self.Verdict.PASSED if self.test_passed else self.Verdict.FAILED

    @property
    def has_passed(self) -> bool:
        return self.verdict == self.Verdict.PASSED

    @property
    def verdict_tone(self) -> str:
        return {"passed": "ok", "failed": "danger", "changed": "warn"}.get(self.verdict, "")
