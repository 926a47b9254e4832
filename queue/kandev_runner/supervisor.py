"""Claims sessions that have a turn to run, and keeps a worker for each."""

import asyncio
import contextlib
import hashlib
import importlib
import logging
import socket
import time
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from django.conf import settings
from django.db import InterfaceError, OperationalError

from kandev.core.database import in_database
from kandev.core.errors import InternalError
from kandev.core.text import new_id
from kandev.core.wakeups import deliver, listening
from kandev_execution import processes
from kandev_queue.events import RUNNER_TOPIC, turn_topic
from kandev_runner import leases
from kandev_sessions.identity import SessionIdentity, SessionNotFound
from kandev_sessions.models import Session

if TYPE_CHECKING:
    from kandev_runner.worker import Worker

logger = logging.getLogger(__name__)

POLL_SECONDS = 3


async def run_beside_server() -> None:
    """Run under a fixed name, so that this server's earlier leases are taken over at once.

    The data folder's file lock proves that the last runner of this name is gone.
    """
    await Supervisor(hashlib.sha256(f"{socket.gethostname()} {settings.HOME}".encode()).hexdigest()).run()


async def run_alone() -> None:
    await Supervisor(new_id()).run()


class Supervisor:
    def __init__(self, name: str) -> None:
        self.name = name
        self.workers: dict[SessionIdentity, tuple[Worker, asyncio.Task[None]]] = {}
        self.renewed_at = self.take_over_from = 0.0

    async def run(self) -> None:
        await asyncio.to_thread(processes.end_orphans)
        try:
            with listening(RUNNER_TOPIC) as listener:
                while True:
                    await self.poll()
                    await listener.wait(POLL_SECONDS)
        finally:
            tasks = [task for _, task in self.workers.values()]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def poll(self) -> None:
        try:
            is_due = time.monotonic() - self.renewed_at >= POLL_SECONDS
            if is_due and self.workers:
                await self.renew()
            await self.start_workers(wake_idle=is_due)
        except Exception:
            logger.exception("Cannot look for turns to run", extra={"operation": "claim"})
            # An outage expires healthy runners' leases too. They get time to reconnect and renew them.
            self.take_over_from = time.monotonic() + 3 * leases.LEASE_FOR.total_seconds()

    async def renew(self) -> None:
        claims = [worker.claim for worker, _ in self.workers.values()]
        leased = await in_database(leases.renew, [claim.token for claim in claims])
        self.renewed_at = time.monotonic()
        deliver(turn_topic(claim.identity) for claim in claims if claim.token not in leased)

    async def start_workers(self, *, wake_idle: bool = False) -> None:
        sessions = await in_database(
            leases.sessions_to_run, self.name, take_over=time.monotonic() >= self.take_over_from
        )
        waiting = [session for session in sessions if session.identity not in self.workers]
        if wake_idle:
            self.wake_overdue(sessions)
        leaving = sum(worker.retiring for worker, _ in self.workers.values())
        for session in waiting:
            async with self.pausing_on_error(session.identity):
                if len(self.workers) < settings.MAX_AGENTS:
                    await self.start(session.identity)
                elif leaving:
                    leaving -= 1
                elif not self.retire_one() and session.state == Session.State.STARTING:
                    await in_database(leases.mark_waiting, session.identity)

    def wake_overdue(self, sessions: list[Session]) -> None:
        """Wake each worker that has stayed idle although its session has a turn, since that wake-up was lost."""
        idle = {identity for identity, (worker, _) in self.workers.items() if worker.idle_since}
        deliver(turn_topic(session.identity) for session in sessions if session.identity in idle)

    @contextlib.asynccontextmanager
    async def pausing_on_error(self, identity: SessionIdentity) -> AsyncIterator[None]:
        """Pause a session whose start raises an error, and go on with the others."""
        try:
            yield
        except SessionNotFound:
            pass
        except (InterfaceError, OperationalError):
            raise
        except Exception:
            logger.exception(
                "A session could not start", extra={"session_id": identity.session_id, "operation": "claim"}
            )
            # Whatever broke the start may break this too. The next poll tries again.
            with contextlib.suppress(Exception):
                await in_database(leases.fail_session, identity, self.name, str(InternalError.message))

    async def start(self, identity: SessionIdentity) -> None:
        # The ACP library takes a second to import, which start-up and open sockets should not wait for.
        module = await asyncio.to_thread(importlib.import_module, "kandev_runner.worker")
        if claim := await in_database(leases.claim, identity, self.name):
            worker = module.Worker(claim)
            task = asyncio.create_task(worker.run())
            self.workers[identity] = worker, task
            task.add_done_callback(lambda _: self.forget(identity))
            watching = asyncio.create_task(worker.watch_unrecorded_stops())
            task.add_done_callback(lambda _: watching.cancel())

    def forget(self, identity: SessionIdentity) -> None:
        del self.workers[identity]
        deliver([RUNNER_TOPIC])

    def retire_one(self) -> bool:
        idle = [worker for worker, _ in self.workers.values() if worker.idle_since and not worker.retiring]
        if idle:
            min(idle, key=lambda worker: worker.idle_since or 0).retire()
        return bool(idle)
