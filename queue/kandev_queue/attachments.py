"""Files are staged first, then claimed by the entry that names them."""

import contextlib
import mimetypes
from collections.abc import Sequence
from datetime import timedelta
from functools import partial

from django.core.files.uploadedfile import UploadedFile
from django.db import DatabaseError
from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from kandev.core.accounts import User
from kandev.core.database import release_connection
from kandev.core.errors import Invalid, TooLarge
from kandev.core.rounds import run_each
from kandev.core.text import storable
from kandev_queue.models import Attachment
from kandev_queue.prompts import MAX_ATTACHMENT_BYTES, AttachedFile, Excess, Sender
from kandev_queue.session_queue import Queue
from kandev_sessions.models import Session
from kandev_tasks.models import Workspace

STAGED_FOR = timedelta(hours=24)


def stored_name(attachment_id: str) -> str:
    return f"attachments/{attachment_id}"


def stage(owner: User, workspace: Workspace, upload: "UploadedFile[bytes]") -> Attachment:
    size, name = upload.size or 0, storable(upload.name or "file")
    if size > MAX_ATTACHMENT_BYTES:
        raise TooLarge(Excess.ATTACHMENTS.value)
    mime_type = mimetypes.guess_type(name)[0] or "application/octet-stream"
    attachment = Attachment(workspace=workspace, name=name, mime_type=mime_type, size=size)
    # The row comes first, so that the sweep finds whatever a crash leaves of the file.
    attachment.file.name = stored_name(attachment.pk)
    attachment.save(force_insert=True)
    release_connection()
    try:
        attachment.file.storage.save(attachment.file.name, upload)
    except BaseException:
        with contextlib.suppress(DatabaseError):
            attachment.delete()
        raise
    # Until it has an owner nobody can read or send it, so a backup from meanwhile offers no file that it lacks.
    attachment.owner = owner
    attachment.save(update_fields=["owner"])
    return attachment


def claim(queue: Queue, sender: Sender, ids: Sequence[str]) -> list[AttachedFile]:
    """Claim these staged files for a prompt. If one is unavailable, raise, which rolls the other claims back."""
    if not ids:
        return []
    staged = Attachment.objects.filter(
        pk__in=ids,
        owner=sender.account_id,
        workspace=queue.task.workspace_id,
        staged_at__gt=timezone.now() - STAGED_FOR,
    )
    # An admission to another task, under another lock, may be claiming the same file.
    if staged.filter(claimed=False).update(claimed=True) != len(ids):
        raise Invalid(_("An attachment is unknown, expired or already used. Attach it again."))
    files = staged.in_bulk()
    return [files[attachment_id].describe() for attachment_id in ids]


def readable_by(user: User) -> QuerySet[Attachment]:
    sessions = Session.objects.visible_to(user)
    shared = Q(attempt_group__workspace__in=Workspace.objects.visible_to(user))
    return Attachment.objects.filter(
        Q(owner=user, claimed=False) | Q(entry__session__in=sessions) | Q(sent_to__in=sessions) | shared
    )


def delete_unused() -> None:
    expired = Q(claimed=False, staged_at__lte=timezone.now() - STAGED_FOR)
    unused = Attachment.objects.filter(expired | Q(claimed=True, entry=None, sent_to=None, attempt_group=None))
    run_each(*(partial(_delete, attachment) for attachment in unused))


def _delete(attachment: Attachment) -> None:
    # The file goes first: after a crash in between, the row leads the next sweep here again.
    attachment.file.delete(save=False)
    attachment.delete()
