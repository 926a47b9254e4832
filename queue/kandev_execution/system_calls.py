"""Linux calls that portable builds of Python, such as conda's, leave out of `os` and `signal`."""

import ctypes
import os
from typing import IO

MFD_CLOEXEC = 1
# By its number, which every architecture shares, since only recent C libraries name it.
PIDFD_SEND_SIGNAL = 424

_libc = ctypes.CDLL(None, use_errno=True)


def open_memory_file(name: str) -> IO[bytes]:
    """Open a nameless file that touches no disk."""
    return os.fdopen(_checked(_libc.memfd_create(name.encode(), MFD_CLOEXEC)), "w+b")


def pidfd_send_signal(handle: int, number: int) -> None:
    _checked(_libc.syscall(PIDFD_SEND_SIGNAL, handle, number, None, 0))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
