"""What an agent starts as its MCP server. It joins stdin and stdout to the runner. Standard library only."""

import contextlib
import os
import socket
import sys
import threading

PORT, CREDENTIAL = "TASK_TOOLS_PORT", "TASK_TOOLS_CREDENTIAL"


def pass_requests(runner: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := os.read(0, 2**16):
            runner.sendall(data)
        runner.shutdown(socket.SHUT_WR)


def main() -> None:
    with socket.create_connection(("127.0.0.1", int(os.environ[PORT]))) as runner:
        runner.sendall(f"{os.environ[CREDENTIAL]}\n".encode())
        threading.Thread(target=pass_requests, args=[runner], daemon=True).start()
        while data := runner.recv(2**16):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    try:
        main()
    except ConnectionError:
        sys.exit("The Kandev session that these tools belong to has ended.")
