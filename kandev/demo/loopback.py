"""The little server behind each outside service that the demo plays."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit


class PlayedService(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, method: str, path: str, query: dict[str, str], body: Any) -> tuple[int, Any]:
        """Return the status, and a page as a string or else what to send as JSON."""
        raise NotImplementedError


class _Handler(BaseHTTPRequestHandler):
    server: PlayedService

    def do_GET(self) -> None:
        url, sent = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, body = self.server.answer(
            self.command, url.path, dict(parse_qsl(url.query)), json.loads(sent or "null")
        )
        is_page = isinstance(body, str)
        self.send_response(status)
        self.send_header("Content-Type", "text/html; charset=utf-8" if is_page else "application/json")
        self.end_headers()
        self.wfile.write((body if is_page else json.dumps(body)).encode())

    do_POST = do_PUT = do_PATCH = do_GET  # noqa: N815

    def log_message(self, *args: Any, **options: Any) -> None:
        pass
