"""Measures one running sandbox from outside, through the /proc that it has mounted, which lists only its own."""

import os
import re
import signal
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from kandev_execution.entry import lower_session
from kandev_execution.limits import Allowance
from kandev_execution.processes import is_alive
from kandev_execution.system_calls import pidfd_send_signal

# Each is a tmpfs. /dev holds /dev/shm.
IN_MEMORY = ("tmp", "var/tmp", "dev")
STATUS = re.compile(rb"^(Threads|RssAnon|RssShmem|VmSwap):\s*(\d+)", re.MULTILINE)
OWN_SHARE = re.compile(rb"^(?:Pss_Anon|SwapPss):\s*(\d+)", re.MULTILINE)
# Shared memory that is in no tmpfs of the sandbox.
NAMELESS_SHARE = re.compile(rb" /(?:dev/zero|memfd:|SYSV).*\n(?:.+\n)*?Pss:\s*(\d+)")
WRITTEN = re.compile(rb"^write_bytes: (\d+)\ncancelled_write_bytes: (\d+)", re.MULTILINE)
GIT_SECONDS, END_SECONDS = 0.05, 2


@dataclass(eq=False)
class RunningSandbox:
    """Its figures are those of the last `measure`."""

    bubblewrap: psutil.Process | None
    # The file in which bubblewrap names the sandbox's first process.
    info: int
    # The same for all sandboxes of a task.
    home: Path
    writable: tuple[Path, ...]
    allowance: Allowance
    first: psutil.Process | None = None
    pids: list[str] = field(default_factory=list)
    processes: int = 0
    # At most this much: a page that several processes share counts for each.
    memory: int = 0
    in_files: int = 0
    # To any disk since it started, by its finished processes too.
    written: int = 0
    # Why it was ended.
    overrun: str = ""

    @property
    def is_running(self) -> bool:
        return not self.overrun and is_alive(self.bubblewrap)

    @property
    def root(self) -> str:
        return f"/proc/{self.first and self.first.pid}/root"

    def measure(self) -> None:
        self.pids = self._list_pids()
        self.in_files = sum(map(self._used_in, IN_MEMORY)) if self.pids else 0
        self.processes, self.memory, written = 0, self.in_files, 0
        for pid in self.pids:
            status = {name: int(value) for name, value in STATUS.findall(self._read(pid, "status"))}
            self.processes += status.pop(b"Threads", 0)
            self.memory += 1024 * sum(status.values())
            written += sum(int(made) - int(undone) for made, undone in WRITTEN.findall(self._read(pid, "io")))
        self.written = written if self.pids else self.written

    def lower_new_sessions(self) -> None:
        """Lower the priority of each session that its programs have started, since one begins at the normal."""
        for pid in self.pids:
            if pid != "1" and self._read(pid, "autogroup").endswith(b" nice 0\n"):
                lower_session(f"{self.root}/proc/{pid}")

    def measure_memory_exactly(self) -> None:
        """Count each shared page once. The kernel walks every page for this, so it is not done routinely."""
        self.memory = self.in_files
        for pid in self.pids:
            totals = self._read(pid, "smaps_rollup")
            if not (sizes := OWN_SHARE.findall(totals)):
                sizes = [size for name, size in STATUS.findall(self._read(pid, "status")) if name != b"Threads"]
            elif not re.search(rb"Pss_Shmem:\s*0 ", totals):
                sizes += NAMELESS_SHARE.findall(self._read(pid, "smaps"))
            self.memory += 1024 * sum(map(int, sizes))

    def end(self, why: str) -> None:
        """Kill all inside, and wait until they are gone. It starts no thread or process, as none may be left."""
        self.overrun = why
        # Killed, git would leave its locks behind.
        if gits := [pid for pid in self.pids if self._read(pid, "comm") == b"git\n"]:
            for pid in gits:
                self._terminate(pid)
            time.sleep(GIT_SECONDS)
        if doomed := self.first or self.bubblewrap:
            with suppress(psutil.Error):
                doomed.kill()
        deadline = time.monotonic() + END_SECONDS
        while is_alive(doomed) and time.monotonic() < deadline:
            time.sleep(0.005)

    def _list_pids(self) -> list[str]:
        with suppress(OSError, psutil.Error):
            if not self.first and (named := re.search(rb'"child-pid": (\d+)\D', os.pread(self.info, 200, 0))):
                self.first = psutil.Process(int(named[1]))
            # Until bubblewrap has made its mounts, the root is still the server's.
            if is_alive(self.first) and Path(self.root, "proc").stat().st_dev != Path("/proc").stat().st_dev:
                return [name for name in os.listdir(f"{self.root}/proc") if name.isdigit()]  # noqa: PTH208
        return []

    def _used_in(self, folder: str) -> int:
        with suppress(OSError):
            space = os.statvfs(f"{self.root}/{folder}")
            return (space.f_blocks - space.f_bfree) * space.f_frsize
        return 0

    def _read(self, pid: str, name: str) -> bytes:
        """Return nothing for a process that has just ended."""
        with suppress(OSError), open(f"{self.root}/proc/{pid}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
            return file.readall()
        return b""

    def _terminate(self, pid: str) -> None:
        with suppress(OSError):
            handle = os.open(f"{self.root}/proc/{pid}", os.O_RDONLY)
            try:
                pidfd_send_signal(handle, signal.SIGTERM)
            finally:
                os.close(handle)
