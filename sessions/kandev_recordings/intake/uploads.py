"""Resumable uploads. All their state is in rows and in the file store, so any web process can take the next piece."""

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from kandev.core.accounts import User
from kandev.core.errors import Conflict, Invalid, NotFound, TooLarge
from kandev_recordings.errors import FileTooLarge, Unusable
from kandev_recordings.extra import AudioNotInstalled, require_audio
from kandev_recordings.intake.imports import Details, import_upload
from kandev_recordings.limits import MAX_FILE_BYTES, MAX_OPEN_UPLOADS
from kandev_recordings.models import Blob, ImportedFile, Upload
from kandev_recordings.storage import blobs
from kandev_sessions.models import Session
from kandev_sessions.titles import label

MAY_HOLD_ONLY_TEXT = (".vtt", ".srt", ".sbv", ".txt", ".md", ".docx", ".zip")


def _uploads_of(user: User) -> QuerySet[Upload]:
    return Upload.objects.filter(owner=user, blob__expires_at__gt=timezone.now())


def upload_for(user: User, upload_id: str) -> Upload:
    upload = _uploads_of(user).select_related("blob").filter(pk=upload_id).first()
    if upload is None:
        raise NotFound
    return upload


@transaction.atomic
def start_upload(user: User, name: str, size: int) -> Upload:
    """Create an upload. Refuse now what would be refused after the last piece."""
    if not size:
        raise Unusable(ImportedFile.Note.EMPTY)
    if size > MAX_FILE_BYTES:
        raise FileTooLarge
    if not name.lower().endswith(MAY_HOLD_ONLY_TEXT):
        require_audio()
    if _uploads_of(user).count() >= MAX_OPEN_UPLOADS:
        raise Conflict(_("You have too many unfinished uploads. Finish some, or wait two days for them to expire."))
    return Upload.objects.create(blob=blobs.create_blob(), owner=user, name=label(name, 255), size=size)


def add_piece(upload: Upload, offset: int, read: blobs.Read) -> None:
    if offset != upload.blob.size:
        raise blobs.WrongOffset(upload.blob.size)
    with blobs.writing(upload.blob, read, upload.size) as pieces, transaction.atomic():
        # It may have been cancelled while this piece was being stored.
        if not Blob.objects.filter(pk=upload.pk, expires_at__gt=timezone.now()).update(
            expires_at=timezone.now() + blobs.GRACE
        ):
            raise NotFound
        blobs.attach(upload.blob, pieces)


def cancel_upload(upload: Upload) -> None:
    blobs.drop_unless_kept([upload.pk])


def finish_upload(user: User, upload_id: str, details: Details) -> Session:
    """Import the uploaded file. A retry after a lost answer returns the same recording."""
    details = details.cleaned()
    if done := Session.objects.filter(pk=upload_id, maker=user).first():
        return done
    upload = upload_for(user, upload_id)
    if upload.blob.size < upload.size:
        raise blobs.WrongOffset(upload.blob.size)
    try:
        return import_upload(user, upload, details)
    except (Invalid, TooLarge, AudioNotInstalled):
        cancel_upload(upload)
        raise
