"""From minutes to work: an action item becomes a task."""

from datetime import tzinfo

from django.db import transaction
from django.utils.text import Truncator

from kandev.core.text import MAX_LONG_TEXT
from kandev.joins.excerpts import excerpt_of
from kandev_minutes.display import with_model_warning
from kandev_minutes.edits import item_of
from kandev_minutes.models import Item
from kandev_sessions.access import locked_session
from kandev_sessions.models import Session
from kandev_sessions.passages import passages
from kandev_sessions.transcripts import transcript_of
from kandev_tasks.models import Task, Workspace
from kandev_workflow.tasks import create_task


def make_task(session: Session, item_id: int, workspace: Workspace, page_url: str, zone: tzinfo) -> Task:
    """Create the task for an action item, or return the one that it has. No agent starts on it."""
    item = item_of(session, item_id)
    description = Truncator(_description(session, item, page_url, zone)).chars(MAX_LONG_TEXT)
    with transaction.atomic():
        # Before the recording's lock, inside which no other may be taken.
        task = create_task(workspace, Truncator(item.text).chars(120), description, automate=False)
        with locked_session(session):
            # A second click, or a colleague, may have been quicker.
            if (earlier := item_of(session, item_id).task) is None:
                Item.objects.filter(pk=item.pk).update(task=task)
        transaction.set_rollback(earlier is not None)
    return earlier or task


def _description(session: Session, item: Item, page_url: str, zone: tzinfo) -> str:
    spoken = [one for block in transcript_of(session).blocks for one in passages(session, block)]
    if (moment := item.moment) is None or not spoken:
        return f"{with_model_warning(item)}\n\n{page_url}"
    # Corrections may have moved the borders between passages since.
    nearest = min(spoken, key=lambda passage: min(abs(at - moment) for at, _said in passage.sentences))
    return excerpt_of(session, [nearest.key], with_model_warning(item), page_url, zone).prompt
