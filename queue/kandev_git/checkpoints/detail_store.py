"""Holds, by digest, what a task's checkpoints have beside git's trees.

It lies outside the repository, since a filter may be there to keep these very bytes out of git.
"""

import hashlib
import json
import os
import shutil
import tempfile
from dataclasses import dataclass
from io import BufferedIOBase, BytesIO
from pathlib import Path
from typing import Any

from django.conf import settings

from kandev_git.folder_names import key_of


@dataclass(frozen=True)
class DetailStore:
    folder: Path

    @staticmethod
    def root() -> Path:
        return Path(settings.WORKTREES, ".checkpoints")

    @classmethod
    def of(cls, top: str) -> "DetailStore":
        return cls(cls.root() / key_of(top))

    def record_checkout(self) -> None:
        """Note that each file is now as git writes it, so only those that change later have to be read."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        (self.folder / "checkout").touch(0o777)

    def get_or_create_stamp(self) -> os.stat_result:
        """Give the checkout's time as `st_mtime_ns`, and in `st_mode` the permissions that the umask leaves."""
        if not (stamp := self.folder / "checkout").exists():
            self.record_checkout()
            os.utime(stamp, (0, 0))
        return stamp.stat()

    def add(self, source: BufferedIOBase) -> str:
        source.seek(0)
        digest = hashlib.file_digest(source, "sha256").hexdigest()
        if not (self.folder / digest).exists():
            source.seek(0)
            with tempfile.TemporaryDirectory(dir=self.folder) as drafts:
                with (draft := Path(drafts, "draft")).open("w+b") as copy:
                    shutil.copyfileobj(source, copy)
                    # The file may have changed since it was read.
                    copy.seek(0)
                    digest = hashlib.file_digest(copy, "sha256").hexdigest()
                draft.replace(self.folder / digest)
        return digest

    def add_json(self, value: Any) -> str:
        return self.add(BytesIO(json.dumps(value, sort_keys=True).encode()))

    def read_json(self, digest: str) -> Any:
        """Return the stored table, or None if it is missing, as after a restore from a backup."""
        path = self.folder / digest
        return json.loads(path.read_bytes()) if digest and path.exists() else None
