"""The host that network.py downloads from. It prints its address, and serves until its input ends."""

import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MEGABYTE = bytes(10**6)
# Not 127.0.0.1, which programs reach with no proxy.
ADDRESS = "127.0.0.2"


class Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        for piece in [MEGABYTE] * 200 if self.path == "/download" else [b"data: first\n\n"]:
            self.wfile.write(piece)

    def log_message(self, *arguments):
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer((ADDRESS, 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"{ADDRESS}:{server.server_port}", flush=True)
    sys.stdin.read()
