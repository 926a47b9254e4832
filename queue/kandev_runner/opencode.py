"""What OpenCode tells only its own HTTP server.

It may wait up to 24 days to retry a request. It sends no permission request of a subagent's over ACP, and it drops
the answer to any other if one call to this server fails. Each of these would hold its turn open.
"""

import contextlib
import json
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import psutil
from acp import schema

from kandev.core import http
from kandev.core.text import storable_json
from kandev_execution.executors import Executor
from kandev_execution.network.listeners import listening_at
from kandev_runner.failures import Failure
from kandev_runner.stuck_requests import StuckRequest

# Its own back-off stays below this, and so does a provider's limit per minute.
LONGEST_WAIT = timedelta(seconds=60)
# A request for an edit holds its whole diff.
MAX_ANSWER_BYTES = 32 * 2**20
KINDS: dict[str, schema.ToolKind] = {"bash": "execute", "edit": "edit", "read": "read", "webfetch": "fetch"}
OPTIONS = [
    schema.PermissionOption(option_id="once", name="Allow once", kind="allow_once"),
    schema.PermissionOption(option_id="always", name="Always allow", kind="allow_always"),
    schema.PermissionOption(option_id="reject", name="Reject", kind="reject_once"),
]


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


@dataclass(frozen=True)
class Server:
    executor: Executor
    port: int
    folder: Path
    env: Mapping[str, str] = field(repr=False)

    def fetch_long_wait(self) -> Failure | None:
        """Return the refusal that the turn or one of its subagents is waiting out, if the wait is long."""
        with contextlib.suppress(ValueError, OverflowError, AttributeError):
            for status in self._call("GET", "/session/status").values():
                match status:
                    case {"type": "retry", "message": str(words), "next": int(milliseconds) | float(milliseconds)}:
                        retry_at = datetime.fromtimestamp(milliseconds / 1000, UTC)
                        if retry_at > datetime.now(UTC) + LONGEST_WAIT:
                            return Failure(words, kind="rate_limit", resets_at=retry_at)
        return None

    def fetch_stuck_requests(self) -> list[StuckRequest]:
        listed, found = self._call("GET", "/permission"), []
        for request in listed if isinstance(listed, list) else ():
            match request:
                case {"id": str(key), "permission": str(tool), "patterns": list(patterns), "metadata": dict(facts)}:
                    call = schema.ToolCallUpdate(
                        tool_call_id=key,
                        title=str(facts.get("command") or " ".join(map(str, [tool, *patterns]))),
                        kind=KINDS.get(tool, "other"),
                        raw_input=facts,
                    )
                    found.append(StuckRequest(key, call, OPTIONS, partial(self._send_answer, key)))
        return found

    def _send_answer(self, key: str, chosen: str | None) -> None:
        self._call("POST", f"/permission/{quote(key, safe='')}/reply", {"reply": chosen or "reject"})

    def _call(self, method: str, path: str, body: Any = None) -> Any:
        """Return the JSON of the answer, or None if there is none."""
        name = self.env.get("OPENCODE_SERVER_USERNAME", "opencode")
        login = b64encode(f"{name}:{self.env.get('OPENCODE_SERVER_PASSWORD', '')}".encode()).decode()
        request = http.Request(
            method,
            f"http://127.0.0.1:{self.port}{path}",
            {"Authorization": f"Basic {login}"},
            {"directory": str(self.folder)},
            body,
            use_proxy=False,
            open_socket=self.executor.open_socket,
        )
        with contextlib.suppress(http.NoAnswer, OSError, ValueError, RecursionError):
            return storable_json(json.loads(http.call(request, seconds=2, max_bytes=MAX_ANSWER_BYTES).body))
        return None
