"""A made-up internet: a network namespace with no way out, whose loopback has an address of every kind.

Tests are run inside it as a user with no capability, and find its names in their own /etc/hosts.
"""

import socket
import subprocess
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.machine import missing, program
from tests.support.ordinary_user import run_pytest

PUBLIC, PRIVATE, LINK_LOCAL = "192.31.196.1", "10.1.2.3", "169.254.7.7"
NAMES = {
    "127.0.0.1": "localhost loop.cdn.example",
    PUBLIC: "files.example other.example a.cdn.example cloudcode-pa.googleapis.com play.googleapis.com",
    PRIVATE: "registry.corp inner.cdn.example",
    LINK_LOCAL: "link.cdn.example",
}
PORTS = (80, 443, 5432, 8080, 11434)


def run_inside(folder, *arguments, needing=()):
    """Run pytest there, and return the finished process."""
    unshare, ip = program("unshare", "util-linux"), program("ip", "iproute2", "/usr/sbin")
    outer = [unshare, "--map-root-user", "--net", "--mount"]
    if subprocess.run([*outer, ip, "link", "set", "lo", "up"], capture_output=True).returncode:
        missing("a kernel that lets unshare make a network namespace")
    (folder / "hosts").write_text("".join(f"{address} {names}\n" for address, names in NAMES.items()))
    script = [
        f"{ip} link set lo up",
        *(f"{ip} address add {address}/32 dev lo" for address in (PUBLIC, PRIVATE, LINK_LOCAL)),
        "echo 0 > /proc/sys/net/ipv4/ip_unprivileged_port_start",
        'mount --bind "$0" /etc/hosts',
        f'exec {unshare} --map-user=1000 --map-group=1000 "$@"',
    ]
    through = [*outer, "sh", "-ec", "\n".join(script), folder / "hosts"]
    return run_pytest(folder, *arguments, through=through, needing=needing)


class Handler(BaseHTTPRequestHandler):
    """Answers with the request's body, or with "ok". It also stands in for a proxy, and answers for any host."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.seen.append((self.requestline, self.headers))
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        while self.headers["Transfer-Encoding"] and (size := int(self.rfile.readline(), 16)):
            body += self.rfile.read(size + 2)[:-2]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body or b"ok")))
        self.end_headers()
        self.wfile.write(body or b"ok")

    do_POST = do_GET  # noqa: N815

    def do_CONNECT(self):
        self.server.seen.append((self.requestline, self.headers))
        self.send_response(200)
        self.end_headers()

    def parse_request(self):
        is_valid = super().parse_request()
        # So a second request on one connection is seen.
        self.close_connection = not is_valid
        return is_valid

    def log_message(self, *arguments):
        pass


class Internet(ExitStack):
    """Serves every address on each of PORTS. `seen` has each request's first line and headers."""

    def __init__(self):
        super().__init__()
        assert [name for _index, name in socket.if_nameindex() if name.startswith(("e", "w"))] == [], "use run_inside"
        self.seen = []
        for port in PORTS:
            server = ThreadingHTTPServer(("0.0.0.0", port), Handler)
            server.seen, server.block_on_close = self.seen, False
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
            self.callback(server.server_close)
            self.callback(server.shutdown)
