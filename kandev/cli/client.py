"""What the commands that call a running server share. They run without Django's settings or a data folder."""

import contextlib
import json
import os
import sys
import time
from typing import Any

from kandev.core import http

# Long enough for the server to restart.
PATIENCE_SECONDS = 30
# The server is there, and its answer names the cause.
OUTAGES = (b"NO_SPACE", b"DATABASE_LOCKED")
MAX_ANSWER_BYTES = 2**30


class Client:
    def __init__(self) -> None:
        self.url = os.environ.get("KANDEV_URL", "http://127.0.0.1:8000").rstrip("/")
        self.token = os.environ.get("KANDEV_TOKEN", "").strip()
        self.patience = 0
        if not self.token:
            sys.exit("kandev: Set KANDEV_TOKEN. Make a token in Settings, or with: kandev token NAME")

    def call(self, method: str, route: str, **options: Any) -> Any:
        """Call the API, with retries. Prompts and tasks carry ids, and a spare session does no harm."""
        deadline = time.monotonic() + self.patience
        request = http.Request(method, self.url + route, {"Authorization": f"Bearer {self.token}"}, **options)
        while True:
            with contextlib.suppress(http.NoAnswer, ValueError):
                response = http.call(request, seconds=60, max_bytes=MAX_ANSWER_BYTES)
                if response.status < 500 or any(code in response.body for code in OUTAGES):
                    answer = json.loads(response.body)
                    break
            if time.monotonic() >= deadline:
                sys.exit(f"kandev: Kandev does not answer at {self.url}. Start it, or set KANDEV_URL.")
            time.sleep(1)
        if response.status >= 400:
            sys.exit(f"kandev: {answer.get('error')} ({method} {route})")
        self.patience = PATIENCE_SECONDS
        return answer

    def fetch_all(self, route: str, key: str, **query: Any) -> list[dict[str, Any]]:
        """Fetch all the pages of a list. A row that a newer one pushes onto the next page counts once."""
        rows: dict[str, Any] = {}
        offset, total = 0, 1
        while offset < total:
            page = self.call("GET", route, params=query | {"limit": 100, "offset": offset})
            rows |= {row["id"]: row for row in page[key]}
            offset, total = offset + page["limit"], page["total"]
        return list(rows.values())


def named(kind: str, name: str | None, rows: list[dict[str, Any]], option: str = "") -> dict[str, Any]:
    """Pick the row with this id or name or, with no name, the only row. Exit with the choices otherwise."""
    found = rows
    if name is not None:
        exact = [row for row in rows if name in (row["id"], row["name"])]
        found = exact or [row for row in rows if row["name"].casefold() == name.casefold()]
    if len(found) == 1:
        return found[0]
    if not rows:
        sys.exit(f"kandev: This account has no {kind}. An admin adds one in Settings.")
    problem = f"No {kind} is named “{name}”." if not found else f"More than one {kind} fits."
    choices = ", ".join(f"{row['name']} ({row['id']})" for row in found or rows)
    sys.exit(printable(f"kandev: {problem} Give --{option or kind} a name or an id from: {choices}"))


def text_of(argument: str) -> str:
    """Return the argument, or standard input for a dash."""
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig") if argument == "-" else argument
    except UnicodeDecodeError:
        sys.exit("kandev: Standard input is not UTF-8 text. Convert it, for example with iconv.")


def printable(text: str) -> str:
    """Put untrusted text on one line, without terminal codes."""
    return "".join(character if character.isprintable() else " " for character in text)
