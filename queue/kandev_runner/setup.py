"""Shows a worktree's set-up in the conversation. It gets the agent's token, so it is ended as the agent is."""

import asyncio
from copy import copy

from kandev.core.stored_text import joined, to_columns
from kandev.core.terminal import plain
from kandev.core.text import storable
from kandev_queue.session_queue import Queue
from kandev_runner import sentences
from kandev_runner.content import MAX_FIELD_CHARACTERS, clip
from kandev_runner.pipe import AgentError
from kandev_runner.writer import Writer
from kandev_sessions.models import Message
from kandev_worktrees.folders import Folder
from kandev_worktrees.setup import SetupFailed, set_up

LIVE_LINES, LIVE_SECONDS = 10, 0.5


class SetupLog:
    """A notice with the output's last lines while the command runs."""

    def __init__(self, writer: Writer) -> None:
        self.writer, self.output, self.changed = writer, b"", asyncio.Event()
        self.notice = Message(kind=Message.Kind.NOTICE)

    @property
    def text(self) -> str:
        return plain(storable(self.output.decode(errors="replace"))).strip()

    def add(self, data: bytes) -> None:
        self.output = (self.output + data)[-MAX_FIELD_CHARACTERS:]
        self.changed.set()

    async def keep_saving(self) -> None:
        while True:
            await self.changed.wait()
            self.changed.clear()
            await self.save("\n".join(clip(line, 200) for line in self.text.split("\n")[-LIVE_LINES:]))
            await asyncio.sleep(LIVE_SECONDS)

    async def save(self, lines: str = "") -> None:
        def record(queue: Queue) -> Message:
            # A copy, since a write that is rolled back is tried again.
            notice = copy(self.notice)
            text = joined("\n\n", sentences.RUNNING_SETUP, lines) if lines else str(sentences.RUNNING_SETUP)
            notice.text, notice.text_parts = to_columns(text) if notice.pk else (text, None)
            queue.record(notice)
            return notice

        self.notice = await self.writer.do(record)


async def run_setup(folder: Folder, token: str, writer: Writer) -> None:
    log = SetupLog(writer)
    await log.save()
    saving = asyncio.create_task(log.keep_saving())
    try:
        await set_up(folder, token, log.add)
    except SetupFailed as failure:
        advice = sentences.CORRECT_SETUP
        if hidden := failure.details["hidden"]:
            advice = sentences.THEN_RESUME % hidden
        raise AgentError(joined("\n\n", joined(" ", failure.message, advice), failure.details["output"])) from None
    finally:
        saving.cancel()
        await asyncio.gather(saving, return_exceptions=True)
        if log.output:
            await log.save()
    if text := log.text:
        # Folded, as an agent's commands are.
        title, data = clip(folder.setup_command, 1000), {"kind": "execute", "output": text}
        await writer.do(
            lambda queue: queue.record(Message(kind=Message.Kind.TOOL, status="completed", text=title, data=data))
        )
