"""Finds the task that takes a disk's last free space."""

import os
import shutil
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from kandev_execution.sandbox_usage import RunningSandbox

HIGHEST_FLOOR, FLOOR_SHARE = 2**30, 0.02
# A file's times come from a clock that lags by a tick.
TICK_SECONDS = 0.02


class DiskFloor:
    """Tracks the `level` of free space at which a task is ended.

    Below the floor that is half of what is left, so that a task can still delete files.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.device = folder, folder.stat().st_dev
        space = shutil.disk_usage(folder)
        self.floor = self.level = min(HIGHEST_FLOOR, int(space.total * FLOOR_SHARE))
        self.free = space.free
        self.start_afresh([])

    @property
    def headroom(self) -> int:
        return self.free - self.level

    def start_afresh(self, sandboxes: Iterable[RunningSandbox]) -> None:
        """Blame nobody for what is on the disk now."""
        self._measure()
        if self.free < self.level:
            self.level = self.free // 2
        self._remember(sandboxes)

    def has_sunk(self, sandboxes: Iterable[RunningSandbox]) -> bool:
        """Measure the free space, and say whether it has fallen below the level."""
        self._measure()
        self.level = max(self.level, min(self.floor, self.free // 2))
        if self.free >= min(2 * self.level, self.free_before):
            self._remember(sandboxes)
        return self.free < self.level

    def find_fillers(self, sandboxes: Sequence[RunningSandbox]) -> list[RunningSandbox]:
        """Return those of the task that has written most, unless most of the space went to something else."""
        # The kernel's count is quick to read, but misses fallocate, a tmpfs, and a sandbox that has ended.
        for count in (self._count_writes, self._count_new_files):
            amounts = count(sandboxes)
            if amounts and 2 * amounts.total() >= self.free_before - self.free:
                [(home, _amount)] = amounts.most_common(1)
                return [sandbox for sandbox in sandboxes if sandbox.home == home]
        return []

    def _measure(self) -> None:
        # A folder that has gone must not stop the watch on memory.
        with suppress(OSError):
            self.free = shutil.disk_usage(self.folder).free

    def _remember(self, sandboxes: Iterable[RunningSandbox]) -> None:
        self.free_before, self.since = self.free, time.time() - TICK_SECONDS
        self.written_before = {sandbox: sandbox.written for sandbox in sandboxes}

    def _count_writes(self, sandboxes: Iterable[RunningSandbox]) -> Counter[Path]:
        sizes: Counter[Path] = Counter()
        for sandbox in sandboxes:
            sizes[sandbox.home] += max(0, sandbox.written - self.written_before.get(sandbox, 0))
        return sizes

    def _count_new_files(self, sandboxes: Iterable[RunningSandbox]) -> Counter[Path]:
        sizes: Counter[Path] = Counter()
        for home, folder in {(sandbox.home, folder) for sandbox in sandboxes for folder in sandbox.writable}:
            found = (file for file in _files_in(folder) if file.st_dev == self.device and file.st_ctime >= self.since)
            sizes[home] += sum(512 * file.st_blocks for file in found)
        return sizes


def _files_in(top: Path) -> Iterator[os.stat_result]:
    left = [str(top)]
    while left:
        with suppress(OSError), os.scandir(left.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    left.append(entry.path)
                with suppress(OSError):
                    yield entry.stat(follow_symlinks=False)
