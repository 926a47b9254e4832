"""The HTTP of the proxy, and the copying of bytes between two sockets. It runs in a holder: standard library only."""

import fcntl
import os
import re
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

MAX_HEAD = 2**16
PIECE, SEND_BYTES = 2**16, 2**18
# A large pipe counts against a quota of the whole user's, so only two downloads at a time get one.
PIPE_BYTES, PIPES = 2**20, threading.BoundedSemaphore(2)
TOKEN = r"[!#$%&'*+.^_`|~0-9A-Za-z-]+"
REQUEST_LINE = re.compile(rf"({TOKEN}) ([!-~\x80-\xff]+) (HTTP/1\.[01])")
HEADER = re.compile(rf"({TOKEN}):([^\r\n\0]*)")
AUTHORITY = r"(?P<authority>(?:\[(?P<address>[0-9A-Fa-f:.]{2,45})\]|(?P<name>[\w.-]{1,254}))(?::(?P<port>\d{1,5}))?)"
TUNNEL = re.compile(AUTHORITY, re.ASCII)
URL = re.compile(rf"(?i:http)://(?:[^/?#@]*@)?{AUTHORITY}(?P<path>[/?].*)?", re.ASCII)
HOP_BY_HOP = re.compile(r"(?i)connection|keep-alive|proxy-.*|upgrade")


class Refused(Exception):
    """The status and the one line that the program gets in place of an answer."""

    def send_to(self, client: socket.socket) -> None:
        status, text = self.args
        # Most clients show only the first line of a refused tunnel.
        line = re.sub(r"[^ -~]", "?", text)
        head = f"HTTP/1.1 {status} {line}\r\nContent-Type: text/plain\r\nContent-Length: {len(line) + 1}\r\n"
        send_last(client, f"{head}Connection: close\r\n\r\n{line}\n".encode())


class Request:
    """A request's head."""

    def __init__(self, head: bytes) -> None:
        first, *lines = head.decode("latin-1").removesuffix("\r\n\r\n").split("\r\n")
        start, fields = REQUEST_LINE.fullmatch(first), [HEADER.fullmatch(line) for line in lines]
        if not start or not all(fields):
            raise Refused(400, "This is no HTTP request.")
        self.method, self.target, self.version = start.groups()
        self.headers = [(field[1], field[2].strip(" \t")) for field in fields if field]

    def values(self, name: str) -> list[str]:
        return [value for each, value in self.headers if each.lower() == name]


class ProxyRequest(Request):
    def __init__(self, head: bytes) -> None:
        super().__init__(head)
        self.is_tunnel = self.method == "CONNECT"
        found = (TUNNEL if self.is_tunnel else URL).fullmatch(self.target)
        if not found or (self.is_tunnel and not found["port"]):
            raise Refused(400, "This is the sandbox's proxy. It takes CONNECT host:port, or a whole http:// address.")
        self.host, self.port = found["address"] or found["name"], int(found["port"] or 80)
        self.authority, self.path = found["authority"], "/" + (found.groupdict().get("path") or "").removeprefix("/")
        lengths, codings = self.values("content-length"), self.values("transfer-encoding")
        # None for a body in chunks.
        self.length: int | None = None
        if not codings and len(lengths) < 2 and re.fullmatch("[0-9]{1,18}", length := next(iter(lengths), "0")):
            self.length = int(length)
        elif lengths or [coding.lower() for coding in codings] != ["chunked"]:
            raise Refused(400, "The length of this request's body is unclear.")

    def onward(self, proxy_headers: str | None) -> bytes:
        """Return the head for the host, or with `proxy_headers` for a further proxy. It names only the judged host."""
        target = self.path if proxy_headers is None else f"http://{self.authority}{self.path}"
        kept = [(name, value) for name, value in self.headers if name.lower() != "host"]
        lines = "".join(f"{name}: {value}\r\n" for name, value in kept if not HOP_BY_HOP.fullmatch(name))
        own = f"Host: {self.authority}\r\n{proxy_headers or ''}Connection: close\r\n"
        return f"{self.method} {target} {self.version}\r\n{own}{lines}\r\n".encode("latin-1")


def read_until(source: socket.socket, end: bytes = b"\r\n\r\n") -> bytes:
    """Read up to and with `end`, and not a byte more."""
    taken = b""
    while not taken.endswith(end):
        if len(taken) >= MAX_HEAD:
            raise Refused(431, "The headers are longer than 64 KiB.")
        if not (seen := source.recv(MAX_HEAD - len(taken), socket.MSG_PEEK)):
            raise ConnectionError
        found = (taken + seen).find(end)
        taken += source.recv(len(seen) if found < 0 else found + len(end) - len(taken))
    return taken


def send_last(client: socket.socket, answer: bytes) -> None:
    """Send an answer, and wait for the client to hang up. Closing on unread data would reset the connection."""
    client.settimeout(2)
    client.sendall(answer)
    client.shutdown(socket.SHUT_WR)
    while client.recv(PIECE):
        pass


def join(client: socket.socket, remote: socket.socket) -> None:
    """Copy both ways, until both have ended."""
    _both_ways(client, remote, lambda: copy_all(client, remote), lambda: copy_all(remote, client))


def exchange(request: ProxyRequest, client: socket.socket, remote: socket.socket, proxy_headers: str | None) -> None:
    """Pass on one request and its answer. A second on this connection could name a host that nobody has judged."""

    def send_request() -> None:
        # The host may answer, and hang up, before it has read the body.
        with suppress(BrokenPipeError, ConnectionResetError):
            _copy_body(client, remote, request.length)
        while client.recv(PIECE):
            pass
        # The client has hung up, and the host should stop its work.
        remote.shutdown(socket.SHUT_WR)

    def send_answer() -> None:
        while re.match(rb"HTTP/\S+ 1", head := read_until(remote)):
            client.sendall(head)
        kept = re.sub(rb"(?im)^(connection|keep-alive|proxy-connection):.*\n", b"", head)
        client.sendall(kept[:-2] + b"Connection: close\r\n\r\n")
        copy_all(remote, client)

    remote.sendall(request.onward(proxy_headers))
    _both_ways(client, remote, send_request, send_answer)


def copy_all(source: socket.socket, sink: socket.socket) -> None:
    while data := source.recv(PIECE):
        sink.sendall(data)
        if len(data) == PIECE and PIPES.acquire(blocking=False):
            try:
                _splice(source, sink)
            finally:
                PIPES.release()
    sink.shutdown(socket.SHUT_WR)


def hang_up(*sockets: socket.socket) -> None:
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


def _splice(source: socket.socket, sink: socket.socket) -> None:
    """Copy within the kernel, for as long as the data comes in bulk."""
    out, into = os.pipe()
    try:
        with suppress(PermissionError):
            fcntl.fcntl(into, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        count = PIECE
        while count >= 1024:
            left = count = os.splice(source.fileno(), into, PIPE_BYTES)
            while left:
                left -= os.splice(out, sink.fileno(), left)
    finally:
        os.close(out)
        os.close(into)


def _copy_body(client: socket.socket, remote: socket.socket, length: int | None) -> None:
    if length is not None:
        while length:
            if not (data := client.recv(min(length, PIECE))):
                raise ConnectionError
            remote.sendall(data)
            length -= len(data)
        return
    # The chunks are framed anew, so that the next server cannot see their end elsewhere.
    while found := re.fullmatch(rb"([0-9A-Fa-f]{1,15})(;.*)?\r\n", read_until(client, b"\r\n")):
        remote.sendall(b"%x\r\n" % (size := int(found[1], 16)))
        _copy_body(client, remote, size)
        remote.sendall(b"\r\n")
        if not size:
            return
        read_until(client, b"\r\n")
    raise ConnectionError


def _both_ways(client: socket.socket, remote: socket.socket, up: Callable[[], None], down: Callable[[], None]) -> None:
    def run(work: Callable[[], None]) -> None:
        try:
            work()
        except (OSError, Refused):
            hang_up(client, remote)

    for each in (client, remote):
        each.settimeout(None)
        each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        each.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    # The client is on loopback and needs no more. In a larger buffer, the data leaves the processor's cache.
    client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BYTES)
    other = threading.Thread(target=run, args=[up], daemon=True)
    other.start()
    run(down)
    other.join()
