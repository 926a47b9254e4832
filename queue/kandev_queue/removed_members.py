"""The waiting prompts of somebody who was removed from the workspace, or deactivated. They must not run."""

from typing import TypeVar

from django.db.models import Exists, OuterRef, QuerySet

from kandev_queue.models import Attachment, Entry, PendingMove
from kandev_queue.session_queue import Queue
from kandev_tasks.models import Workspace

UNSENT = "unsent"
Row = TypeVar("Row", Entry, PendingMove)


def from_removed_members(rows: QuerySet[Row]) -> QuerySet[Row]:
    member = Workspace.members.through.objects.filter(
        workspace=OuterRef("session__task__workspace"), user=OuterRef("account"), user__is_active=True
    )
    return rows.filter(~Exists(member), account__isnull=False)


def unqueue_removed_members(queue: Queue) -> None:
    """Move removed members' prompts to the conversation, where a member can send them again under their own name."""
    move_to_unsent(queue, from_removed_members(queue.waiting))


def move_to_unsent(queue: Queue, entries: QuerySet[Entry], **data: bool) -> None:
    """Move entries out of the queue and into the conversation, with their files."""
    for entry in entries:
        message = entry.prompt.as_message(UNSENT)
        message.data |= data
        queue.record(message)
        Attachment.objects.filter(entry=entry).update(sent_to=queue.session)
        queue.entries.filter(pk=entry.pk).delete()
