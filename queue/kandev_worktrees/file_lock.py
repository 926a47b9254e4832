"""The lock that keeps agents out of a task's folder during a merge or restore. Callers have a transaction open."""

from kandev.core.errors import Conflict
from kandev.core.wakeups import announce
from kandev_queue.events import MERGE_LOOP_TOPIC, QueueEvent, publish
from kandev_queue.queues import Queues
from kandev_sessions.models import Message
from kandev_tasks.models import Task
from kandev_worktrees import sentences


def lock_files(queues: Queues, task_id: str, reason: Task.FileLock, refusal: type[Conflict]) -> Task:
    task = queues.task(task_id)
    if queues.busy(task):
        raise refusal(sentences.AGENT_WORKING)
    if task.files_locked_for:
        raise refusal(sentences.FILES_LOCKED)
    task.write(files_locked_for=reason)
    return task


def unlock_files(queues: Queues, notice: str = "", **data: object) -> None:
    """Unlock the files of the task whose row is locked, unless it was deleted meanwhile."""
    for task in queues.locks.tasks.values():
        task.write(files_locked_for="")
        if notice and (queue := queues.current(task)):
            queue.record(Message(kind=Message.Kind.NOTICE, status="info", text=notice, data=data))
        publish(QueueEvent(task.workspace_id, task_id=task.pk))
        # Other tasks may be waiting for this one to be merged.
        announce(MERGE_LOOP_TOPIC)
