import re
from pathlib import Path

from tests.support.machine import missing

MIB = 2**20


class Growth:
    """How far a process's memory has risen at its highest, in MiB, since this was made. Linux keeps the mark."""

    def __init__(self, process):
        self.folder = Path(f"/proc/{process.pid}")
        if not (self.folder / "clear_refs").exists():
            missing("Linux, which reports a process's peak memory")
        self.before = self.read("VmRSS")
        (self.folder / "clear_refs").write_text("5")

    def read(self, field):
        return int(re.search(rf"{field}:\s+(\d+)", (self.folder / "status").read_text())[1]) / 1024

    @property
    def peak(self):
        return self.read("VmHWM") - self.before
