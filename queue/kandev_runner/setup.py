"""Runs a workspace's set-up command before a prompt. It gets the agent's token, so it is ended as the agent is."""

import asyncio
import os
import tempfile

from kandev.core.stored_text import joined
from kandev.core.text import storable
from kandev_runner import sentences
from kandev_runner.pipe import TAIL_BYTES, AgentError
from kandev_worktrees.folders import Folder
from kandev_worktrees.setup import SetupFailed, run_setup_command


async def run_setup(folder: Folder, token: str) -> None:
    async def execute(command: list[str]) -> int:
        streams = {"stdin": asyncio.subprocess.DEVNULL, "stdout": output, "stderr": output}
        return await (await folder.executor.spawn(command, folder.path, token, folder.variables, **streams)).wait()

    def read_tail() -> str:
        output.seek(max(0, output.seek(0, os.SEEK_END) - TAIL_BYTES))
        return storable(output.read(TAIL_BYTES).decode(errors="replace")).strip()

    # A file, since a background job would keep a pipe open.
    with tempfile.TemporaryFile() as output:
        try:
            await run_setup_command(folder, execute, read_tail)
        except SetupFailed as failure:
            advice = sentences.CORRECT_SETUP
            if hidden := failure.details["hidden"]:
                advice = sentences.THEN_RESUME % hidden
            raise AgentError(joined("\n\n", joined(" ", failure.message, advice), read_tail())) from None
