"""Runs a script in a task's folder, as the task's agent would be started there."""

import asyncio
import subprocess

from kandev.core.text import new_id
from kandev_worktrees.folders import prepare_folder


def run_with(executor, folder, command, env=None):
    """What it printed. It must succeed."""

    async def run():
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = await executor.spawn(command, folder, new_id(), env or {}, **streams)
        output, errors = await process.communicate()
        assert process.returncode == 0, (output + errors).decode()
        return output.decode().strip()

    return asyncio.run(run())


def sh(sandbox, script, **env):
    return run_with(sandbox, sandbox.folder, ["bash", "-e", "-c", script], env)


def as_agent(task, script):
    folder = prepare_folder(task.pk)
    output = run_with(folder.executor, folder.path, ["bash", "-e", "-c", script])
    if folder.exchange:
        folder.exchange()
    return output
