"""Reads the refs of a git folder that an agent can write, with no git run and no link followed.

What they say is a claim. It is used only as the id of objects that are then checked.
"""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kandev_git.safe_paths import open_file

OBJECT_ID = re.compile(r"[0-9a-f]{64}|[0-9a-f]{40}")
NAME = r"refs/[^\x00-\x20\x7f~^:?*\[\\]+"
PACKED = re.compile(rf"^({OBJECT_ID.pattern}) ({NAME})$", re.MULTILINE)
MOST_BYTES = 64 * 2**20
# Git searches a larger packed-refs faster than Python reads it.
QUICK_BYTES = 2**20
# As git has it.
MOST_SYMBOLIC = 5


@dataclass(frozen=True)
class RefFiles:
    folder: Path

    def read(self, name: str, most_bytes: int = MOST_BYTES) -> str:
        """Return a file's text, or "" if it is no plain file."""
        with suppress(OSError), open_file(self.folder, name) as file:
            return os.fsdecode(file.read(min(most_bytes, os.fstat(file.fileno()).st_size)))
        return ""

    def resolve(self, name: str) -> tuple[str, str]:
        """Follow symbolic refs. Return the last one's name, and the id that it holds or ""."""
        for _step in range(MOST_SYMBOLIC):
            text = self.read(name, 4096).strip()
            if not (symbolic := re.fullmatch(rf"ref:\s*({NAME})", text)):
                key = text or self._packed().get(name, "")
                return name, key if OBJECT_ID.fullmatch(key) else ""
            name = symbolic[1]
        return name, ""

    def head(self) -> str:
        return self.resolve("HEAD")[1]

    def tip(self, branch: str) -> str:
        return self.resolve(f"refs/heads/{branch}")[1] if branch else ""

    def branch(self) -> str:
        """Return the branch that is checked out, or "" if none is."""
        name = self.resolve("HEAD")[0]
        return name.removeprefix("refs/heads/") if name.startswith("refs/heads/") else ""

    def under(self, *prefixes: str) -> dict[str, str]:
        """Map the name of each ref that starts with one of these to its id."""
        loose = {}
        with suppress(OSError):
            for folder, _folders, files, _handle in os.fwalk(self.folder / "refs"):
                for name in (str(Path(folder, each).relative_to(self.folder)) for each in files):
                    if name.startswith(prefixes) and re.fullmatch(NAME, name) and not name.endswith(".lock"):
                        loose[name] = self.resolve(name)[1]
        return {
            name: key for name, key in sorted((self._packed() | loose).items()) if key and name.startswith(prefixes)
        }

    def lacks(self, name: str) -> bool:
        """Tell whether this ref is certainly missing. The loose one comes first, as git packs it before deleting it."""
        loose, packed = self.folder / name, self.folder / "packed-refs"
        if os.path.lexists(loose) and not os.path.isdir(loose):  # noqa: PTH112
            return False
        text = self.read(packed.name, QUICK_BYTES)
        is_whole = 0 < len(os.fsencode(text)) < QUICK_BYTES or not os.path.lexists(packed)
        return is_whole and f" {name}\n" not in text

    def stamps(self, branch: str) -> list[int]:
        """Return the inodes and times of the files that git replaces when it moves this branch."""
        found = []
        for name in (f"refs/heads/{branch}", "packed-refs", "reftable/tables.list"):
            with suppress(OSError):
                stat = (self.folder / name).lstat()
                found += [stat.st_ino, stat.st_ctime_ns]
        return found

    def _packed(self) -> dict[str, str]:
        return {name: key for key, name in PACKED.findall(self.read("packed-refs"))}
