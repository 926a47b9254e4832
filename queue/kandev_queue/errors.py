from django.utils.translation import gettext_lazy as _

from kandev.core.errors import Conflict, Invalid, NotFound
from kandev.core.stored_text import sentence


class QueueFull(Conflict):
    code = "queue_full"
    message = _("The queue is full. Remove a prompt, or wait for one to start.")


class QueueIdConflict(Conflict):
    code = "queue_id_conflict"
    message = _("This client_queue_id was already used for another prompt. Send a new one.")


class QueueEmpty(Conflict):
    code = "queue_empty"
    message = _("No prompt is waiting.")


class QueueChanged(Conflict):
    code = "queue_changed"
    message = _("The queue has changed. Look at it again, then reorder it.")


class EntryNotFound(NotFound):
    code = "entry_not_found"
    message = _("That prompt is no longer in the queue, or is not yours to edit.")


class MergeDisabled(Conflict):
    code = "merge_disabled"
    message = _("An admin has turned merging off.")


class SessionBusy(Conflict):
    code = "session_busy"
    message = _("A turn is already running. Wait for it, or use Send Now.")


class SendNowConflict(Conflict):
    code = "send_now_conflict"
    message = _("Another Send Now is still starting. Wait for it.")


class AttachmentOverflow(Invalid):
    code = "send_now_attachment_overflow"


class ReferenceOverflow(Invalid):
    code = "send_now_reference_overflow"


class CommandStandsAlone(Invalid):
    message = _("A command such as /compact runs only as a prompt of its own, so it cannot be joined with another.")


class TaskArchived(Conflict):
    code = "task_archived"
    message = _("This task is archived. Unarchive it first.")


class NotAnAuthor(Invalid):
    message = _("That session only reviews its task. Choose a session that works on it.")


class AgentsRefused(Conflict):
    code = "agents_refused"
    message = sentence(
        "queue.agents_refused", "This session runs commands without asking, so it takes no prompts from agents."
    )
