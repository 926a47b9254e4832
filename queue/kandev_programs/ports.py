"""The ports that apps listen on."""

import contextlib
import errno
import socket
import zlib
from collections.abc import Callable, Collection, Iterable
from ipaddress import ip_address

import psutil
from django.utils.translation import gettext as _

from kandev.core.errors import Conflict
from kandev_execution.network.listeners import listening_at

# Below the ports that the kernel gives to outgoing connections, so none of those takes one before its app does.
PORTS = range(20000, 27000)
LOOPBACK = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}


def free_port(task_id: str, taken: Collection[int]) -> int:
    """Pick a free port: the same for a task whenever possible, so that bookmarks and tunnels keep working."""
    first = zlib.crc32(task_id.encode())
    for step in range(200):
        port = PORTS[(first + step) % len(PORTS)]
        if port not in taken and _is_free(port):
            return port
    raise Conflict(_("The server has no free port for the app."))


def _is_free(port: int) -> bool:
    for family in LOOPBACK:
        try:
            with socket.socket(family) as trial:
                trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                trial.bind(("", port))
        except OSError as error:
            # Any other error is a machine without IPv6.
            if error.errno == errno.EADDRINUSE:
                return False
    return True


def listening_address(port: int, open_socket: Callable[[int], socket.socket] = socket.socket) -> str:
    """Return the loopback address that accepts a connection, or "". With Docker, no child of the app listens."""
    for family, address in LOOPBACK.items():
        with contextlib.suppress(OSError), open_socket(family) as probe:
            probe.settimeout(0.5)
            probe.connect((address, port))
            return address
    return ""


def listened_on(family: Iterable[psutil.Process]) -> dict[int, bool]:
    """Map each port that the processes listen on to whether other machines can reach it."""
    found: dict[int, bool] = {}
    for process in family:
        for address, port in listening_at(process):
            # Java listens on ::ffff:127.0.0.1.
            is_open = not ip_address(address.removeprefix("::ffff:")).is_loopback
            found[port] = found.get(port, False) or is_open
    return found
