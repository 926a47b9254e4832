"""The process that holds one network, and carries its traffic. It ends when the server closes its channel, or dies.

It has no way out itself: the server judges each connection and hands it the socket. So a task's connections cost the
server no descriptor and no time. Standard library only.
"""

import json
import os
import re
import resource
import socket
import threading
from collections.abc import Sequence
from contextlib import suppress

from kandev_execution.network import relay
from kandev_execution.network.relay import ProxyRequest, Refused, Request

Message = dict[str, str | int | None]

MAX_CONNECTIONS = 512
# Each costs the server a socket, and perhaps a thread that resolves a name.
MAX_QUESTIONS = 16
HEAD_SECONDS = 60
LOOPBACK = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}
LOOPBACK_NAME = r"localhost|127\.0\.0\.1|\[?::1\]?|0\.0\.0\.0"


def send(channel: socket.socket, message: Message, descriptors: Sequence[int] = ()) -> None:
    socket.send_fds(channel, [json.dumps(message).encode()], descriptors)


def receive(channel: socket.socket) -> tuple[Message, list[int]]:
    data, ancillary, _flags, _address = channel.recvmsg(2**16, socket.CMSG_SPACE(8), socket.MSG_CMSG_CLOEXEC)
    if not data:
        raise ConnectionError("The other end has gone.")
    return json.loads(data), [number for _level, _kind, block in ancillary for number in memoryview(block).cast("i")]


def ask(
    channel: socket.socket, message: Message, descriptors: Sequence[int] = (), seconds: float = 60
) -> tuple[Message, list[int]]:
    """Send a message with a socket for its answer, so that any number of threads can ask at once."""
    mine, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with mine:
        with theirs:
            send(channel, message, [theirs.fileno(), *descriptors])
        mine.settimeout(seconds)
        return receive(mine)


def connect_inside(port: int) -> socket.socket | None:
    for address in LOOPBACK.values():
        with suppress(OSError):
            return socket.create_connection((address, port), timeout=10)
    return None


class Holder:
    def __init__(self, channel: socket.socket) -> None:
        self.channel = channel
        self.room, self.questions = threading.Semaphore(MAX_CONNECTIONS), threading.Semaphore(MAX_QUESTIONS)
        self.listeners: dict[socket.socket, Message] = {}
        # Each client that has a connection to the outside, with that socket and its host:port.
        self.outward: dict[socket.socket, tuple[socket.socket, str]] = {}

    def obey(self, order: Message, given: list[int]) -> list[int]:
        """Carry out the server's order, and return the descriptors that it asked for."""
        match order:
            case {"do": "namespaces"}:
                return [os.open(f"/proc/self/ns/{kind}", os.O_RDONLY) for kind in ("user", "net")]
            case {"do": "socket", "family": int(family)}:
                return [socket.socket(family).detach()]
            case {"do": "listen"}:
                for number in given:
                    self.listeners[listener := socket.socket(fileno=number)] = order
                    threading.Thread(target=self.accept, args=[listener, order], daemon=True).start()
            case {"do": "close", "as": role, "port": port}:
                for listener, purpose in list(self.listeners.items()):
                    if (purpose["as"], purpose["port"]) == (role, port):
                        del self.listeners[listener]
                        relay.hang_up(listener)
            case {"do": "cut", "authority": authority}:
                for client, (remote, each) in self.outward.copy().items():
                    if each == authority:
                        relay.hang_up(client, remote)
        return []

    def accept(self, listener: socket.socket, purpose: Message) -> None:
        with listener:
            while listener in self.listeners:
                # It fails once it is closed, for a client that has left, and while threads or descriptors are short.
                try:
                    threading.Thread(target=self.serve, args=[self.admit(listener), purpose], daemon=True).start()
                except (OSError, RuntimeError):
                    threading.Event().wait(0.05)

    def admit(self, listener: socket.socket) -> socket.socket:
        while True:
            client = listener.accept()[0]
            if self.room.acquire(blocking=False):
                return client
            with client:
                client.sendall(b"HTTP/1.1 503 A task may have %d connections\r\n\r\n" % MAX_CONNECTIONS)

    def serve(self, client: socket.socket, purpose: Message) -> None:
        try:
            with client, suppress(OSError):
                client.settimeout(HEAD_SECONDS)
                try:
                    match purpose:
                        case {"as": "proxy", "port": int(port)}:
                            self.serve_proxy(client, port)
                        case {"as": "forward", "port": int(port)}:
                            with suppress(Refused), self.dial(client, {"host": "localhost", "port": port})[0] as remote:
                                relay.join(client, remote)
                        case {"as": "app", "port": int(port), "name": str(name)}:
                            self.serve_app(client, port, name)
                except Refused as refusal:
                    refusal.send_to(client)
        finally:
            self.outward.pop(client, None)
            self.room.release()

    def serve_proxy(self, client: socket.socket, proxy_port: int) -> None:
        request, proxy_headers = ProxyRequest(relay.read_until(client)), None
        # For a client that ignores NO_PROXY.
        is_own = re.fullmatch(rf"(.+\.)?({LOOPBACK_NAME})", request.host)
        if not (remote := connect_inside(request.port) if is_own else None):
            question: Message = {
                "host": request.host,
                "port": request.port,
                "tunnel": request.is_tunnel,
                "proxy_port": proxy_port,
            }
            remote, proxy_headers = self.dial(client, question)
        with remote:
            if request.is_tunnel:
                client.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
                relay.join(client, remote)
            else:
                relay.exchange(request, client, remote, proxy_headers)

    def serve_app(self, client: socket.socket, port: int, name: str) -> None:
        """Let a connection from the server's loopback in. A browser must use the app's own name."""
        request = Request(head := relay.read_until(client))
        host = re.sub(r":\d+$", "", "".join(request.values("host"))).lower()
        is_browser = request.values("cookie") or request.values("sec-fetch-site")
        # Cookies ignore ports, so under Kandev's name the app would get the sign-in.
        if host != name and (is_browser or not re.fullmatch(LOOPBACK_NAME, host)):
            moved = f"Location: http://{name}:{port}/{request.target.removeprefix('/')}\r\nContent-Length: 0\r\n"
            relay.send_last(client, f"HTTP/1.1 307 Moved\r\n{moved}Connection: close\r\n\r\n".encode("latin-1"))
        elif app := connect_inside(port):
            with app:
                app.sendall(head)
                relay.join(client, app)

    def dial(self, client: socket.socket, question: Message) -> tuple[socket.socket, str | None]:
        """Ask the server for a connection. If that leads to a further proxy, the headers for it come too."""
        with self.questions:
            answer, given = ask(self.channel, question, seconds=120)
        if not given:
            raise Refused(answer["status"], answer["text"])
        remote, headers = socket.socket(fileno=given[0]), answer["proxy_headers"]
        remote.setblocking(True)
        self.outward[client] = remote, str(answer["authority"])
        return remote, None if headers is None else str(headers)


def main() -> None:
    _soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    threading.stack_size(2**19)
    holder = Holder(socket.socket(fileno=0))
    with suppress(ConnectionError):
        while True:
            order, (answer, *given) = receive(holder.channel)
            with socket.socket(fileno=answer) as asker, suppress(OSError):
                send(asker, {}, made := holder.obey(order, given))
                for number in made:
                    os.close(number)
    os._exit(0)
