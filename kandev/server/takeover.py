"""Makes a restored database this install's own. The one that was backed up has gone on since, and may still run."""

from pathlib import Path

from django.conf import settings

from kandev_notifications.models import Notice
from kandev_queue.models import Entry, PendingMove, QueueState
from kandev_queue.queues import LIVE, locked_queue, locked_queues
from kandev_queue.turns import withdraw
from kandev_runner.models import Lease
from kandev_schedules.models import Schedule
from kandev_sessions.models import Session
from kandev_tasks.models import Task
from kandev_workflow.models import Checkpoint, Merge, Worktree
from kandev_workflow.transitions import drop_moves

RESTORED = "This queue was restored from a backup. Its prompts may have run since, so look before you go on."


def take_over() -> int:
    """Nothing may run a second time, or touch the other's agents and folders. Returns how many queues were paused."""
    # Whoever displaces a lease ends the processes that bear its token.
    Lease.objects.all().delete()
    for worktree in Worktree.objects.exclude(path=""):
        worktree.write(path=str(settings.WORKTREES / Path(worktree.path).name))
    Merge.objects.filter(merged_at=None).delete()
    Checkpoint.objects.filter(after="").delete()
    Task.objects.exclude(held_for="").update(held_for="")
    with locked_queues(tasks=PendingMove.objects.values_list("session__task", flat=True)) as queues:
        for task in queues.locks.tasks.values():
            drop_moves(queues, task, PendingMove.objects.all())
    sessions = list(Session.objects.filter(pk__in=Entry.objects.filter(state__in=LIVE).values("session")))
    for session in sessions:
        with locked_queue(session.identity) as queue:
            withdraw(queue)
            queue.pause(QueueState.Pause.INTERRUPTED, RESTORED)
    Schedule.objects.filter(is_active=True).update(
        is_active=False, next_run_at=None, last_run_at=None, last_outcome=Schedule.Outcome.RESTORED
    )
    Notice.objects.all().delete()
    return len(sessions)
