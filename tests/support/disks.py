"""A small file system that a test may fill."""

import contextlib
import shutil
import subprocess

from tests.support.machine import missing


class Disk:
    def __init__(self, folder):
        self.folder = folder

    @property
    def free(self):
        return shutil.disk_usage(self.folder).free

    @contextlib.contextmanager
    def full(self):
        filler = self.folder / "filler"
        with contextlib.suppress(OSError), filler.open("wb", buffering=0) as file:
            while file.write(bytes(2**20)):
                pass
        assert self.free == 0
        try:
            yield
        finally:
            filler.unlink()


@contextlib.contextmanager
def small_disk(folder, mebibytes):
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={mebibytes}m", "tmpfs", folder]).returncode:
        missing("Linux, and run as root, to mount a small file system")
    try:
        yield Disk(folder)
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
