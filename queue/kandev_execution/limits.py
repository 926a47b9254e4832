"""How much a sandboxed task may use, given what the machine and the service have."""

import os
import re
import resource
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from kandev.core.errors import Conflict

MIB = 2**20
DEFAULT_PROCESSES = 2000
CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# Before it, RLIMIT_NPROC counts all of the user's processes, and not those of one user namespace.
COUNTS_BY_NAMESPACE = (5, 14)


class OverLimit(Conflict):
    code = "over_limit"


@dataclass(frozen=True)
class Limits:
    """For all of a task's sandboxes together. Threads count as processes, as they do for the kernel."""

    memory_mb: int | None = None
    processes: int = DEFAULT_PROCESSES


@dataclass(frozen=True)
class Allowance:
    """A task's limits on this machine, at the start of one of its sandboxes."""

    memory: int
    processes: int
    # For all tasks together, if the service has a cap. The rest of that is the server's.
    shared_processes: int | None

    @classmethod
    def of(cls, limits: Limits) -> "Allowance":
        memory = limits.memory_mb * MIB if limits.memory_mb else _machine_memory() // 2
        cap = _service_cap()
        return cls(memory, limits.processes, cap and cap * 2 // 3)

    @property
    def fork_limit(self) -> int:
        """Return where the kernel refuses a sandbox's forks, or 0. It is past the limit, so that the watch sees why."""
        version = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
        most = min(self.processes, self.shared_processes or self.processes)
        return most + max(10, most // 10) if version >= COUNTS_BY_NAMESPACE else 0


def _machine_memory() -> int:
    caps = [*_cgroup_caps("", "memory.max"), *_cgroup_caps("memory", "memory.limit_in_bytes")]
    return min([int(psutil.virtual_memory().total), *caps])


def _service_cap() -> int | None:
    """Return the lowest cap on this process and its children, such as systemd's TasksMax or `ulimit -u`."""
    caps = [*_cgroup_caps("", "pids.max"), *_cgroup_caps("pids", "pids.max")]
    own = resource.getrlimit(resource.RLIMIT_NPROC)[0]
    return min(caps if own == resource.RLIM_INFINITY else [*caps, own], default=None)


def _cgroup_caps(controller: str, name: str) -> Iterator[int]:
    """Yield the number in this file of the process's cgroup, and of each above it. Version 2 has no controller."""
    with suppress(OSError):
        for line in OWN_CGROUPS.read_text().splitlines():
            _number, controllers, path = line.split(":", 2)
            if controllers == controller:
                own = Path(path.lstrip("/"))
                for group in (own, *own.parents):
                    # It says "max" if there is no cap.
                    with suppress(OSError, ValueError):
                        yield int((CGROUPS / controller / group / name).read_text())
