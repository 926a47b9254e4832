"""Starts a network for the first program that needs it, and ends it after the last.

Programs are started from several event loops, some of them brief, so all networks live on a loop of their own.
"""

import asyncio
import contextvars
import errno
import logging
import os
import re
import socket
import subprocess
import sys
import threading
import time
from collections.abc import AsyncIterator, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from django.db import DatabaseError

from kandev.core.database import ahead_of_writes, in_database
from kandev.core.errors import Conflict
from kandev.core.wakeups import listening
from kandev_execution import processes, sentences
from kandev_execution.network import holder
from kandev_execution.network.allowed_hosts import RULES_TOPIC, ConnectionAttempt, Gate, Rules
from kandev_execution.network.dialer import Forbidden, Upstream, dial
from kandev_execution.network.holder import LOOPBACK, Message
from kandev_execution.network.hosts import Pattern, Target, Zone

logger = logging.getLogger(__name__)

# Below the ports that the kernel hands out, and above those of apps. Each network has it to itself.
PROXY_PORT = 28128
POLL_SECONDS = 60
# Rules that are older are read again after a connection that went by them.
FRESH_SECONDS = 5
# How long a refusal waits for its notice to be saved.
RECORD_SECONDS = 2
ERRAND_SECONDS = 60
MAX_GRANTED = 10_000
HOLDER = f"import sys; sys.path.append({str(Path(__file__).parents[2])!a}); from {holder.__name__} import main; main()"

_networks: dict[tuple[Path, Gate], "Network"] = {}
_saving: set[asyncio.Task[None]] = set()
_loops: list[asyncio.AbstractEventLoop] = []
_starting = threading.Lock()


@dataclass(eq=False)
class Member:
    """One program in a network. What it may reach, all may: they share a loopback, and so each other's proxy."""

    token: str = ""
    allowed: frozenset[Pattern] = frozenset()
    upstream: Upstream = field(default_factory=lambda: Upstream.of(os.environ))
    # As `KnownAgent` has them.
    telemetry: frozenset[Pattern] = frozenset()
    errands: list[str] = field(default_factory=list)
    began: float = field(default_factory=time.monotonic)

    def take_silently(self, target: Target) -> bool:
        """Say whether this refusal needs no notice. An agent's own background request is passed over only once."""
        errand = next((each for each in self.errands if re.fullmatch(each, target.host)), None)
        if errand and time.monotonic() - self.began < ERRAND_SECONDS:
            self.errands.remove(errand)
            return True
        return any(pattern.matches(target) for pattern in self.telemetry)


@dataclass(frozen=True)
class Membership:
    network: "Network"
    proxy_port: int
    # The membership lasts until every copy of this descriptor is closed.
    descriptor: int


class Network:
    def __init__(self, key: tuple[Path, Gate]) -> None:
        self.key, self.gate, self.rules = key, key[1], Rules()
        self.members: set[Member] = set()
        self.lock, self.closing = asyncio.Lock(), ExitStack()
        self.changes, self.read_at = self.closing.enter_context(listening(RULES_TOPIC)), 0.0
        # Rises each time that open connections are checked against the rules.
        self.revision = 0
        self.namespaces: list[int] = []
        # The proxy's ports. A profile that names a proxy of its own gets a further one.
        self.proxy_ports: dict[Upstream, int] = {}
        self.forwarded: set[int] = set()
        # Each host that was reached, oldest first, with the zones that were open for it.
        self.granted: dict[Target, set[Zone]] = {}
        self.unsaved: list[ConnectionAttempt] = []
        self.saving = asyncio.Lock()
        self.work: set[asyncio.Task[None]] = set()

    # From any thread

    def entry_words(self) -> list[str]:
        """Return nsenter's options. They name the server's descriptors, since the holder's pid could be reused."""
        user, net = (f"/proc/{os.getpid()}/fd/{number}" for number in self.namespaces)
        return [f"--user={user}", f"--net={net}", "--preserve-credentials"]

    def open_socket(self, family: int) -> socket.socket:
        _answer, [number] = holder.ask(self.channel, {"do": "socket", "family": family})
        return socket.socket(fileno=number)

    def listen(self, role: str, port: int, name: str = "") -> int:
        """Have the holder serve a loopback port, and return its number. An app's is the server's, and others inside."""
        with ExitStack() as stack:
            numbers = []
            for family, address in LOOPBACK.items():
                try:
                    listener = stack.enter_context(socket.socket(family) if role == "app" else self.open_socket(family))
                    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                    # Loopback has no congestion, and a default such as BBR would spend time on pacing it.
                    with suppress(PermissionError):
                        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
                    # The server made the namespace, so it may bind a port below 1024 there.
                    listener.bind((address, port))
                    listener.listen(holder.MAX_CONNECTIONS)
                    port = listener.getsockname()[1]
                    numbers.append(listener.fileno())
                except OSError:
                    # The machine may have no IPv6.
                    if family == socket.AF_INET:
                        raise
            holder.ask(self.channel, {"do": "listen", "as": role, "port": port, "name": name}, numbers)
        return port

    def stop_listening(self, role: str, port: int) -> None:
        with suppress(OSError):
            holder.ask(self.channel, {"do": "close", "as": role, "port": port})

    # On the networks' loop

    async def enter(self, member: Member, bubblewrap: str) -> int:
        """Make the network ready for a member, and return the port of its proxy."""
        async with self.lock:
            if not self.namespaces:
                await asyncio.to_thread(self._start_holder, bubblewrap)
                asyncio.get_running_loop().add_reader(self.channel, self._take_question)
                self._begin(self._follow_rules())
            await self._apply_rules()
            if member.upstream not in self.proxy_ports:
                is_usual = member.upstream == Upstream.of(os.environ) and PROXY_PORT not in self.proxy_ports.values()
                self.proxy_ports[member.upstream] = await asyncio.to_thread(self.listen, "proxy", PROXY_PORT * is_usual)
            return self.proxy_ports[member.upstream]

    def leave(self, member: Member, descriptor: int) -> None:
        asyncio.get_running_loop().remove_reader(descriptor)
        os.close(descriptor)
        self.members.remove(member)
        if not self.members:
            self._forget()
            self._begin(self._close())
        elif member.allowed:
            self.changes.wake()

    def _forget(self) -> None:
        if _networks.get(self.key) is self:
            del _networks[self.key]

    def _begin(self, work: Coroutine[Any, Any, None]) -> None:
        self.work.add(task := asyncio.create_task(work, context=contextvars.Context()))
        task.add_done_callback(self.work.discard)

    def _start_holder(self, bubblewrap: str) -> None:
        self.channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        # Bubblewrap makes the namespaces, since on Ubuntu no other program may.
        confined = [bubblewrap, "--unshare-user", "--unshare-net", "--cap-drop", "ALL", "--ro-bind", "/", "/"]
        with theirs:
            process = subprocess.Popen(
                [*confined, sys.executable, "-I", "-S", "-c", HOLDER],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env={},
                cwd="/",
                start_new_session=True,
            )
        self.closing.callback(process.wait)
        self.closing.enter_context(self.channel)
        try:
            self.namespaces = holder.ask(self.channel, {"do": "namespaces"})[1]
        except OSError:
            raise Conflict(sentences.NO_NETWORK) from None
        for number in self.namespaces:
            self.closing.callback(os.close, number)

    async def _close(self) -> None:
        async with self.lock:
            for task in self.work - {asyncio.current_task()}:
                task.cancel()
            if self.namespaces:
                asyncio.get_running_loop().remove_reader(self.channel)
            with suppress(RuntimeError):  # Python is exiting
                await asyncio.to_thread(self.closing.close)

    async def _read_rules(self) -> Rules:
        self.read_at = time.monotonic()
        # While the database is away, agents go on by the last rules.
        with suppress(DatabaseError):
            self.rules = await ahead_of_writes(self.gate.read_rules)
        return self.rules.allowing(frozenset(pattern for member in self.members for pattern in member.allowed))

    async def _zones_for(self, target: Target) -> set[Zone]:
        """Spare a known host the wait for the database, unless a change of the rules is being taken in."""
        if target not in self.granted or self.changes.woken.is_set() or self.lock.locked():
            return (await self._read_rules()).zones_for(target)
        # The wake-up may have been lost. If the host is no longer allowed, this connection is then cut.
        if time.monotonic() - self.read_at > FRESH_SECONDS:
            self.changes.wake()
        return self.granted[target]

    async def _follow_rules(self) -> None:
        while True:
            await self.changes.wait(POLL_SECONDS)
            async with self.lock:
                with suppress(OSError):
                    await self._apply_rules()

    async def _apply_rules(self) -> None:
        """Open and close the ports that lead to the server's loopback, and cut what is no longer allowed."""
        rules = await self._read_rules()
        for port in self.forwarded - rules.loopback_ports:
            await asyncio.to_thread(self.stop_listening, "forward", port)
            self.forwarded.remove(port)
        for port in rules.loopback_ports - self.forwarded - {PROXY_PORT}:
            # If a program of the task has that port, it keeps it.
            with suppress(OSError):
                self.forwarded.add(await asyncio.to_thread(self.listen, "forward", port))
        self.revision += 1
        for target, zones in list(self.granted.items()):
            if not zones <= rules.zones_for(target):
                self.granted.pop(target, None)
                await asyncio.to_thread(holder.ask, self.channel, {"do": "cut", "authority": target.authority})

    def _take_question(self) -> None:
        try:
            question, given = holder.receive(self.channel)
        except OSError:
            # Somebody has killed the holder. Programs with no way out would fail turn after turn.
            asyncio.get_running_loop().remove_reader(self.channel)
            self._forget()
            for token in {member.token for member in self.members if member.token}:
                threading.Thread(target=processes.end_family, args=[token], kwargs={"last": "bwrap"}).start()
        else:
            for number in given:
                self._begin(self._answer(question, socket.socket(fileno=number)))

    async def _answer(self, question: Message, asker: socket.socket) -> None:
        def refuse(status: int, text: str) -> None:
            holder.send(asker, {"status": status, "text": text})

        with asker, suppress(OSError):
            if not (target := Target.of(str(question["host"]), int(question["port"] or 0))):
                return refuse(400, "This is no host and port.")
            upstream = next(
                (each for each, port in self.proxy_ports.items() if port == question.get("proxy_port")), Upstream()
            )
            revision, zones = self.revision, await self._zones_for(target)
            try:
                remote, headers = await dial(target, zones, upstream, is_tunnel=bool(question.get("tunnel")))
            except Forbidden as refusal:
                is_silent = any(member.take_silently(target) for member in self.members)
                saved = self._record(ConnectionAttempt(target, False, not is_silent, refusal.can_be_allowed))
                await asyncio.wait([saved], timeout=RECORD_SECONDS)
                return refuse(403, f"Kandev's sandbox does not allow {target.pattern}")
            except OSError as error:
                self._record(ConnectionAttempt(target, allowed=True))
                cause = error.strerror or str(error) or "it took too long"
                return refuse(502, f"Kandev cannot reach {target.authority}: {cause}")
            with remote:
                self.granted.pop(target, None)
                self.granted[target] = zones
                if len(self.granted) > MAX_GRANTED:
                    del self.granted[next(iter(self.granted))]
                self.gate.note_connected(target)
                holder.send(asker, {"authority": target.authority, "proxy_headers": headers}, [remote.fileno()])
                self._record(ConnectionAttempt(target, allowed=True))
                # A change that came while it was being made has not cut it.
                if self.revision != revision:
                    self.changes.wake()
        return None

    def _record(self, attempt: ConnectionAttempt) -> asyncio.Task[None]:
        """Add the attempt to the next batched write, which outlives the network."""

        async def save() -> None:
            async with self.saving:
                attempts, self.unsaved = self.unsaved, []
                try:
                    if attempts:
                        await in_database(self.gate.record, attempts)
                except Exception:
                    logger.exception("A sandbox's hosts were not saved", extra={"operation": "network"})

        self.unsaved.append(attempt)
        _saving.add(task := asyncio.create_task(save()))
        task.add_done_callback(_saving.discard)
        return task


@asynccontextmanager
async def join_network(home: Path, gate: Gate, member: Member, bubblewrap: str) -> AsyncIterator[Membership]:
    """Join the network of this home and gate, which is started if need be."""

    async def enter() -> Membership:
        network = _networks.get((home, gate)) or _networks.setdefault((home, gate), Network((home, gate)))
        network.members.add(member)
        asyncio.get_running_loop().add_reader(watched, network.leave, member, watched)
        return Membership(network, await network.enter(member, bubblewrap), held)

    watched, held = os.pipe()
    try:
        # Shielded, so that no holder is left half started.
        yield await asyncio.shield(asyncio.wrap_future(asyncio.run_coroutine_threadsafe(enter(), _loop())))
    finally:
        os.close(held)


def open_socket(home: Path, gate: Gate, family: int) -> socket.socket:
    """Return a new socket inside a network that is running."""
    if not (network := _networks.get((home, gate))) or not network.namespaces:
        raise OSError(errno.ENONET, os.strerror(errno.ENONET))
    return network.open_socket(family)


def _loop() -> asyncio.AbstractEventLoop:
    with _starting:
        if not _loops:
            _loops.append(loop := asyncio.new_event_loop())
            # Enough that a few tasks whose names resolve slowly hold up no other.
            loop.set_default_executor(ThreadPoolExecutor(8 * holder.MAX_QUESTIONS, thread_name_prefix="network"))
            threading.Thread(target=loop.run_forever, name="networks", daemon=True).start()
        return _loops[0]
