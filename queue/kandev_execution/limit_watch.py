"""Ends the sandbox that takes its task past a limit. An ordinary user has no cgroup for that, so a thread polls.

The thread runs only while a sandbox does, and looks more often as a limit comes closer.
"""

import asyncio
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from weakref import WeakKeyDictionary

import psutil

from kandev.core.spare_space import data_disks, give_up_spare_space
from kandev_execution import sentences
from kandev_execution.disk_floor import DiskFloor
from kandev_execution.limits import MIB, Allowance
from kandev_execution.sandbox_usage import RunningSandbox

logger = logging.getLogger(__name__)

# About the most that a task can take in a second.
MEMORY_RATE, DISK_RATE, PROCESS_RATE = 4 * 2**30, 2 * 2**30, 1000
SHORTEST_REST, LONGEST_REST = 0.05, 2.0
# It rests at least this many times as long as it worked.
REST_PER_WORK = 20


class LimitWatch:
    def __init__(self) -> None:
        # `listing` guards the list and the thread, and is never held for long. `looking` is held for a whole look.
        self.listing, self.looking, self.added = threading.Lock(), threading.Lock(), threading.Event()
        self.sandboxes: list[RunningSandbox] = []
        self.disks: dict[Path, DiskFloor] = {}
        self.is_awake = False

    def add(self, sandbox: RunningSandbox) -> None:
        with self.listing:
            if not self.is_awake:
                self.disks = {folder: self.disks.get(folder) or DiskFloor(folder) for folder in data_disks()}
                for disk in self.disks.values():
                    disk.start_afresh([])
                threading.Thread(target=self._run, name="limits", daemon=True).start()
                self.is_awake = True
            self.sandboxes.append(sandbox)
        self.added.set()

    def look(self) -> float:
        """Measure each sandbox and end what is past a limit. Return how soon another could be."""
        with self.looking:
            with self.listing:
                sandboxes, disks = list(self.sandboxes), list(self.disks.values())
            # One that has ended is looked at once more, for what it left on the disk.
            ended = [sandbox for sandbox in sandboxes if not sandbox.is_running]
            try:
                for sandbox in sandboxes:
                    sandbox.measure()
                    sandbox.lower_new_sessions()
                margins = [_enforce_floor(disk, _unharmed(sandboxes)) for disk in disks]
                return min([*margins, *_enforce_limits(sandboxes)], default=LONGEST_REST)
            finally:
                with self.listing:
                    self.sandboxes = [sandbox for sandbox in self.sandboxes if sandbox not in ended]
                for sandbox in ended:
                    os.close(sandbox.info)

    def _run(self) -> None:
        while True:
            self.added.clear()
            began, margin = time.thread_time(), LONGEST_REST
            try:
                margin = self.look()
            except Exception:
                logger.exception("Cannot measure the sandboxes", extra={"operation": "limits"})
            with self.listing:
                if not self.sandboxes:
                    self.is_awake = False
                    return
            least = min(max(SHORTEST_REST, REST_PER_WORK * (time.thread_time() - began)), LONGEST_REST)
            time.sleep(least)
            self.added.wait(min(margin, LONGEST_REST) - least)


def _unharmed(sandboxes: Sequence[RunningSandbox]) -> list[RunningSandbox]:
    return [sandbox for sandbox in sandboxes if not sandbox.overrun]


def _enforce_floor(disk: DiskFloor, sandboxes: Sequence[RunningSandbox]) -> float:
    if disk.has_sunk(sandboxes):
        if fillers := disk.find_fillers(sandboxes):
            for sandbox in fillers:
                sandbox.end(sentences.FILLED_DISK % {"size": max(1, round(disk.floor / MIB))})
            give_up_spare_space()
        disk.start_afresh(sandboxes)
    return disk.headroom / DISK_RATE


def _enforce_limits(sandboxes: Sequence[RunningSandbox]) -> Iterator[float]:
    """Yield, for each limit, the seconds in which it could be reached."""
    by_home = groupby(sorted(_unharmed(sandboxes), key=attrgetter("home")), attrgetter("home"))
    tasks = [list(own) for _home, own in by_home]
    memory, processes = attrgetter("memory"), attrgetter("processes")
    for own in tasks:
        # The newest has the workspace's present settings.
        allowed = own[-1].allowance
        if _total(own, memory) > allowed.memory:
            for sandbox in own:
                sandbox.measure_memory_exactly()
        while _total(own, memory) > allowed.memory:
            max(_unharmed(own), key=memory).end(sentences.OVER_MEMORY % {"size": allowed.memory // MIB})
        while _total(own, processes) > allowed.processes:
            max(_unharmed(own), key=processes).end(sentences.OVER_PROCESSES % {"count": allowed.processes})
        yield (allowed.memory - _total(own, memory)) / MEMORY_RATE
        yield (allowed.processes - _total(own, processes)) / PROCESS_RATE
    if shared := sandboxes and sandboxes[-1].allowance.shared_processes:
        while _total(sandboxes, processes) > shared:
            largest = max(tasks, key=lambda own: _total(own, processes))
            max(_unharmed(largest), key=processes).end(sentences.OVER_SERVICE_CAP % {"count": shared})
        yield (shared - _total(sandboxes, processes)) / PROCESS_RATE


def _total(sandboxes: Sequence[RunningSandbox], amount: Callable[[RunningSandbox], int]) -> int:
    return sum(map(amount, _unharmed(sandboxes)))


_watch = LimitWatch()
_started: WeakKeyDictionary[asyncio.subprocess.Process, RunningSandbox] = WeakKeyDictionary()


def watch(
    process: asyncio.subprocess.Process, info: int, home: Path, writable: Sequence[Path], allowance: Allowance
) -> None:
    """Enforce the task's limits on this bubblewrap until it ends. `info` is its `--info-fd`."""
    bubblewrap = None
    with suppress(psutil.Error):
        bubblewrap = psutil.Process(process.pid)
    _started[process] = RunningSandbox(bubblewrap, os.dup(info), home, tuple(writable), allowance)
    _watch.add(_started[process])


async def take_overrun(process: asyncio.subprocess.Process) -> str:
    """Check the limits now. Return why the program was ended if it passed one, to the first caller only."""
    if (sandbox := _started.get(process)) is None:
        return ""
    await asyncio.to_thread(_watch.look)
    return _started.pop(process).overrun if sandbox.overrun and process in _started else ""


def is_in_use(home: Path) -> bool:
    """Say whether a sandbox that this process started runs with this home."""
    return any(sandbox.home == home and sandbox.is_running for sandbox in list(_watch.sandboxes))
