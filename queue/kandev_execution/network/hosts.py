"""Hosts, the patterns that allow them, and the zones that addresses lie in."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Self
from urllib.parse import urlsplit

from django.conf import settings

from kandev.core.errors import Invalid
from kandev_execution import sentences

MAX_HOSTS = 500
LOCALHOST = "localhost"
WEB_PORTS = {"http": 80, "https": 443}
# A resolver reads a name that ends in a number, such as 0x7f.1, as an address.
NAME = re.compile(r"(?=.{1,253}\Z)([a-z\d_-]{1,63}\.)*(?!(\d+|0x[\da-f]*)\Z)[a-z\d_-]{1,63}")
PATTERN = re.compile(r"(?P<below>\*\.)?(?:\[(?P<address>[\da-fA-F:.]+)\]|(?P<name>[^:]+))(?::(?P<port>[0-9]{1,5}))?")
NAT64 = ip_network("64:ff9b::/96")
# Clouds' metadata services that are not link-local.
METADATA = set(map(ip_address, ("100.100.100.200", "168.63.129.16", "fd00:ec2::254", "fd20:ce::254")))

# The ports that this process serves Kandev on.
own_ports: set[int] = set()


class Zone(Enum):
    PUBLIC = "public"
    PRIVATE = "private"
    LOOPBACK = "loopback"
    LINK_LOCAL = "link-local"


@dataclass(frozen=True)
class Target:
    """Where a program wants to connect."""

    host: str
    port: int

    @classmethod
    def of(cls, host: str, port: int) -> Self | None:
        name = canonical(host)
        return cls(name, port) if name and 0 < port < 2**16 else None

    @classmethod
    def of_url(cls, url: str) -> Self | None:
        with suppress(ValueError):
            parts = urlsplit(url)
            return cls.of(parts.hostname or "", parts.port or WEB_PORTS.get(parts.scheme, 0))
        return None

    @property
    def authority(self) -> str:
        return f"{_bracketed(self.host)}:{self.port}"

    @property
    def pattern(self) -> str:
        """Return the entry of `allowed_hosts` that allows it, which is also how people see it named."""
        return _bracketed(self.host) if self.port in WEB_PORTS.values() else self.authority

    @property
    def address(self) -> IPv4Address | IPv6Address | None:
        with suppress(ValueError):
            return ip_address(self.host)
        return None

    @property
    def is_loopback(self) -> bool:
        return self.host == LOCALHOST or bool(self.address and zone_of(self.address) == Zone.LOOPBACK)

    @property
    def is_kandev(self) -> bool:
        return self == Target.of_url(settings.PUBLIC_URL or "") or (self.is_loopback and self.port in own_ports)


@dataclass(frozen=True)
class Pattern:
    host: str
    # None means the web's two.
    port: int | None = None
    is_wildcard: bool = False

    @classmethod
    def parse(cls, text: str) -> Self | None:
        if not (found := PATTERN.fullmatch(text)):
            return None
        port = int(found["port"]) if found["port"] else None
        target = Target.of(found["address"] or found["name"], 80 if port is None else port)
        if not target or (found["below"] and (target.address or target.is_loopback)):
            return None
        return cls(target.host, port, bool(found["below"]))

    def __str__(self) -> str:
        return "*." * self.is_wildcard + _bracketed(self.host) + (f":{self.port}" if self.port else "")

    @property
    def ports(self) -> list[int]:
        return [self.port] if self.port else list(WEB_PORTS.values())

    def matches(self, target: Target) -> bool:
        is_named = target.host.endswith(f".{self.host}") if self.is_wildcard else target.host == self.host
        return is_named and target.port in self.ports


def patterns(texts: Iterable[str]) -> frozenset[Pattern]:
    return frozenset(filter(None, map(Pattern.parse, texts)))


def canonical(host: str) -> str:
    """Return the one spelling of a name or an address, or "" if it is neither."""
    with suppress(ValueError):
        address = ip_address(host)
        address = getattr(address, "ipv4_mapped", None) or address
        if "%" in host:
            return ""
        return LOCALHOST if address.is_unspecified or str(address) in ("127.0.0.1", "::1") else str(address)
    with suppress(UnicodeError):
        if NAME.fullmatch(name := host.removesuffix(".").encode("idna").decode().lower()):
            return name
    return ""


def zone_of(address: IPv4Address | IPv6Address) -> Zone:
    if isinstance(address, IPv6Address):
        carried = IPv4Address(address.packed[-4:]) if address in NAT64 else address.ipv4_mapped or address.sixtofour
        address = carried or address
    if address.is_loopback or address.is_unspecified:
        return Zone.LOOPBACK
    if address.is_link_local or address in METADATA:
        return Zone.LINK_LOCAL
    is_special = address.is_multicast or address.is_reserved or getattr(address, "is_site_local", False)
    return Zone.PUBLIC if address.is_global and not is_special else Zone.PRIVATE


def clean_hosts(texts: Iterable[str]) -> list[str]:
    """Return a list of allowed hosts as it is stored. A pasted URL counts as its host and port."""
    cleaned: dict[str, None] = {}
    for text in map(str.strip, texts):
        in_url = Target.of_url(text) if "://" in text else None
        pattern = Pattern.parse(in_url.pattern if in_url else text)
        if not pattern:
            raise Invalid(sentences.NOT_A_HOST % text[:300])
        if not pattern.is_wildcard and any(Target(pattern.host, port).is_kandev for port in pattern.ports):
            raise Invalid(sentences.KANDEVS_OWN_PORT % pattern)
        cleaned[str(pattern)] = None
    if len(cleaned) > MAX_HOSTS:
        raise Invalid(sentences.TOO_MANY_HOSTS % MAX_HOSTS)
    return list(cleaned)


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host
