"""Connects to a host for a sandbox: resolves its name, judges each address, and connects to one that has passed."""

import asyncio
import base64
import re
import socket
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from typing import Any, Self
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import psutil

from kandev_execution.network import hosts
from kandev_execution.network.hosts import LOCALHOST, Target, Zone, zone_of

CONNECT_SECONDS = 30


class Forbidden(Exception):
    """No address of the host may be reached."""

    def __init__(self, *, can_be_allowed: bool) -> None:
        self.can_be_allowed = can_be_allowed


@dataclass(frozen=True)
class Upstream:
    """The proxies that a program would use if it had no sandbox."""

    http: str = ""
    https: str = ""
    no: str = ""

    @classmethod
    def of(cls, *environments: Mapping[str, str]) -> Self:
        """Read the variables. A later environment outranks an earlier one, and lower case outranks upper."""
        found = {
            kind: env[name]
            for env in environments
            for kind in ("http", "https", "all", "no")
            for name in (f"{kind.upper()}_PROXY", f"{kind}_proxy")
            if name in env
        }
        http, https = (found.get(kind) or found.get("all", "") for kind in ("http", "https"))
        return cls(http, https, found.get("no", ""))

    def proxy_for(self, target: Target, *, is_tunnel: bool) -> SplitResult | None:
        # Node.js tunnels plain HTTP too.
        proxy = self.https if is_tunnel and target.port != 80 else self.http
        if not proxy or target.is_loopback or proxy_bypass_environment(target.authority, {"no": self.no}):
            return None
        for entry in self.no.split(","):
            with suppress(ValueError):
                if target.address and target.address in ip_network(entry.strip(), strict=False):
                    return None
        return urlsplit(proxy if "://" in proxy else f"http://{proxy}")


async def dial(
    target: Target, zones: set[Zone], upstream: Upstream, *, is_tunnel: bool
) -> tuple[socket.socket, str | None]:
    """Return a connection to the target, and None. For plain HTTP it may lead to a proxy, whose headers come too."""
    if not zones:
        raise Forbidden(can_be_allowed=not target.is_kandev and not _is_link_local(target.host))
    async with asyncio.timeout(CONNECT_SECONDS):
        if not (proxy := upstream.proxy_for(target, is_tunnel=is_tunnel)):
            return await _connect(_judged(await _resolve(target), zones, target)), None
        # Proxies filter by name, so that is what one gets. Behind one, the server may be unable to resolve any.
        if target.address or Zone.LOOPBACK not in zones:
            with suppress(socket.gaierror):
                _judged(await _resolve(target), zones, target, every=True)
        return await _through(proxy, target, is_tunnel=is_tunnel)


async def _resolve(target: Target) -> list[Any]:
    names = ["127.0.0.1", "::1"] if target.host == LOCALHOST else [target.host] * bool(target.address)
    if names:
        numeric = socket.AI_NUMERICHOST
        return [
            each for name in names for each in socket.getaddrinfo(name, target.port, 0, socket.SOCK_STREAM, 0, numeric)
        ]
    return list(await asyncio.get_running_loop().getaddrinfo(target.host, target.port, type=socket.SOCK_STREAM))


def _judged(found: list[Any], zones: set[Zone], target: Target, *, every: bool = False) -> list[Any]:
    addresses = [each[4][0].partition("%")[0] for each in found]
    if target.port in hosts.own_ports and any(map(_is_this_machine, addresses)):
        raise Forbidden(can_be_allowed=False)
    passed = [each for each, address in zip(found, addresses, strict=True) if zone_of(ip_address(address)) in zones]
    if not passed or (every and passed != found):
        raise Forbidden(can_be_allowed=not any(map(_is_link_local, addresses)))
    return passed


def _is_link_local(host: str) -> bool:
    address = Target(host, 0).address
    return bool(address and zone_of(address) == Zone.LINK_LOCAL)


def _is_this_machine(address: str) -> bool:
    own = {each.address.partition("%")[0] for card in psutil.net_if_addrs().values() for each in card}
    return zone_of(ip_address(address)) == Zone.LOOPBACK or hosts.canonical(address) in own


async def _connect(found: list[Any]) -> socket.socket:
    from aiohappyeyeballs import start_connection

    return await start_connection(found, happy_eyeballs_delay=0.25)


async def _through(proxy: SplitResult, target: Target, *, is_tunnel: bool) -> tuple[socket.socket, str | None]:
    if proxy.scheme != "http" or not (place := Target.of_url(proxy.geturl())):
        raise OSError("the server's own proxy must be an http:// address")
    login = base64.b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode()).decode()
    headers = f"Proxy-Authorization: Basic {login}\r\n" if proxy.username else ""
    remote, loop = await _connect(await _resolve(place)), asyncio.get_running_loop()
    if not is_tunnel:
        return remote, headers
    try:
        head, request = b"", f"CONNECT {target.authority} HTTP/1.1\r\nHost: {target.authority}\r\n{headers}\r\n"
        await loop.sock_sendall(remote, request.encode())
        # Byte by byte, since the host may speak first.
        while not head.endswith(b"\r\n\r\n") and len(head) < 8192 and (byte := await loop.sock_recv(remote, 1)):
            head += byte
        status = re.match(rb"HTTP/1\.\d (\d{3})", head)
        if not status or not status[1].startswith(b"2"):
            raise OSError(f"the server's own proxy answered {status[1].decode() if status else 'nothing'}")
    except BaseException:
        remote.close()
        raise
    return remote, None
