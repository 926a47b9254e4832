import os
from pathlib import Path
from typing import Any, ClassVar

from django.db import models
from django.utils import timezone

from kandev.core.text import new_id
from kandev_execution.executors import DIRECT, Executor
from kandev_tasks.models import Task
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
