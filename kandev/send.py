"""`kandev send`: a REST client. It needs no data folder, so it runs without Django's settings."""

import argparse
import os
import sys
import time
import uuid
from typing import Any
from urllib.parse import quote

import requests

POLL_SECONDS = 0.25
# Long enough for the server to restart.
PATIENCE_SECONDS = 30


class Client:
    def __init__(self) -> None:
        self.url = os.environ.get("KANDEV_URL", "http://127.0.0.1:8000").rstrip("/")
        self.token = os.environ.get("KANDEV_TOKEN", "").strip()
        self.patience = 0
        if not self.token:
            sys.exit("kandev: Set KANDEV_TOKEN. Make a token in Settings, or with: kandev token NAME")

    def call(self, method: str, route: str, **options: Any) -> Any:
        """Every call here is safe to repeat: the one write carries a client_queue_id."""
        deadline = time.monotonic() + self.patience
        headers = {"Authorization": f"Bearer {self.token}"}
        while True:
            try:
                response = requests.request(method, self.url + route, headers=headers, timeout=60, **options)
                if response.status_code < 500:
                    answer = response.json()
                    break
            except (requests.RequestException, UnicodeError):
                pass
            if time.monotonic() >= deadline:
                sys.exit(f"kandev: Kandev does not answer at {self.url}. Start it, or set KANDEV_URL.")
            time.sleep(1)
        if not response.ok:
            sys.exit(f"kandev: {answer.get('error')} ({method} {route})")
        self.patience = PATIENCE_SECONDS
        return answer


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("kandev send", description="Queue a prompt through KANDEV_URL and KANDEV_TOKEN.")
    parser.add_argument("task", help="the task's id, as at the end of its page's address")
    parser.add_argument("prompt", help="the text, or - to read standard input")
    parser.add_argument("--wait", action="store_true", help="print the answer, and fail if the turn does")
    options = parser.parse_args(arguments)
    try:
        content = sys.stdin.buffer.read().decode("utf-8-sig") if options.prompt == "-" else options.prompt
    except UnicodeDecodeError:
        sys.exit("kandev: Standard input is not UTF-8 text. Convert it, for example with iconv.")

    client = Client()
    session_id = client.call("GET", f"/api/tasks/{quote(options.task, safe='')}")["current_session_id"]
    if session_id is None:
        sys.exit("kandev: This task has no session yet. Open its page and choose an agent.")
    route = f"/api/sessions/{session_id}"
    body = {
        "session_incarnation_id": client.call("GET", route)["queue_incarnation_id"],
        "client_queue_id": str(uuid.uuid4()),
        "content": content,
    }
    entry = client.call("POST", f"{route}/queue", json=body)
    if options.wait:
        follow(client, route, body["client_queue_id"])
    else:
        print(entry["id"])


def follow(client: Client, route: str, client_queue_id: str) -> None:
    cursor, pause = 0, None
    printed: dict[int, int] = {}
    while True:
        # Read before the messages, so that a closed turn's last words are among them.
        receipt = client.call("GET", f"{route}/queue/receipt", params={"client_queue_id": client_queue_id})
        turn = receipt["turn"]
        if receipt["state"] == "removed":
            sys.exit("kandev: The prompt was removed from the queue.")
        if turn is None:
            status = client.call("GET", f"{route}/queue")
            if status["paused_reason"] not in (None, pause):
                print(
                    f"kandev: The queue is paused ({status['paused_reason']}). {status['paused_detail']}",
                    file=sys.stderr,
                )
            pause = status["paused_reason"]
        else:
            cursor = print_news(client, turn, cursor, printed)
            if turn["outcome"]:
                print(end="\n" if printed and sys.stdout.isatty() else "")
                sys.exit(None if turn["outcome"] == "completed" else f"kandev: The turn ended as {turn['outcome']}.")
        time.sleep(POLL_SECONDS)


def print_news(client: Client, turn: dict[str, Any], cursor: int, printed: dict[int, int]) -> int:
    """Answers go to standard output, and notices and permission requests to standard error."""
    messages: dict[int, Any] = {}
    page = {"cursor": cursor, "more": True}
    while page["more"]:
        query = {"after": page["cursor"], "turn_generation": turn["generation"]}
        answer = page = client.call("GET", f"/api/sessions/{turn['session_id']}/messages", params=query)
        messages |= {message["id"]: message for message in answer["messages"]}
    for key, message in sorted(messages.items()):
        if message["kind"] == "answer":
            gap = "\n\n" if key not in printed and any(printed.values()) else ""
            print(gap + message["text"][printed.get(key, 0) :], end="", flush=True)
            printed[key] = len(message["text"])
        elif message["kind"] == "notice":
            print(f"kandev: {message['text']}", file=sys.stderr)
        elif message["kind"] == "permission" and message["status"] == "pending":
            print(f"kandev: Waiting for permission on the task's page: {message['text']}", file=sys.stderr)
    return page["cursor"]
