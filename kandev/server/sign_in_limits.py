"""Throttles failed sign-ins by name and address, for django-axes."""

import contextlib
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address
from typing import Any

from axes.models import AccessAttempt
from django.conf import settings
from django.db.models import Sum
from django.http import HttpRequest
from django.utils import timezone

FAILURES_PER_NAME = 10
FAILURES_PER_ADDRESS = 100


def client_address(request: HttpRequest) -> str:
    """Return the nearest address that is not a trusted proxy's. Earlier ones in the header could be forged."""
    address = _parse(request.META.get("REMOTE_ADDR", "0.0.0.0"))
    hops = request.headers.get("X-Forwarded-For", "").split(",")
    with contextlib.suppress(ValueError):
        while hops and any(address in network for network in settings.TRUSTED_PROXIES):
            address = _parse(hops.pop())
    # One IPv6 subscriber has a whole /64 to choose from.
    return str(IPv6Network((int(address), 64), strict=False)[0] if address.version == 6 else address)


def failure_limit(request: HttpRequest, credentials: Any) -> int:
    """Return the failures allowed for one name from one address: none if that address has tried many names."""
    # Behind a proxy that is not named as one, everybody shares its address.
    if settings.HTTPS and not settings.TRUSTED_PROXIES:
        return FAILURES_PER_NAME
    recent = AccessAttempt.objects.filter(
        ip_address=client_address(request), attempt_time__gt=timezone.now() - settings.AXES_COOLOFF_TIME
    )
    failures = recent.aggregate(total=Sum("failures_since_start", default=0))["total"]
    return FAILURES_PER_NAME if failures < FAILURES_PER_ADDRESS else 0


def _parse(text: str) -> IPv4Address | IPv6Address:
    address = ip_address(text.strip())
    return getattr(address, "ipv4_mapped", None) or address
