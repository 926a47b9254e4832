"""Finds the ports that a process listens on, in whichever network it is."""

import socket
import sys
from contextlib import suppress
from pathlib import Path

import psutil

LISTENING = "0A"


def listening_at(process: psutil.Process) -> list[tuple[str, int]]:
    """List each address and port. On Linux, psutil would look in the server's network alone."""
    with suppress(psutil.Error, OSError):
        if sys.platform == "linux":
            return _read_tables(Path(f"/proc/{process.pid}"))
        found = process.net_connections("tcp")  # type: ignore[unreachable, unused-ignore]
        return [(each.laddr.ip, each.laddr.port) for each in found if each.status == psutil.CONN_LISTEN and each.laddr]
    return []


def _read_tables(process: Path) -> list[tuple[str, int]]:
    own, found = set(), []
    for descriptor in (process / "fd").iterdir():
        with suppress(OSError):
            own.add(str(descriptor.readlink()))
    for family, table in {socket.AF_INET: process / "net/tcp", socket.AF_INET6: process / "net/tcp6"}.items():
        for row in map(str.split, table.read_text().splitlines()[1:] if table.exists() else []):
            if row[3] == LISTENING and f"socket:[{row[9]}]" in own:
                address, port = row[1].split(":")
                # Each four bytes are printed as one of the machine's own numbers.
                words = (int(address[at : at + 8], 16).to_bytes(4, sys.byteorder) for at in range(0, len(address), 8))
                found.append((socket.inet_ntop(family, b"".join(words)), int(port, 16)))
    return found
