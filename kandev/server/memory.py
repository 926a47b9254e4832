"""Frees the memory that large responses leave behind. tests/benchmarks/long_answers.py shows the need."""

import ctypes
import gc

import psutil

MIB = 2**20
GROWTH_BYTES = 16 * MIB
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def tune_allocator() -> None:
    """Make glibc return large freed blocks to the system. It would keep those up to 32 MiB, in each thread's heap."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_MMAP_THRESHOLD, MIB)
        mallopt(M_TRIM_THRESHOLD, 2 * MIB)


class Collector:
    """Collects garbage when memory has grown.

    A finished request is a reference cycle that holds all it has read, and Python collects by the count of objects, not
    their size.
    """

    def __init__(self) -> None:
        self.process = psutil.Process()
        self.settled = self.process.memory_info().rss

    def collect_if_grown(self) -> None:
        size = self.process.memory_info().rss
        if size > self.settled + GROWTH_BYTES:
            gc.collect()
            self.settled = self.process.memory_info().rss
        self.settled = min(self.settled, size)
