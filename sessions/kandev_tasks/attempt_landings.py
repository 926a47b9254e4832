"""Which of several attempts may land: the first to be merged or pushed, and no other, ever.

Two attempts hold different task locks, so the group's row decides between them. Write it after locking tasks.
"""

from collections.abc import Callable

from django.db.models import Exists, F, OuterRef, Q, QuerySet

from kandev.core.errors import Conflict
from kandev_tasks import sentences
from kandev_tasks.models import AttemptGroup, Task

FEWEST_ATTEMPTS, MOST_ATTEMPTS = 2, 5

# Conditions on tasks. A merge has its rows from its claim on, and loses them only if it fails.
IS_LANDING = Q(is_pushed=True) | Q(merges__isnull=False)
_open = Task.objects.filter(attempt_group=OuterRef("attempt_group"), archived_at=None)
HAS_RIVALS = Q(Exists(_open.exclude(pk=OuterRef("pk"))), attempt_group__isnull=False)


class OtherAttempt(Conflict):
    code = "other_attempt"


def attempts_of(task: Task) -> QuerySet[Task]:
    """List the task's group, oldest first, with those that are archived. A task in no group is its one attempt."""
    same = Q(attempt_group=task.attempt_group_id) if task.attempt_group_id else Q(pk=task.pk)
    return Task.objects.filter(same).order_by("created_at", "pk")


def is_claimed(group: AttemptGroup) -> bool:
    """Say whether an attempt has landed or is landing. Of one that has been deleted since, assume so."""
    claimant = Task.objects.filter(pk=group.claimed_by)
    return bool(group.claimed_by) and (claimant.filter(IS_LANDING).exists() or not claimant.exists())


def require_may_land(task: Task) -> None:
    if group := AttemptGroup.objects.filter(pk=task.attempt_group_id or "").first():
        _check_landing(group, task)


def claim_landing(task: Task) -> None:
    """Take the right to land for a locked task, in the transaction that records its merge or its push."""
    _write(task, _check_landing, claimed_by=task.pk)


def claim_push(task: Task) -> None:
    """Mark a locked task as pushed, just before git sends anything."""
    claim_landing(task)
    task.write(is_pushed=True)


def drop_failed_claim(task: Task) -> None:
    """Forget a locked task's claim if its merge or its push failed. Once the task is deleted, nothing would tell."""
    if task.attempt_group_id and not Task.objects.filter(IS_LANDING, pk=task.pk).exists():
        own = AttemptGroup.objects.filter(pk=task.attempt_group_id, claimed_by=task.pk)
        own.update(claimed_by="", version=F("version") + 1)


def mark_kept(task: Task) -> None:
    _write(task, _check_unclaimed, kept=task)


def _check_unclaimed(group: AttemptGroup, task: Task) -> None:
    if group.claimed_by != task.pk and is_claimed(group):
        raise OtherAttempt(sentences.OTHER_ATTEMPT_LANDED)


def _check_landing(group: AttemptGroup, task: Task) -> None:
    _check_unclaimed(group, task)
    if group.kept_id not in (None, task.pk):
        raise OtherAttempt(sentences.OTHER_ATTEMPT_KEPT)


def _write(task: Task, check: Callable[[AttemptGroup, Task], None], **fields: object) -> None:
    rows = AttemptGroup.objects.filter(pk=task.attempt_group_id or "")
    while task.attempt_group_id and (group := rows.first()):
        check(group, task)
        # Another attempt's claim may have been uncommitted, and so unseen, during the check.
        if rows.filter(version=group.version).update(version=F("version") + 1, **fields):
            return
