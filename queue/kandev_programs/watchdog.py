"""Ends a program's family if the server is killed. Until then it is only a `sh` that waits on a pipe."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from django.conf import settings

from kandev_execution import processes


@asynccontextmanager
async def watched(token: str) -> AsyncIterator[None]:
    watchdog = await asyncio.create_subprocess_exec(
        *("sh", "-c", 'read line || exec "$@"', "watchdog"),
        *(sys.executable, "-P", "-m", __name__, settings.HOME, token),
        env=processes.inherited(),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield
    finally:
        await watchdog.communicate(b"\n")


if __name__ == "__main__":
    settings.configure(HOME=Path(sys.argv[1]))
    processes.end_family(sys.argv[2])
