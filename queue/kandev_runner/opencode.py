"""What OpenCode tells only its own HTTP server: that it is waiting to retry a request, for up to 24 days."""

import contextlib
import json
from base64 import b64encode
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil

from kandev.core import http
from kandev_execution.executors import Executor
from kandev_execution.network.listeners import listening_at
from kandev_runner.failures import Failure

# Its own back-off stays below this, and so does a provider's limit per minute.
LONGEST_WAIT = timedelta(seconds=60)


def find_port(pid: int) -> int | None:
    """Find the server's port. The process may be npx or the sandbox, with OpenCode below it."""
    with contextlib.suppress(psutil.Error):
        first = psutil.Process(pid)
        for process in (first, *first.children(recursive=True)):
            # The project's own servers are among its children, and must not be sent its password.
            if "opencode" in process.name():
                for address, port in listening_at(process):
                    if ":" not in address:
                        return port
    return None


def fetch_long_wait(executor: Executor, port: int, folder: Path, env: Mapping[str, str]) -> Failure | None:
    """Return the refusal that the turn or one of its subagents is waiting out, if the wait is long."""
    login = f"{env.get('OPENCODE_SERVER_USERNAME', 'opencode')}:{env.get('OPENCODE_SERVER_PASSWORD', '')}"
    headers = {"Authorization": f"Basic {b64encode(login.encode()).decode()}"}
    url = f"http://127.0.0.1:{port}/session/status"
    request = http.Request(
        "GET", url, headers, {"directory": str(folder)}, use_proxy=False, open_socket=executor.open_socket
    )
    with contextlib.suppress(http.NoAnswer, OSError, ValueError, OverflowError, AttributeError):
        for status in json.loads(http.call(request, seconds=2, max_bytes=2**20).body).values():
            match status:
                case {"type": "retry", "message": str(words), "next": int(milliseconds) | float(milliseconds)}:
                    retry_at = datetime.fromtimestamp(milliseconds / 1000, UTC)
                    if retry_at > datetime.now(UTC) + LONGEST_WAIT:
                        return Failure(words, kind="rate_limit", resets_at=retry_at)
    return None
