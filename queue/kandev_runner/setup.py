"""Runs a workspace's set-up command in a new worktree. It bears the agent's mark, so it ends as an agent does."""

import asyncio
import os
import tempfile

from kandev.core.stored_text import joined
from kandev.core.text import storable
from kandev_runner import sentences
from kandev_runner.pipe import TAIL_BYTES, AgentError
from kandev_worktrees.folders import Folder
from kandev_worktrees.setup import SETUP_SECONDS, bash, hidden_path_advice


async def run_setup(folder: Folder, token: str) -> None:
    # A file, since a background job would hold a pipe open.
    with tempfile.TemporaryFile() as output:
        try:
            script = await folder.executor.spawn(
                bash(folder.setup_command),
                folder.path,
                token,
                folder.variables,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
            code = await asyncio.wait_for(script.wait(), SETUP_SECONDS)
        except TimeoutError:
            failure = sentences.SETUP_TIMED_OUT
        except OSError as error:
            failure = str(error)
        else:
            if code == 0:
                return
            failure = sentences.SETUP_FAILED % code
        output.seek(max(0, output.seek(0, os.SEEK_END) - TAIL_BYTES))
        tail = storable(output.read(TAIL_BYTES).decode(errors="replace")).strip()
    hidden = await asyncio.to_thread(hidden_path_advice, folder.executor, folder.setup_command, folder.variables, tail)
    advice = sentences.CORRECT_SETUP
    if hidden:
        advice = sentences.THEN_RESUME % hidden
    raise AgentError(joined("\n\n", joined(" ", failure, advice), tail))
