"""Installs an agent that `npx -y` starts once, outside, so that sandboxes read it and no task downloads its own."""

import asyncio
import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import filelock
from django.conf import settings

from kandev.core.errors import Conflict
from kandev.core.stored_text import joined
from kandev_execution import sentences
from kandev_execution.executors import DIRECT
from kandev_execution.known_agents import known_agent

PACKAGE = re.compile(r"((?:@[\w.-]+/)?(\w[\w.-]*))(@[^/:]+)?")
VARIABLE = re.compile("(?i:npm_.+|.+_proxy)|(NODE|SSL|XDG)_.+|HOME|PATH")
# npx looks for a newer version when it is asked, so it is asked again after this long.
FRESH_SECONDS = 3600
INSTALL_SECONDS = 600

_programs: dict[str, tuple[Path, float]] = {}


class NotInstalled(Conflict):
    pass


async def installed_command(command: Sequence[str], folder: Path, token: str, env: Mapping[str, str]) -> Sequence[str]:
    """Return an npx command with the installed program in its place. One of another form comes back as it is."""
    match command:
        case [npx, "-y" | "--yes", wanted, *arguments]:
            package = PACKAGE.fullmatch(wanted)
        case _:
            return command
    # npx prefers the project's own copy, and the registry's package of that name may be a stranger's.
    if not package or os.path.exists(folder / "node_modules" / package[1]):  # noqa: ASYNC240, PTH110
        return command
    env = {name: value for name, value in env.items() if VARIABLE.fullmatch(name)}
    key = json.dumps([npx, wanted, env])
    (neutral := settings.HOME / "npx").mkdir(exist_ok=True)
    # Two first installs at once break each other.
    async with filelock.AsyncFileLock(neutral / f"{package[2]}.lock", run_in_executor=False, thread_local=False):
        program, found_at = _programs.get(key, (None, 0))
        if not program or not program.exists() or time.monotonic() - found_at > FRESH_SECONDS:
            # Not in the task's folder, whose .npmrc could name a registry and so run code outside.
            path = await _run([npx, "-y", "--package", wanted, "--call", 'echo "$PATH"'], neutral, token, env)
            if not (program := _program_in(path.splitlines()[-1], package[1], package[2])):
                return command
            if known_agent(command).unpacks:
                await _run([str(program), "--version"], neutral, token, env)
            _programs[key] = program, time.monotonic()
    return [str(program), *arguments]


def _program_in(search_path: str, package: str, short_name: str) -> Path | None:
    """Choose as npx does: the package's only program, or the one of its own name."""
    for folder in map(Path, search_path.split(os.pathsep)):
        if folder.name == ".bin" and (manifest := folder.parent / package / "package.json").exists():
            programs = json.loads(manifest.read_bytes()).get("bin", {})
            is_only_one = isinstance(programs, dict) and len(set(programs.values())) == 1
            program = folder / (next(iter(programs)) if is_only_one and short_name not in programs else short_name)
            return program if program.exists() else None
    return None


async def _run(command: list[str], folder: Path, token: str, env: Mapping[str, str]) -> str:
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        process = await DIRECT.spawn(
            command, folder, token, env, stdin=subprocess.DEVNULL, stdout=output, stderr=errors
        )
        try:
            await asyncio.wait([asyncio.create_task(process.wait())], timeout=INSTALL_SECONDS)
        finally:
            if process.returncode is None:
                await asyncio.to_thread(DIRECT.end, token)
        said = output if process.returncode == 0 else errors
        said.seek(0)
        text = said.read().decode(errors="replace").strip()
    if process.returncode != 0:
        raise NotInstalled(joined("\n\n", sentences.NPX_FAILED, text[-2000:]))
    return text
