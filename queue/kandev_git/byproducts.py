"""Keeps the record of the files that only a set-up or test command has made. They are nobody's work until changed."""

import hashlib
import json
import os
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from filelock import FileLock

from kandev.core.text import new_id
from kandev_git.safe_paths import files_under, open_file, open_parent, stat_or_none

RECORD = "byproducts.json"
# The record is touched this often while a command runs, so that after a crash its time says when the command ended.
HEARTBEAT_SECONDS = 2
SLACK_SECONDS = 10
# Installed packages, a cache or a build's output are known by such a name in their paths, or by their number.
NO_SOURCES = {"node_modules", "pyvenv.cfg", "CACHEDIR.TAG"}
MOST_SOURCES = 200
MOST_SOURCE_BYTES = 2**20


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
    alive_at: float = 0

    @classmethod
    def load(cls, top: str, folder: Path) -> "Byproducts":
        with suppress(FileNotFoundError), (folder / RECORD).open() as file:
            made, run, before, aside, spared = json.load(file)
            return cls(top, folder, made, run, {*before}, aside, spared, os.fstat(file.fileno()).st_mtime)
        return cls(top, folder)

    def is_new(self, name: str) -> bool:
        """Tell whether the running command has made this file, which git does not hold."""
        found = self.run and name not in self.before and stat_or_none(self.top, name)
        return bool(found and found.st_ctime <= self.alive_at + SLACK_SECONDS)

    def is_known(self, name: str) -> bool:
        """Tell whether an earlier command made it, and nobody has changed it since."""
        return name in self.made and (bool(self.run) or self.made[name] == fingerprint(self.top, name))

    def holds(self, name: str) -> bool:
        return self.is_known(name) or self.is_new(name)

    def is_certain(self, name: str) -> bool:
        """Tell whether it is a byproduct beyond doubt. One that the last test did not make again may be a person's."""
        return self.holds(name) and (bool(self.run) or name not in self.aside)

    def begin(self, before: Iterable[str], aside: list[str]) -> None:
        """Record that a command starts, and take these files out of the folder until `put_back`."""
        with self._lock():
            self.made = {name: known for name, known in self.made.items() if self.is_known(name)}
            self.run, self.before, self.aside = new_id(), {*before}, aside
            self._save()
            for number, name in enumerate(aside):
                with suppress(OSError), open_parent(self.top, name) as (folder, leaf):
                    os.rename(leaf, self._kept(number), src_dir_fd=folder)
        threading.Thread(target=self._beat, args=[self.run], daemon=True).start()

    def put_back(self) -> None:
        """Return the files that were set aside. One that the command has made anew stays as that left it."""
        with self._lock():
            for number, name in enumerate(self.aside if self._is_current(self.run) else []):
                if stat_or_none(self.top, name):
                    self._kept(number).unlink(missing_ok=True)
                elif os.path.lexists(self._kept(number)):
                    with suppress(OSError), open_parent(self.top, name, create=True) as (folder, leaf):
                        os.rename(self._kept(number), leaf, dst_dir_fd=folder)

    def end(self, names: Iterable[str]) -> None:
        """Record which of these files the command has made, unless somebody else has ended its run."""
        with self._lock():
            if self._is_current(self.run):
                made = {name: fingerprint(self.top, name) for name in names if self.holds(name)}
                # The test did not lack those that it made again.
                self.aside = [name for name in self.aside if made.get(name) == self.made.get(name)]
                self.made, self.run, self.before = made, "", set()
                self._save()

    def spare(self, names: Iterable[str]) -> None:
        with self._lock():
            now = self.load(self.top, self.folder)
            now.spared = sorted({*now.spared, *names})
            now._save()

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
        draft = self.folder / f"{RECORD}.new"
        draft.write_text(json.dumps([self.made, self.run, sorted(self.before), self.aside, self.spared]))
        draft.replace(self.folder / RECORD)
        for mark in self.folder.glob("running-*"):
            if mark.name != f"running-{self.run}":
                mark.unlink()


def running_in(parent: Path) -> Iterator[Path]:
    """Yield each record's folder in which a command has begun and not ended."""
    return (mark.parent for mark in parent.glob("*/running-*"))


def sources_in(top: str, name: str, since_ns: int) -> list[str]:
    """List the text files that have come into this ignored path since then. Dot-files are taken for settings."""
    found = dict(islice(files_under(top, name), MOST_SOURCES + 1))
    if len(found) > MOST_SOURCES or any(NO_SOURCES.intersection(path.split("/")) for path in found):
        return []
    small = (path for path, each in found.items() if each.st_size <= MOST_SOURCE_BYTES and each.st_ctime_ns >= since_ns)
    return [path for path in small if "/." not in f"/{path}" and _is_text(top, path)]


def sources_among(top: str, names: list[str]) -> list[str]:
    """Pick those of these files that `sources_in` would list, were each top folder to hold no others."""
    parts = [name.rpartition("/") for name in names]
    marked = tuple(folder + slash for folder, slash, leaf in parts if leaf in NO_SOURCES)
    unmarked = [name for name in names if not (name.startswith(marked) or name.endswith("/"))]
    sizes = Counter(name.partition("/")[0] for name in unmarked)
    return [name for name in unmarked if sizes[name.partition("/")[0]] <= MOST_SOURCES and sources_in(top, name, 0)]


def _is_text(top: str, name: str) -> bool:
    with suppress(OSError), open_file(top, name) as file:
        return b"\0" not in file.read(8000)
    return False


def fingerprint(top: str, name: str) -> str:
    digest = hashlib.sha256()
    for path, found in files_under(top, name):
        digest.update(ascii((path, found.st_size, found.st_mtime_ns)).encode())
    return digest.hexdigest()[:32]
