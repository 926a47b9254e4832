"""A person's shell in a task's folder, and the sockets that show it."""

import asyncio
import contextlib
import locale
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import psutil
from django.utils.translation import gettext as _

from kandev.core.database import ahead_of_writes, in_thread
from kandev_programs.programs import Program
from kandev_programs.ptys import Size
from kandev_tasks.models import Task
from kandev_worktrees.folders import Folder
from kandev_worktrees.setup import mark_touched

LOGIN = Path(__file__).with_name("login.py")
IDLE_SECONDS = 24 * 3600
# How far the output may run ahead of its quickest viewer. That much is still to come after Ctrl-C.
AHEAD = 64 * 2**10
# A viewer that acknowledges nothing for this long, such as a sleeping phone, stops throttling the program.
STALL_SECONDS = 2
# What a terminal answers when asked for its kind, its cursor, a mode or a colour.
ANSWER = re.compile(rb"\x1b(?:\[[?>]?[\d;]*(?:[cnRt]|\$y)|[P\]].+)", re.DOTALL)
# Such answers, and reports of focus. With no other control character, a shell runs nothing.
HARMLESS = re.compile(rb"\x1b[\[\]P][ -~]+(?:\x07|\x1b\\)?")
MOST_HELD = 2**20


class SignIn(Protocol):
    def holds(self) -> bool: ...


@dataclass(eq=False)
class Viewer:
    """One socket."""

    size: Size | None = None
    # In the output. None until the first replay.
    position: int | None = None
    # Bytes that were sent and have yet to be drawn, and how many of those are a replay.
    undrawn: int = 0
    replaying: int = 0
    is_stalled: bool = False
    woken: asyncio.Event = field(default_factory=asyncio.Event)


class Terminal(Program):
    kept_bytes = 256 * 2**10

    def __init__(self, task: Task, user_id: int, size: Size, sign_in: SignIn) -> None:
        super().__init__(task, user_id, size)
        self.key = ("terminal", task.pk, user_id)
        self.sign_ins = {sign_in}
        # The last is the one in use.
        self.viewers: list[Viewer] = []
        self.progress = asyncio.Event()
        self.awaits_echo = False
        self.active_at = time.monotonic()
        self.typed_in = asyncio.Event()
        # What is typed waits here until it is recorded that the folder may no longer have only the base's files.
        self.held: bytes | None = None

    async def run(self, folder: Folder) -> int:
        if not folder.setup_command:
            return await self._run_shell()
        self.show_notice(_("The workspace's set-up command has yet to finish here. A prompt or the app runs it."))
        if self.typed_in.is_set():
            await in_thread(mark_touched, folder.path)
            return await self._run_shell()
        self.held = b""
        marking = asyncio.create_task(self._mark_once_typed_in(folder))
        try:
            return await self._run_shell()
        finally:
            marking.cancel()

    async def _mark_once_typed_in(self, folder: Folder) -> None:
        await self.typed_in.wait()
        try:
            await in_thread(mark_touched, folder.path)
        except Exception as error:
            self._fail(error)
            return
        held, self.held = self.held, None
        if self.pty and held:
            self.pty.write(held)

    async def _run_shell(self) -> int:
        # The last is for bash, whose prompt would otherwise fill a narrow panel.
        env = {"TERM": "xterm-256color", "COLORTERM": "truecolor", "PROMPT_DIRTRIM": "1"}
        if locale.getencoding().upper() != "UTF-8":
            env["LC_ALL"] = "C.UTF-8"
        shell = os.environ.get("SHELL", "")
        shell = "bash" if Path(shell).name in ("", "false", "nologin", "sh") else shell
        return await self.execute([sys.executable, "-I", "-S", str(LOGIN), shell], env)

    @contextlib.contextmanager
    def viewing(self, sign_in: SignIn) -> Iterator[Viewer]:
        viewer = Viewer()
        self.sign_ins.add(sign_in)
        self.viewers.append(viewer)
        if self.output.lost_a_screen:
            self._ask_to_redraw()
        try:
            yield viewer
        finally:
            self.viewers.remove(viewer)
            self.active_at = time.monotonic()
            self.progress.set()

    def type(self, viewer: Viewer, data: bytes) -> None:
        if not ANSWER.fullmatch(data):
            self._make_active(viewer)
        # Every viewer answers the program's terminal queries, also during a replay. Pass on only one answer.
        elif viewer.replaying or viewer is not self.viewers[-1]:
            return
        if not HARMLESS.fullmatch(data):
            self.typed_in.set()
        if self.held is not None and self.typed_in.is_set():
            self.held = (self.held + data)[:MOST_HELD]
        elif self.pty:
            self.awaits_echo = True
            self.pty.write(data)

    def resize(self, viewer: Viewer, size: Size) -> None:
        self._make_active(viewer)
        self.size = viewer.size = size
        if self.pty:
            self.pty.resize(size)
        self._wake_viewers()

    def drawn(self, viewer: Viewer, count: int) -> None:
        viewer.undrawn, viewer.replaying = max(0, viewer.undrawn - count), max(0, viewer.replaying - count)
        viewer.is_stalled = False
        viewer.woken.set()
        self.progress.set()

    def show(self, data: bytes) -> None:
        super().show(data)
        self.active_at = time.monotonic()
        self._wake_viewers()

    async def throttle(self, count: int) -> None:
        is_echo, self.awaits_echo = self.awaits_echo and count < 1024, False
        if not is_echo:
            await super().throttle(count)
        while (awake := [each for each in self.viewers if not each.is_stalled]) and min(map(self._lag, awake)) > AHEAD:
            self.progress.clear()
            try:
                await asyncio.wait_for(self.progress.wait(), STALL_SECONDS)
            except TimeoutError:
                for viewer in awake:
                    viewer.is_stalled = True

    async def why_end(self) -> str:
        if code := await super().why_end():
            return code
        if not self.viewers and time.monotonic() - self.active_at > IDLE_SECONDS:
            return "idle"
        for sign_in in list(self.sign_ins):
            if not await ahead_of_writes(sign_in.holds):
                self.sign_ins.discard(sign_in)
        return "" if self.sign_ins else "signed_out"

    async def end_processes(self, noted: Iterable[psutil.Process] = ()) -> None:
        # A shell ignores SIGTERM. On a hang-up it saves its history and exits, so list its children first.
        noted = await self.family()
        await self.hang_up()
        await super().end_processes(noted)

    def _lag(self, viewer: Viewer) -> int:
        return 0 if viewer.position is None else self.output.end - viewer.position + viewer.undrawn

    def _make_active(self, viewer: Viewer) -> None:
        self.viewers.remove(viewer)
        self.viewers.append(viewer)

    def _wake_viewers(self) -> None:
        for viewer in self.viewers:
            viewer.woken.set()

    def _ask_to_redraw(self) -> None:
        """Make the program redraw by resizing its terminal, the only signal that every program obeys."""
        if pty := self.pty:
            pty.resize(self.size._replace(rows=self.size.rows + 1))
            pty.loop.call_later(0.2, lambda: pty.resize(self.size))
