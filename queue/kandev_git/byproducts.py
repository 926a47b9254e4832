"""Keeps the record of the files that appeared while a set-up or test command ran. They are no work until changed.

Nothing says who wrote such a file. So it is left out of merges, but is never deleted unasked unless it is a package or
a cache.
"""

import hashlib
import json
import os
import shutil
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from filelock import FileLock

from kandev.core.files import write_whole
from kandev.core.text import new_id
from kandev_git.safe_paths import files_under, open_parent, stat_or_none

RECORD = "byproducts.json"
# The record is touched this often while a command runs, so that after a crash its time says when the command ended.
HEARTBEAT_SECONDS = 2
SLACK_SECONDS = 10


@dataclass
class Byproducts:
    top: str
    # Outside the sandbox's reach, on the same disk. It has the record, and the files that are set aside.
    folder: Path
    # The fingerprint of each, by its name.
    made: dict[str, str] = field(default_factory=dict)
    # While a command runs: its token, and the files from before it that git does not hold.
    run: str = ""
    before: set[str] = field(default_factory=set)
    # The files that the last test ran without, and those that no test may be denied.
    aside: list[str] = field(default_factory=list)
    spared: list[str] = field(default_factory=list)
    # The fingerprint of each file that the last test was given in place of the task's own, or of one that it lacks.
    lent: dict[str, str] = field(default_factory=dict)
    alive_at: float = 0

    @classmethod
    def load(cls, top: str, folder: Path) -> "Byproducts":
        with suppress(FileNotFoundError), (folder / RECORD).open() as file:
            made, run, before, aside, spared, *lent = json.load(file)
            alive_at = os.fstat(file.fileno()).st_mtime
            return cls(top, folder, made, run, {*before}, aside, spared, dict(*lent), alive_at)
        return cls(top, folder)

    @property
    def to_lend(self) -> Path:
        """The folder from which `begin` takes the files that it lends."""
        return self.folder / "to-lend"

    def began_ns(self) -> int:
        """Return when the running command began, if nothing has been put back since."""
        return (self.folder / f"running-{self.run}").stat().st_mtime_ns

    def now_aside(self) -> dict[str, Path]:
        """Map the name of each file that has yet to be put back to where it is."""
        places = {name: self._kept(number) for number, name in enumerate(self.aside)}
        return {name: path for name, path in places.items() if os.path.lexists(path)}

    def is_new(self, name: str) -> bool:
        """Tell whether the running command has made this file, which git does not hold."""
        found = self.run and name not in self.before and stat_or_none(self.top, name)
        return bool(found and found.st_ctime <= self.alive_at + SLACK_SECONDS)

    def is_known(self, name: str) -> bool:
        """Tell whether an earlier command made it, and nobody has changed it since."""
        return name in self.made and (bool(self.run) or self.made[name] == fingerprint(self.top, name))

    def holds(self, name: str) -> bool:
        return self.is_known(name) or self.is_new(name)

    def is_installed(self, name: str) -> bool:
        """Tell whether the set-up made this ignored folder. It may be large, so no test walks it."""
        return name.endswith("/") and name in self.made and name in self.spared

    def begin(self, before: Iterable[str], aside: list[str], lent: Iterable[str] = ()) -> None:
        """Record that a command starts. Until `put_back`, take the files `aside` out, and put those `lent` in."""
        with self._lock():
            self.made = {
                name: known for name, known in self.made.items() if self.is_installed(name) or self.is_known(name)
            }
            self.run, self.before, self.aside = new_id(), {*before}, aside
            self.lent = {name: fingerprint(str(self.to_lend), name) for name in lent}
            self._save()
            for number, name in enumerate(aside):
                with suppress(OSError), open_parent(self.top, name) as (folder, leaf):
                    os.rename(leaf, self._kept(number), src_dir_fd=folder)
            for name in self.lent:
                with suppress(OSError), open_parent(self.top, name, create=True) as (folder, leaf):
                    if not stat_or_none(self.top, name):
                        os.rename(self.to_lend / name, leaf, dst_dir_fd=folder)
            shutil.rmtree(self.to_lend, ignore_errors=True)
        threading.Thread(target=self._beat, args=[self.run], daemon=True).start()

    def put_back(self) -> None:
        """Return the files that were set aside. One that was made anew stays, and its first version is saved."""
        with self._lock():
            if not (self._is_current(self.run) and (self.aside or self.lent)):
                return
            self._remove_lent()
            for number, name in enumerate(self.aside):
                if not os.path.lexists(kept := self._kept(number)):
                    continue
                is_taken = stat_or_none(self.top, name)
                # An edit of a lent file lacks the task's own edit, so that comes back beside it.
                if not is_taken or (name in self.lent and name not in self.made):
                    with suppress(OSError), open_parent(self.top, name, create=True) as (folder, leaf):
                        os.rename(kept, f"{leaf}.kept-{new_id()[:4]}" if is_taken else leaf, dst_dir_fd=folder)
                    continue
                with suppress(OSError), open_parent(self.folder, f"replaced/{name}", create=True) as (folder, leaf):
                    if stat_or_none(self.folder, f"replaced/{name}"):
                        kept.unlink()
                    else:
                        os.rename(kept, leaf, dst_dir_fd=folder)
                # The test did not lack it. The blank keeps the others' numbers.
                self.aside[number] = ""
            ended = (self.folder / RECORD).stat().st_mtime
            self._save()
            os.utime(self.folder / RECORD, (ended, ended))

    def end(self, names: Iterable[str]) -> None:
        """Record which of these files the command has made, unless somebody else has ended its run."""
        with self._lock():
            if self._is_current(self.run):
                self.made = {
                    name: self.made[name] if self.is_installed(name) else fingerprint(self.top, name)
                    for name in names
                    if self.holds(name)
                }
                self.run, self.before, self.aside = "", set(), [name for name in self.aside if name]
                self._save()

    def spare(self, names: Iterable[str]) -> None:
        with self._lock():
            now = self.load(self.top, self.folder)
            now.spared = sorted({*now.spared, *names})
            now._save()

    def _remove_lent(self) -> None:
        """Delete those that nobody has changed, with the folders that this leaves empty."""
        for name, known in self.lent.items():
            with suppress(OSError):
                if fingerprint(self.top, name) == known:
                    with open_parent(self.top, name) as (folder, leaf):
                        os.unlink(leaf, dir_fd=folder)
                for above in PurePosixPath(name).parents[:-1]:
                    with open_parent(self.top, str(above)) as (folder, leaf):
                        os.rmdir(leaf, dir_fd=folder)

    def _beat(self, run: str) -> None:
        with suppress(OSError):
            while self._is_current(run):
                os.utime(self.folder / RECORD)
                time.sleep(HEARTBEAT_SECONDS)

    def _is_current(self, run: str) -> bool:
        return bool(run) and (self.folder / f"running-{run}").exists()

    def _kept(self, number: int) -> Path:
        return self.folder / f"aside-{self.run}-{number}"

    def _lock(self) -> FileLock:
        return FileLock(self.folder / "byproducts.lock")

    def _save(self) -> None:
        if self.run:
            (self.folder / f"running-{self.run}").touch()
        fields = [self.made, self.run, sorted(self.before), self.aside, self.spared, self.lent]
        write_whole(self.folder / RECORD, json.dumps(fields))
        for mark in self.folder.glob("running-*"):
            if mark.name != f"running-{self.run}":
                mark.unlink()


def running_in(parent: Path) -> Iterator[Path]:
    """Yield each record's folder in which a command has begun and not ended."""
    return (mark.parent for mark in parent.glob("*/running-*"))


def fingerprint(top: str, name: str) -> str:
    digest = hashlib.sha256()
    for path, found in files_under(top, name):
        digest.update(ascii((path, found.st_size, found.st_mtime_ns)).encode())
    return digest.hexdigest()[:32]
