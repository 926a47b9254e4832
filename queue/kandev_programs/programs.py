"""The lifecycle that terminals and apps share."""

import asyncio
import contextlib
import logging
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path

import psutil
from django.conf import settings
from django.db import DatabaseError
from django.utils import translation

from kandev.core.database import ahead_of_writes, in_thread
from kandev.core.errors import InternalError, Refusal
from kandev.core.outages import outage_behind
from kandev.core.stored_text import translated
from kandev.core.text import new_id
from kandev.core.wakeups import account_topic, deliver, listening
from kandev_execution import processes
from kandev_execution.limit_watch import take_overrun
from kandev_execution.limits import OverLimit
from kandev_programs.end_reasons import MESSAGES, Confinement, inode_of, why_end
from kandev_programs.ptys import Pty, Size
from kandev_programs.scrollback import Scrollback
from kandev_programs.watchdog import watched
from kandev_queue.events import roster_topic
from kandev_tasks.models import Task
from kandev_tasks.workspaces import workspace_topic
from kandev_worktrees.folders import Folder, prepare_folder

logger = logging.getLogger(__name__)

RECHECK_SECONDS = 15
# A busy board wakes every program of its workspace, and each then reads its rows.
REST_SECONDS = 0.25
# Endless output gets this much of the event loop, and no more.
BYTES_PER_SECOND, BETWEEN_READS = 4 * 2**20, 0.008


class Program(ABC):
    """A terminal or an app. Construct it in a thread, since it reads its task, then pass it to `Host.start`."""

    key: Hashable
    life: asyncio.Task[None]
    kept_bytes: int
    # Whether the host keeps it after it ends, for its log.
    is_remembered = False

    def __init__(self, task: Task, user_id: int, size: Size) -> None:
        self.task_id, self.workspace_id, self.user_id, self.size = task.pk, task.workspace_id, user_id, size
        self.confinement = Confinement.of(task.workspace)
        self.language = translation.get_language() or settings.LANGUAGE_CODE
        self.token = new_id()
        self.output = Scrollback(self.kept_bytes)
        self.pty: Pty | None = None
        self.folder: Folder | None = None
        self.inode: int | None = None
        # A key of MESSAGES, or "failed". It is set as the program begins to end.
        self.ending = ""
        self.failure = ""
        self.exit_code: int | None = None

    @abstractmethod
    async def run(self, folder: Folder) -> int:
        """Run the program until it exits, and return its exit code."""

    @property
    def message(self) -> str:
        return self.failure if self.ending == "failed" else str(MESSAGES.get(self.ending, ""))

    def is_in(self, path: str) -> bool:
        return self.folder is not None and self.folder.path == Path(path)

    def end(self, code: str) -> None:
        self.ending = self.ending or code
        deliver([self.token])

    async def wait_ended(self) -> None:
        # Cancelling the caller must not cancel the program's cleanup.
        await asyncio.wait([self.life])

    def show(self, data: bytes) -> None:
        self.output.add(data)

    def show_notice(self, text: str) -> None:
        """Write a dimmed line of Kandev's own into the output."""
        self.drain()
        self.show(f"\x1b[2m{text}\x1b[22m\n".replace("\n", "\r\n").encode(errors="replace"))

    def drain(self) -> None:
        # More than the kernel holds, but not all that a background job may go on writing.
        for _piece in range(4):
            if self.pty and (data := self.pty.read_pending()):
                self.show(data)

    async def execute(self, command: Sequence[str], env: Mapping[str, str]) -> int:
        assert self.folder
        assert self.pty
        process = await self.folder.executor.spawn(
            command,
            self.folder.path,
            self.token,
            {**self.folder.variables, **env},
            stdin=self.pty.slave,
            stdout=self.pty.slave,
            stderr=self.pty.slave,
        )
        code = await process.wait()
        if overrun := await take_overrun(process):
            raise OverLimit(overrun)
        return code

    async def live(self) -> None:
        translation.activate(self.language)
        try:
            # Before any wait, so that the first keys find it.
            self.pty = Pty(self.size)
            self.pumping = asyncio.create_task(self._pump(self.pty))
            try:
                async with watched(self.token):
                    await self._live()
            finally:
                await self.hang_up()
        except Exception as error:
            self._fail(error)

    async def _live(self) -> None:
        working = asyncio.create_task(self._work())
        try:
            await self._watch(working)
        finally:
            working.cancel()
            await asyncio.wait([working])
            await self.end_processes()

    async def _work(self) -> None:
        try:
            self.folder = folder = await in_thread(translation.override(self.language)(prepare_folder), self.task_id)
            self.inode = inode_of(folder.path)
            for notice in folder.notices:
                self.show_notice(notice)
            self.exit_code = await self.run(folder)
            self.end("exited")
        except Exception as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        if not isinstance(error, Refusal | OSError):
            logger.error("A terminal or an app failed", exc_info=error, extra={"operation": "program"})
            error = outage_behind(error) or InternalError()
        self.failure = translated(str(error))
        self.end("failed")

    async def _watch(self, working: asyncio.Task[None]) -> None:
        topics = workspace_topic(self.workspace_id), roster_topic(self.workspace_id), account_topic(self.user_id)
        with listening(self.token, *topics) as listener:
            while not self.ending:
                with contextlib.suppress(DatabaseError):
                    if code := await self.why_end():
                        self.end(code)
                        return
                await asyncio.wait([working], timeout=REST_SECONDS)
                await listener.wait(RECHECK_SECONDS)

    async def why_end(self) -> str:
        code = await ahead_of_writes(why_end, self.task_id, self.user_id, self.confinement)
        return code or ("folder_removed" if self.folder and inode_of(self.folder.path) != self.inode else "")

    async def _pump(self, pty: Pty) -> None:
        while True:
            data = await pty.read()
            self.show(data)
            await self.throttle(len(data))

    async def throttle(self, count: int) -> None:
        """Throttle after reading `count` bytes. Meanwhile the kernel's buffer fills, and blocks the program."""
        await asyncio.sleep(max(BETWEEN_READS, count / BYTES_PER_SECOND))

    async def hang_up(self) -> None:
        assert self.pty
        self.pumping.cancel()
        await asyncio.wait([self.pumping])
        self.drain()
        self.pty.close()

    async def family(self) -> set[psutil.Process]:
        return await in_thread(processes.family, self.token)

    async def end_processes(self, noted: Iterable[psutil.Process] = ()) -> None:
        if self.folder:
            await in_thread(self.folder.executor.end, self.token, noted)
