"""Runs where the agent does, and joins it to a Unix socket of the runner. Standard library only.

With no argument it is an MCP server on stdio. With a socket's path it prints a port, and passes each connection to
that port on, until its stdin ends.
"""

import contextlib
import os
import socket
import socketserver
import sys
import threading
from collections.abc import Callable

SOCKET, CREDENTIAL = "TASK_TOOLS_SOCKET", "TASK_TOOLS_CREDENTIAL"


def join(path: str, read: Callable[[int], bytes], write: Callable[[bytes], object], greeting: bytes = b"") -> None:
    """Pass bytes both ways, until the runner hangs up."""

    def pass_requests() -> None:
        with contextlib.suppress(OSError):
            while data := read(2**16):
                runner.sendall(data)
        with contextlib.suppress(OSError):
            runner.shutdown(socket.SHUT_WR)

    with socket.socket(socket.AF_UNIX) as runner:
        runner.connect(path)
        runner.sendall(greeting)
        threading.Thread(target=pass_requests, daemon=True).start()
        while data := runner.recv(2**16):
            write(data)


def serve_stdio() -> None:
    def write(data: bytes) -> None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()

    try:
        join(os.environ[SOCKET], lambda size: os.read(0, size), write, f"{os.environ[CREDENTIAL]}\n".encode())
    except (ConnectionError, FileNotFoundError):
        sys.exit("The Kandev session that these tools belong to has ended.")


def serve_port(path: str) -> None:
    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with contextlib.suppress(OSError):
                join(path, self.request.recv, self.request.sendall)

    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=[3600], daemon=True).start()
    print(server.server_address[1], flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    serve_port(sys.argv[1]) if sys.argv[1:] else serve_stdio()
