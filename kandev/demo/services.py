"""Plays a model's endpoint and a webhook for the demo, on loopback. The webhook prints what it is sent."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

from kandev.demo.meeting import minutes_of


class SampleServices(HTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model_url = f"http://127.0.0.1:{self.server_port}/v1"
        self.webhook_url = f"json://127.0.0.1:{self.server_port}/webhook"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        sent, answer = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), {}
        if self.path == "/webhook":
            print(f"\nSample notification: {sent['title']}\n{sent['message']}", flush=True)
        else:
            answer = {"choices": [{"message": {"content": json.dumps(minutes_of(sent["messages"][-1]["content"]))}}]}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *args: Any, **options: Any) -> None:
        pass
