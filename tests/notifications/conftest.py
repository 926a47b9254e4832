import ssl
import subprocess
from datetime import timedelta

import pytest
from django.utils import timezone

from kandev_notifications import outbox, sender, targets
from tests.support.ntfy import Ntfy
from tests.support.receivers import Phone, Receiver


@pytest.fixture
def hook():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def other_hook():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def target(member, hook):
    return targets.add_url(member, hook.url, origin="http://kandev.test")


@pytest.fixture
def push_service(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    words = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=push"
    names = ["-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost"]
    subprocess.run(["openssl", *words.split(), *names, "-keyout", key, "-out", certificate], check=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Receiver(tls) as receiver:
        yield receiver


@pytest.fixture
def phone_keys():
    return Phone()


@pytest.fixture
def ntfy(tmp_path):
    (tmp_path / "ntfy").mkdir()
    with Ntfy(tmp_path / "ntfy") as running:
        yield running


@pytest.fixture
def clock(monkeypatch):
    """`clock(seconds)` moves time on."""
    now = timezone.now()
    monkeypatch.setattr(timezone, "now", lambda: now)

    def advance(seconds):
        nonlocal now
        now += timedelta(seconds=seconds)

    return advance


@pytest.fixture
def after(clock):
    """`after(seconds)` moves time on, and then does the sender's work."""

    def send(seconds=10):
        clock(seconds)
        while batch := outbox.claim():
            outbox.finish_batch(batch, sender.send_message(batch.target, batch.message))

    return send
