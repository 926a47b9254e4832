"""Packs and unpacks plain files of a task's folder, and follows no link on either way."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from kandev_git.safe_paths import create_file, open_file, open_parent


def write_tar(top: str, names: list[str], target: Path, moved: Mapping[str, Path] | None = None) -> None:
    """Pack these files. `moved` says where to read those that are not in their place."""
    import tarfile

    with tarfile.open(target, "w:gz", compresslevel=1) as archive:
        for name in names:
            # An agent may be at work, so a file is copied before its size is noted.
            with tempfile.TemporaryFile(dir=target.parent) as copy:
                member = tarfile.TarInfo(name)
                try:
                    place = (moved or {}).get(name)
                    source = open_file(place.parent, place.name) if place else open_file(top, name)
                except OSError:
                    continue
                with source:
                    member.mode = os.fstat(source.fileno()).st_mode & 0o777
                    shutil.copyfileobj(source, copy)
                member.size = copy.tell()
                copy.seek(0)
                archive.addfile(member, copy)


def extract_tar(top: str, saved: Path) -> None:
    import tarfile

    # Not `extractall`, which would follow a link that the task's branch holds.
    with tarfile.open(saved) as archive:
        for member in archive:
            source = archive.extractfile(member)
            assert source
            with open_parent(top, member.name, create=True) as (folder, leaf):
                with suppress(FileNotFoundError):
                    os.unlink(leaf, dir_fd=folder)
                with create_file(folder, leaf) as file:
                    shutil.copyfileobj(source, file)
                    os.fchmod(file.fileno(), member.mode)
