"""Makes a restored database safe to run. The original has moved on since the backup, and may still be running."""

from contextlib import suppress
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from kandev.core.errors import Refusal
from kandev.core.models import Install
from kandev.core.wakeups import announce
from kandev_minutes.models import Minutes
from kandev_notifications.models import Notice
from kandev_queue.models import Entry, PendingMove, QueueState
from kandev_queue.queues import locked_queue, locked_queues
from kandev_queue.sentences import RESTORED
from kandev_queue.session_queue import LIVE
from kandev_queue.turns import withdraw
from kandev_routing.models import Classification, MediaRequest, SeerrConnection
from kandev_runner.models import Lease
from kandev_schedules.models import Schedule
from kandev_sessions.models import Session
from kandev_tasks.models import Task
from kandev_workflow.landings import IN_LINE
from kandev_workflow.models import Landing
from kandev_workflow.transitions import drop_moves
from kandev_workflow.turn_end import abandon_turn
from kandev_worktrees.models import Checkpoint, Merge, Worktree
from kandev_worktrees.relocation import adopt_copied_folder

SUSPENDED = (
    "This is a restored copy, so its queues are paused, its schedules are off and its background work is suspended. "
    "Once the original is stopped, run: kandev resume"
)
RESUMED_TOPIC = "resumed"


def take_over() -> int:
    """Keep a copy from repeating work or touching the original's agents and folders. Count the queues paused."""
    # Whoever displaces a lease ends the processes that bear its token.
    Lease.objects.all().delete()
    for worktree in Worktree.objects.exclude(path=""):
        worktree.write(path=str(settings.WORKTREES / Path(worktree.top).name / worktree.prefix))
        # The task's next start tries again, and says what is in the way.
        with suppress(Refusal):
            adopt_copied_folder(worktree)
    Merge.objects.filter(merged_at=None).delete()
    Checkpoint.objects.filter(after="").delete()
    Task.objects.exclude(files_locked_for="").update(files_locked_for="")
    with locked_queues(tasks=PendingMove.objects.values_list("session__task", flat=True)) as queues:
        for task in queues.locks.tasks.values():
            drop_moves(queues, task, PendingMove.objects.all())
    Task.objects.filter(IN_LINE).update(attention=Task.Attention.NOT_MERGED)
    Landing.objects.filter(stage__in=Landing.IN_LINE).update(stage=Landing.Stage.WITHDRAWN)
    paused = _pause_queues()
    _cancel_background_work()
    # Last, so that a start that is cut short does it all again. The next start makes a new mark.
    Install.objects.update_or_create(defaults={"mark": "", "is_suspended": True})
    return paused


def is_suspended() -> bool:
    return Install.objects.filter(is_suspended=True).exists()


@transaction.atomic
def resume() -> bool:
    """Let a restored copy's background work start. Return False if it was not suspended."""
    if not Install.objects.filter(is_suspended=True).update(is_suspended=False):
        return False
    # The original may have routed what came in meanwhile.
    _stop_automatic_routing()
    announce(RESUMED_TOPIC)
    return True


def _pause_queues() -> int:
    holding = Q(pk__in=Entry.objects.filter(state__in=LIVE).values("session"))
    busy = ~Q(state=Session.State.IDLE) | Q(queue_state__resume_at__isnull=False)
    paused = 0
    for session in list(Session.objects.filter(holding | busy)):
        with locked_queue(session.identity) as queue:
            withdraw(queue)
            # The clock would lift a budget's pause.
            queue.lift_budget_hold()
            was_on = queue.state.auto_run
            abandon_turn(queue)
            # A timer would have the agent go on with its last prompt, though none is waiting.
            if queue.state.resume_at or queue.waiting.exists():
                queue.clear_timer()
                paused += 1
                if was_on:
                    queue.set_auto_run(False, QueueState.Pause.INTERRUPTED, str(RESTORED))
    return paused


def _cancel_background_work() -> None:
    Schedule.objects.filter(is_active=True).update(
        is_active=False, next_run_at=None, last_run_at=None, last_outcome=Schedule.Outcome.RESTORED
    )
    Notice.objects.all().delete()
    Minutes.objects.exclude(due_at=None).update(due_at=None, lease_token="", cause=Minutes.Cause.CRASH)
    Classification.objects.exclude(waiting="").update(waiting="")
    _stop_automatic_routing()


def _stop_automatic_routing() -> None:
    MediaRequest.objects.exclude(rules_due_at=None).update(left_to_a_person=True)
    # What changed in Seerr before a connection was made is not routed by rule.
    SeerrConnection.objects.update(created_at=timezone.now(), due_at=timezone.now())
