"""Archiving one task or many, after one question about all that Undo would not bring back."""

from collections.abc import Sequence
from dataclasses import dataclass

from kandev.core.errors import Refusal
from kandev.core.stale_edits import version_of
from kandev_queue.models import Entry, Turn
from kandev_tasks.models import Task
from kandev_workflow.removal import archive_task
from kandev_worktrees.lookups import worktrees_of
from kandev_worktrees.unmerged_work import Work, confirmation_of, find_losses


@dataclass(frozen=True)
class Stake:
    task: Task
    works: list[Work]
    prompts: list[str]
    is_in_turn: bool

    @property
    def is_unmerged(self) -> bool:
        return any(work.is_unmerged for work in self.works)

    @property
    def loses_something(self) -> bool:
        """Say whether Undo would fall short. Unmerged work stays in the worktree, so it comes back."""
        return bool(self.prompts) or self.is_in_turn or any(work.ignored for work in self.works)


def stakes_of(tasks: Sequence[Task]) -> list[Stake]:
    """Find what archiving each task would cost. It runs git."""
    return [
        Stake(
            task,
            find_losses(worktrees_of(task.pk)),
            list(Entry.objects.filter(session__task=task, state=Entry.State.WAITING).values_list("pk", flat=True)),
            Turn.objects.open_for(task).exists(),
        )
        for task in tasks
    ]


def must_ask(stakes: Sequence[Stake]) -> bool:
    """Say whether to ask. Of many tasks, the person may not know which have work that is not merged."""
    return any(stake.loses_something or (stake.is_unmerged and len(stakes) > 1) for stake in stakes)


def confirmation_for(stakes: Sequence[Stake]) -> str:
    return version_of([(each.task.pk, confirmation_of(each.works), each.prompts, each.is_in_turn) for each in stakes])


def archive_all(stakes: Sequence[Stake]) -> dict[str, str]:
    """Archive each task whose work is still what was found. Return why not, by the id of each of the others."""
    refused = {}
    for stake in stakes:
        try:
            archive_task(stake.task.pk, confirmation_of(stake.works))
        except Refusal as refusal:
            refused[stake.task.pk] = str(refusal.message)
    return refused
