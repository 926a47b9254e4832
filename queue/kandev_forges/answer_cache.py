"""What forges answered lately. It only saves calls, so each process has its own, and the oldest is dropped for room."""

import threading
import time
import zlib
from collections import OrderedDict

MAX_BYTES = 16 * 2**20
# For the key and its entry.
OVERHEAD = 300

_kept: OrderedDict[str, tuple[float, bytes]] = OrderedDict()
_guard = threading.Lock()
_size = 0


def keep(key: str, value: bytes) -> None:
    global _size
    packed = zlib.compress(value, 1)
    with _guard:
        if before := _kept.pop(key, None):
            _size -= len(before[1]) + OVERHEAD
        _kept[key] = time.monotonic(), packed
        _size += len(packed) + OVERHEAD
        while _size > MAX_BYTES:
            _size -= len(_kept.popitem(last=False)[1][1]) + OVERHEAD


def kept(key: str, seconds: float) -> bytes | None:
    """Return what was kept under this key within so many seconds."""
    with _guard:
        if (found := _kept.get(key)) is None or time.monotonic() - found[0] >= seconds:
            return None
        _kept.move_to_end(key)
    return zlib.decompress(found[1])
