"""Only this test's own server, on loopback, is ever dialled. Other addresses go through the pure rules alone."""

import hmac
import json
import time
from base64 import urlsafe_b64decode

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256

from kandev.core.errors import Invalid
from kandev.core.events import Event, emit
from kandev_notifications import push, targets
from kandev_notifications.contact import PLACEHOLDER, contact_for
from kandev_notifications.models import Notice, Problem, Target
from kandev_notifications.sender import send_test
from tests.support.forms import browser_of


def point(data):
    return ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), data)


def decoded(text):
    return urlsafe_b64decode(f"{text}==")


def decrypt(body, phone):
    """By RFC 8291, with none of the code that encrypted it."""

    def hkdf(salt, secret, info, length):
        return hmac.digest(hmac.digest(salt, secret, "sha256"), info + b"\0\1", "sha256")[:length]

    salt, sender, sealed = body[:16], body[21:86], body[86:]
    shared = phone.private.exchange(ec.ECDH(), point(sender))
    info = b"WebPush: info\0" + phone.public + sender + b"\1"
    secret = hmac.digest(hmac.digest(phone.secret, shared, "sha256"), info, "sha256")
    key, nonce = (
        hkdf(salt, secret, b"Content-Encoding: aes128gcm", 16),
        hkdf(salt, secret, b"Content-Encoding: nonce", 12),
    )
    return json.loads(AESGCM(key).decrypt(nonce, sealed, None).rstrip(b"\0").removesuffix(b"\2"))


@pytest.fixture
def subscribed(member, push_service, phone_keys, monkeypatch):
    monkeypatch.setattr(push, "is_public", lambda address: address == "127.0.0.1")
    endpoint = f"https://127.0.0.1:{push_service.server_port}/send/1"
    return targets.add_browser(member, endpoint, name="Phone", **phone_keys.keys)


def test_phone_decrypts_a_message_that_this_install_signed(local, subscribed, push_service, phone_keys, after):
    task = local.task("修正 login")
    emit(Event.REVIEW, task)
    after()
    [(headers, body)] = push_service.calls
    assert decrypt(body, phone_keys) == {"title": "修正 login", "body": "Ready for review", "path": f"/tasks/{task.pk}"}
    assert (headers["Content-Encoding"], headers["TTL"]) == ("aes128gcm", "86400")

    token, key = (part.strip()[2:] for part in headers["Authorization"].removeprefix("vapid ").split(","))
    signed, _, signature = token.rpartition(".")
    numbers = int.from_bytes(decoded(signature)[:32]), int.from_bytes(decoded(signature)[32:])
    assert key == push.public_key()
    point(decoded(key)).verify(encode_dss_signature(*numbers), signed.encode(), ec.ECDSA(SHA256()))
    claims = json.loads(decoded(signed.split(".")[1]))
    assert claims["aud"] == f"https://127.0.0.1:{push_service.server_port}"
    assert 0 < claims["exp"] - time.time() < 86400
    assert claims["sub"] == PLACEHOLDER


@pytest.mark.parametrize(
    ("address", "public_url", "origin", "contact"),
    [
        ("ops@example.org", "https://kandev.example.org", "", "mailto:ops@example.org"),
        (None, "https://kandev.example.org:8443", "http://localhost:8000", "https://kandev.example.org"),
        (None, None, "https://box.example.net", "https://box.example.net"),
        *[
            (None, f"https://{host}", "", PLACEHOLDER)
            for host in ("localhost", "box", "box.local", "10.0.0.1", "[::1]")
        ],
    ],
)
def test_contact_is_never_on_a_local_name(settings, address, public_url, origin, contact):
    settings.PUSH_CONTACT, settings.PUBLIC_URL = address, public_url
    assert contact_for(origin) == contact


def test_longest_burst_fits_in_one_push(local, subscribed, push_service, after):
    for _ in range(30):
        emit(Event.PAUSED, local.task("😀" * 200), '"' * 1000)
    after()
    [(_, body)] = push_service.calls
    assert len(body) <= 4096


def test_browser_that_is_gone_shows_so_and_is_left_alone(local, subscribed, push_service, after):
    push_service.status = 410
    emit(Event.REVIEW, local.task())
    after()
    emit(Event.REVIEW, local.task())
    assert (Target.objects.get().problem, Notice.objects.count()) == (Problem.GONE, 0)


def test_redirect_is_not_followed(subscribed, push_service):
    push_service.status = 307
    assert send_test(subscribed) == "The service refused the message. (HTTP 307)"
    assert len(push_service.calls) == 1


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_address_is_checked_when_it_is_dialled(member, push_service, phone_keys, host):
    endpoint = f"https://{host}:{push_service.server_port}/send/1"
    stored = Target.objects.create(user=member, kind="push", url=endpoint, keys=phone_keys.keys)
    assert send_test(stored) == Problem.NOT_PUBLIC.label
    assert push_service.calls == []


@pytest.mark.parametrize(
    ("address", "public"),
    [
        *[(each, True) for each in ["142.250.1.1", "2a00:1450::1", "64:ff9b::8efa:101", "::ffff:142.250.1.1"]],
        *[(each, False) for each in ["127.0.0.1", "10.0.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1", "0.0.0.0"]],
        *[(each, False) for each in ["224.0.0.1", "::1", "fe80::1%eth0", "fd00::1", "ff02::1", "::10.0.0.1"]],
        *[(each, False) for each in ["::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"]],
    ],
)
def test_public_addresses(address, public):
    assert push.is_public(address) is public


@pytest.mark.parametrize(
    ("endpoint", "cause"),
    [
        *[(each, "HTTPS") for each in ["http://push.example/1", "push.example", "https://", "https://[::1/", ""]],
        *[(f"https://{each}/1", "public") for each in ["localhost", "a.localhost.", "10.0.0.1", "[::1]:8443"]],
        ("https://name:word@push.example/1", "public"),
    ],
)
def test_bad_endpoint_is_refused_with_its_cause(endpoint, cause):
    with pytest.raises(Invalid, match=cause):
        push.check_endpoint(endpoint)


def test_browser_belongs_to_whoever_is_signed_in_to_it(admin, member, phone_keys):
    def subscribe(client, **fields):
        body = {"endpoint": "https://push.invalid/1", "name": "Phone", "timezone": "Etc/Unknown"} | phone_keys.keys
        return client.post("/settings/notifications/browser", body | fields, content_type="application/json")

    first, second = browser_of(admin), browser_of(member)
    assert "keys of a push" in subscribe(first, p256dh="AAAA").json()["error"]
    known = subscribe(first).json()["id"]
    assert subscribe(first).json()["id"] == known
    assert subscribe(second, endpoint="https://push.invalid/2", replaces=known).json()["id"] != known
    assert subscribe(first, endpoint="https://push.invalid/3", replaces=known).json()["id"] == known
    subscribe(second, endpoint="https://push.invalid/3")
    assert [each.user for each in Target.objects.all()] == [member, member]
    second.post("/sign-out")
    assert [each.url for each in Target.objects.all()] == ["https://push.invalid/2"]
