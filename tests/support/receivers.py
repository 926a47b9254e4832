"""The other ends of notifications."""

import json
import threading
from base64 import urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat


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


class Phone:
    """The keys that a browser makes for a subscription."""

    def __init__(self):
        self.private, self.secret = ec.generate_private_key(ec.SECP256R1()), b"sixteen secrets!"
        self.public = self.private.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
        parts = {"p256dh": self.public, "auth": self.secret}
        self.keys = {name: urlsafe_b64encode(value).decode().rstrip("=") for name, value in parts.items()}
