"""Sending by Web Push. Any account may name an endpoint, so only HTTPS on public addresses is ever called."""

import ipaddress
import json
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from dataclasses import asdict
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from django.core.validators import URLValidator
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _

from kandev.core import http
from kandev.core.errors import Invalid
from kandev_execution.network.hosts import Zone, zone_of
from kandev_notifications.failures import DEADLINE_SECONDS, Undelivered
from kandev_notifications.message_text import Message
from kandev_notifications.models import Problem

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey

# How long the push service keeps a message for a phone that is off.
KEPT_SECONDS = 24 * 3600
# Half of what services allow, in case this clock is fast.
SIGNED_SECONDS = 12 * 3600
MAX_ANSWER_BYTES = 2**20


def is_public(text: str) -> bool:
    return zone_of(ipaddress.ip_address(text)) == Zone.PUBLIC


def check_endpoint(endpoint: str) -> None:
    """Validate a push endpoint's URL. The addresses that its name resolves to are checked at each send."""
    try:
        URLValidator(["https"])(endpoint)
    except ValidationError:
        raise Invalid(_("A push endpoint must be an HTTPS URL.")) from None
    parts = urlsplit(endpoint)
    host = (parts.hostname or "").rstrip(".")
    try:
        public = is_public(host)
    except ValueError:
        public = host.rpartition(".")[2] != "localhost"
    if not public or "@" in parts.netloc:
        raise Invalid(_("A push endpoint must be on a public address."))


def check_keys(p256dh: str, auth: str) -> None:
    from cryptography.hazmat.primitives.asymmetric import ec

    try:
        ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), point := urlsafe_b64decode(f"{p256dh}=="))
        whole = (len(point), len(urlsafe_b64decode(f"{auth}=="))) == (65, 16)
    except ValueError:
        whole = False
    if not whole:
        raise Invalid(_("These are not the keys of a push subscription."))


def public_key() -> str:
    """Return the VAPID public key that browsers subscribe with."""
    from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

    point = _private_key().public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
    return urlsafe_b64encode(point).decode().rstrip("=")


def _private_key() -> "EllipticCurvePrivateKey":
    """Derive the VAPID key from the secret key, so that every machine has it and it needs no backup."""
    from cryptography.hazmat.primitives.asymmetric import ec

    # A number of 255 bits is below the curve's order.
    number = int.from_bytes(salted_hmac("kandev.web-push", "", algorithm="sha256").digest()) >> 1
    return ec.derive_private_key(number, ec.SECP256R1())


def send(endpoint: str, keys: dict[str, str], message: Message, contact: str) -> None:
    from py_vapid import Vapid
    from pywebpush import WebPusher

    payload = json.dumps(asdict(message), ensure_ascii=False).encode()
    body = WebPusher({"endpoint": endpoint, "keys": dict(keys)}).encode(payload)["body"]
    claims = {"aud": f"https://{urlsplit(endpoint).netloc}", "sub": contact, "exp": int(time.time()) + SIGNED_SECONDS}
    # The strict check refuses a URL with a port, which the standard allows.
    headers = Vapid(_private_key(), conf={"no-strict": True}).sign(claims)
    headers |= {"Content-Encoding": "aes128gcm", "TTL": str(KEPT_SECONDS), "Urgency": "high"}
    # Not pywebpush's own call, which follows redirects and reads an answer of any length.
    request = http.Request("POST", endpoint, headers, data=body, use_proxy=False, check_address=_require_public)
    try:
        status = http.call(request, seconds=DEADLINE_SECONDS, max_bytes=MAX_ANSWER_BYTES).status
    except http.NoAnswer:
        raise Undelivered(Problem.UNREACHABLE) from None
    if status in (404, 410):
        raise Undelivered(Problem.GONE)
    if status >= 300:
        raise Undelivered(Problem.REFUSED, status)


def _require_public(address: str) -> None:
    """Refuse a private address just before connecting, since a name may resolve differently each time."""
    if not is_public(address):
        raise Undelivered(Problem.NOT_PUBLIC)
