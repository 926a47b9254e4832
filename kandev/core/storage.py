"""File storage and uploads that clean up after a full disk. Django's own leave the partial file behind."""

import contextlib
import shutil
from pathlib import Path
from typing import Any

from django.core.files.storage import FileSystemStorage
from django.core.files.uploadhandler import TemporaryFileUploadHandler

from kandev.core.outages import RESERVE_BYTES, NoSpace


class WholeFiles(FileSystemStorage):
    def _save(self, name: str, content: Any) -> str:
        Path(self.location).mkdir(exist_ok=True)
        # A file that only just fitted would leave the database no room.
        if shutil.disk_usage(self.location).free < content.size + RESERVE_BYTES:
            raise NoSpace
        try:
            return str(super()._save(name, content))  # type: ignore[misc]
        except OSError:
            self.delete(name)
            raise


class WholeUploads(TemporaryFileUploadHandler):
    def receive_data_chunk(self, raw_data: bytes, start: int) -> None:
        try:
            self.file.write(raw_data)
            self.file.flush()
        except OSError:
            # Closing deletes it, though it tries the write once more.
            with contextlib.suppress(OSError):
                self.file.close()
            raise
