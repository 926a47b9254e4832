"""Writing, reading and deleting encrypted bytes, through Django's storage API alone."""

import contextlib
import io
import logging
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from typing import IO, Any

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models import F
from django.utils import timezone
from django.utils.translation import gettext as _

from kandev.core.database import release_connection
from kandev.core.errors import Conflict, TooLarge
from kandev.core.text import new_id
from kandev_recordings.limits import MAX_FILE_BYTES
from kandev_recordings.models import Blob, Piece
from kandev_recordings.storage.encryption import FRAME_BYTES, Damaged, open_frame, seal, sealed_size

logger = logging.getLogger(__name__)

PIECE_BYTES = 4 * 2**20
# How long bytes that no track holds are kept, which is how long an upload can pause.
GRACE = timedelta(days=2)

Read = Callable[[int], bytes]


class WrongOffset(Conflict):
    code = "WRONG_OFFSET"

    def __init__(self, received: int) -> None:
        super().__init__(_("Send the piece that starts at the byte named in “received”."), received=received)


def create_blob() -> Blob:
    return Blob.objects.create(expires_at=timezone.now() + GRACE)


@contextlib.contextmanager
def writing(blob: Blob, read: Read, limit: int) -> Iterator[list[Piece]]:
    """Store what `read` gives after the blob's end. The block passes the pieces to `attach`, or they are deleted."""
    pieces: list[Piece] = []
    offset = blob.size
    try:
        release_connection()
        while plain := read(PIECE_BYTES):
            piece = Piece(blob=blob, offset=offset, size=len(plain))
            offset += piece.size
            if offset > limit:
                raise TooLarge(_("There are more bytes than this file may have."))
            piece.name = default_storage.save(f"{_folder(blob.pk)}/{new_id()}", ContentFile(seal(plain, _place(piece))))
            pieces.append(piece)
        yield pieces
    except BaseException:
        for piece in pieces:
            default_storage.delete(piece.name)
        raise


def attach(blob: Blob, pieces: list[Piece]) -> None:
    """Make written pieces part of the blob, inside the caller's transaction."""
    added = sum(piece.size for piece in pieces)
    # A client that timed out may have sent the same piece again meanwhile.
    if not Blob.objects.filter(pk=blob.pk, size=blob.size).update(size=F("size") + added):
        raise WrongOffset(Blob.objects.filter(pk=blob.pk).values_list("size", flat=True).first() or 0)
    Piece.objects.bulk_create(pieces)
    blob.size += added


@contextlib.contextmanager
def temporary_store() -> Iterator[Callable[[Read], Blob]]:
    """Yield a function that stores a file. Whatever the block does not `keep` is deleted when it ends."""
    made: list[str] = []

    def store(read: Read) -> Blob:
        blob = create_blob()
        made.append(blob.pk)
        with writing(blob, read, MAX_FILE_BYTES) as pieces:
            attach(blob, pieces)
        return blob

    try:
        yield store
    finally:
        drop_unless_kept(made)


def drop_unless_kept(blob_ids: list[str]) -> None:
    Blob.objects.filter(pk__in=blob_ids, expires_at__isnull=False).update(expires_at=timezone.now())
    purge(blob_ids)


def keep(blob: Blob) -> None:
    """Clear a blob's expiry, so that the sweep leaves it alone."""
    # Once it has expired, the sweep may be deleting its files.
    if not Blob.objects.filter(pk=blob.pk, expires_at__gt=timezone.now()).update(expires_at=None):
        raise Conflict(_("This upload has expired or was already used. Start again."))


def discard(blob_ids: list[str]) -> None:
    """Expire blobs in the caller's transaction, and delete their files once it has committed."""
    Blob.objects.filter(pk__in=blob_ids).update(expires_at=timezone.now())
    transaction.on_commit(lambda: purge(blob_ids))


def purge(blob_ids: Iterable[str] | None = None) -> None:
    """Delete the files of these blobs, or of all, if they have expired. The next sweep retries what fails."""
    expired = Blob.objects.filter(expires_at__lte=timezone.now())
    if blob_ids is not None:
        expired = expired.filter(pk__in=blob_ids)
    for blob_id in list(expired.values_list("pk", flat=True)):
        folder = _folder(blob_id)
        release_connection()
        try:
            # Listing finds files that a crash left without a row, too.
            with contextlib.suppress(FileNotFoundError):
                for name in default_storage.listdir(folder)[1]:
                    default_storage.delete(f"{folder}/{name}")
                default_storage.delete(folder)
        except Exception:
            logger.exception("Stored audio could not be deleted yet", extra={"blob": blob_id})
        else:
            Blob.objects.filter(pk=blob_id).delete()


def stored_bytes(blob: Blob) -> int:
    return sum(map(sealed_size, blob.pieces.values_list("size", flat=True)))


def open_blob(blob: Blob) -> IO[bytes]:
    """Open the decrypted bytes as a seekable file. Reading needs no database, so the connection is released."""
    pieces = list(blob.pieces.all())
    release_connection()
    return io.BufferedReader(_Frames(pieces), FRAME_BYTES)


class _Frames(io.RawIOBase):
    def __init__(self, pieces: list[Piece]) -> None:
        self.pieces, self.size, self.position = pieces, sum(piece.size for piece in pieces), 0
        self.fetched: tuple[Piece, bytes] | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = max(0, offset + [0, self.position, self.size][whence])
        return self.position

    def readinto(self, buffer: Any) -> int:
        if self.position >= self.size:
            return 0
        piece = self.pieces[bisect_right(self.pieces, self.position, key=lambda piece: piece.offset) - 1]
        if self.fetched is None or self.fetched[0] is not piece:
            self.fetched = piece, _fetch(piece)
        number, skip = divmod(self.position - piece.offset, FRAME_BYTES)
        plain = open_frame(self.fetched[1], number, _place(piece))[skip : skip + len(buffer)]
        buffer[: len(plain)] = plain
        self.position += len(plain)
        return len(plain)


def _fetch(piece: Piece) -> bytes:
    try:
        with default_storage.open(piece.name) as file:
            return bytes(file.read())
    except FileNotFoundError:
        raise Damaged from None


def _folder(blob_id: str) -> str:
    return f"audio/{blob_id}"


def _place(piece: Piece) -> bytes:
    return f"{piece.blob_id}:{piece.offset}:{piece.size}".encode()
