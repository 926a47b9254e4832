"""How another app says that a task works, waits or needs a person. Write one in the transaction that makes it true."""

from datetime import datetime
from typing import TYPE_CHECKING

from kandev.core.stored_text import to_columns
from kandev.core.wakeups import announce
from kandev_tasks.models import Task
from kandev_tasks.workspaces import workspace_topic
from kandev_workflow.models import Condition, State

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise


def set_condition(task: Task, kind: str, state: State, reason: "StrOrPromise", until: datetime | None = None) -> bool:
    """Store the task's condition of this kind. Return whether that changed anything, so that the caller notifies once.

    The reason may go out in a notification, so it is a sentence of ours, and never a log or somebody's comment.
    """
    english, parts = to_columns(reason)
    if task.conditions.filter(kind=kind, state=state, reason=english, until=until).exists():
        return False
    fields = {"state": state, "reason": english, "reason_parts": parts, "until": until}
    Condition.objects.update_or_create(task=task, kind=kind, defaults=fields)
    announce(workspace_topic(task.workspace_id))
    return True


def clear_condition(task: Task, *kinds: str) -> None:
    if task.conditions.filter(kind__in=kinds).delete()[0]:
        announce(workspace_topic(task.workspace_id))
