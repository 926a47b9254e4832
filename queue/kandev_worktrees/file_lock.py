"""Keeps agents out of a task's folder while its files are merged or put back. Both run in the caller's transaction."""

from kandev.core.errors import Conflict
from kandev.core.wakeups import announce
from kandev_queue.events import ORDER_TOPIC, QueueEvent, publish
from kandev_queue.queues import Queues
from kandev_sessions.models import Message
from kandev_tasks.models import Task
from kandev_worktrees import sentences


def hold(queues: Queues, task_id: str, reason: Task.HeldFor, refusal: type[Conflict]) -> Task:
    task = queues.task(task_id)
    if queues.busy(task):
        raise refusal(sentences.AGENT_WORKING)
    if task.held_for:
        raise refusal(sentences.FILES_HELD)
    task.held_for = reason
    task.save(update_fields=["held_for"])
    return task


def let_go(queues: Queues, notice: str = "", **data: object) -> None:
    """Of the locked task, unless it was deleted meanwhile."""
    for task in queues.locks.tasks.values():
        task.held_for = ""
        task.save(update_fields=["held_for"])
        if notice and (queue := queues.current(task)):
            queue.record(Message(kind=Message.Kind.NOTICE, status="info", text=notice, data=data))
        publish(QueueEvent(task.workspace_id, task_id=task.pk))
        # Other tasks may be waiting for this one to be merged.
        announce(ORDER_TOPIC)
