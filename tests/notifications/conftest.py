import json
import ssl
import subprocess
import threading
from base64 import urlsafe_b64encode
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from django.utils import timezone

from kandev_notifications import outbox, sending, targets
from tests.support.ntfy import Ntfy


class Receiver(ThreadingHTTPServer):
    """A webhook or a push service on loopback. It keeps what it is sent, and answers `status`."""

    def __init__(self, tls=None):
        self.calls, self.status, self.open = [], 201, threading.Event()
        self.open.set()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                receiver.calls.append((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
                receiver.open.wait(60)
                self.send_response(receiver.status)
                self.send_header("Location", "/elsewhere")
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *words):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"json://127.0.0.1:{self.server_port}/s3cret"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *error):
        self.open.set()
        self.shutdown()
        self.server_close()

    def told(self):
        return [(sent["title"], sent["message"]) for sent in (json.loads(body) for _, body in self.calls)]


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


class Phone:
    """The keys that a browser makes for a subscription."""

    def __init__(self):
        self.private, self.secret = ec.generate_private_key(ec.SECP256R1()), b"sixteen secrets!"
        self.public = self.private.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
        parts = {"p256dh": self.public, "auth": self.secret}
        self.keys = {name: urlsafe_b64encode(value).decode().rstrip("=") for name, value in parts.items()}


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
            outbox.settle(batch, sending.deliver(batch.target, batch.message))

    return send
