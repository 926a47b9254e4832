"""Runs a program in a checkout as an agent is run there: with a home and a network, which Kandev's own git may lack."""

import asyncio
import os
import subprocess
import tempfile
from pathlib import Path
from typing import IO

from kandev.core.database import release_connection
from kandev.core.stored_text import joined
from kandev.core.terminal import plain
from kandev.core.text import new_id, storable
from kandev_execution.limit_watch import take_overrun
from kandev_git.commands import Git

PROGRAM_SECONDS = 600
# With the words around it, this fits into what a step passes on of a failure.
QUOTED_BYTES = 3500


def run_program(git: Git, command: list[str], stdin: str = "") -> tuple[int | None, str]:
    """Return its exit code, or None if it timed out, and the end of its output."""
    release_connection()
    # Files, since a background job would keep a pipe open.
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as output:
        given.write(os.fsencode(stdin))
        given.seek(0)
        code, overrun = asyncio.run(_wait_for(git, command, given, output))
        output.seek(max(0, output.seek(0, os.SEEK_END) - QUOTED_BYTES))
        said = plain(storable(output.read(QUOTED_BYTES).decode(errors="replace"))).strip()
        return code, joined("\n", said, overrun)


async def _wait_for(git: Git, command: list[str], given: IO[bytes], output: IO[bytes]) -> tuple[int | None, str]:
    """Return the exit code, or None after a timeout, and the limit that the program passed, if any."""
    token, variables = new_id(), {"GIT_EDITOR": ":", "GIT_TERMINAL_PROMPT": "0", **git.variables}
    streams = {"stdin": given, "stdout": output, "stderr": subprocess.STDOUT}
    process = await git.executor.spawn(command, Path(git.folder), token, variables, **streams)
    try:
        code = await asyncio.wait_for(process.wait(), PROGRAM_SECONDS)
        if overrun := await take_overrun(process):
            return code or 1, overrun
        return code, ""
    except TimeoutError:
        return None, ""
    finally:
        await asyncio.to_thread(git.executor.end, token)
        await process.wait()
