"""Telling people that a task has nothing left to run."""

from kandev.core.events import Event, tell
from kandev.core.wakeups import announce
from kandev_queue.events import ORDER_TOPIC
from kandev_queue.models import QueueState
from kandev_queue.queues import Queues
from kandev_tasks.models import Task


def tell_if_at_rest(queues: Queues, task: Task, *, failed: bool = False) -> None:
    """Call it after a turn and the move that follows. `failed` is for a failure that a step took, with no pause."""
    current = queues.current(task)
    if task.merge_due or task.step.is_done:
        announce(ORDER_TOPIC)
    # A stopped loop has been told already, and a merge that is due will be.
    if task.attention or task.merge_due or queues.busy(task) or (current and current.tail()):
        return
    if failed:
        tell(Event.PAUSED, task, QueueState.Pause.TURN_FAILED.label)
    else:
        tell(Event.FINISHED if task.step.is_done else Event.REVIEW, task)
