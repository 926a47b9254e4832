"""`kandev send`: queue a prompt, and follow its turn."""

import argparse
import re
import sys
import time
import uuid
from typing import Any
from urllib.parse import parse_qs, quote

from kandev.cli.client import Client, text_of

POLL_SECONDS = 0.25
ADDRESS = re.compile(r"(?P<server>https?://[^/?#]+)?[^?#]*?/tasks/(?P<task>[^/?#]+)[^?#]*(\?(?P<query>[^#]*))?(#.*)?")
HOLDS = {
    "not_current": "Waiting for the prompt's session to be the task's current one.",
    "other_turn": "Waiting for the work in another of the task's sessions.",
}


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("kandev send", description="Queue a prompt through KANDEV_URL and KANDEV_TOKEN.")
    parser.add_argument("task", help="the task's id, or its page's address")
    parser.add_argument("prompt", help="the text, or - to read standard input")
    parser.add_argument("--wait", action="store_true", help="print the answer, and fail if the turn does")
    parser.add_argument(
        "--shell", action="store_true", help="run it in Shell, once the task's agent has nothing to start"
    )
    options = parser.parse_args(arguments)
    content = text_of(options.prompt)

    client = Client()
    task_id, session_id = read_address(client, options.task)
    session = choose_session(client, task_id, shell=options.shell, session_id=session_id)
    route = f"/api/sessions/{session['id']}"
    body = {
        "session_incarnation_id": session["queue_incarnation_id"],
        "client_queue_id": str(uuid.uuid4()),
        "content": content,
        "aside": options.shell,
    }
    entry = client.call("POST", f"{route}/queue", json=body)
    if options.wait:
        follow(client, route, body["client_queue_id"])
    else:
        print(entry["id"])


def read_address(client: Client, task: str) -> tuple[str, str]:
    """Return the ids of the task, and of the session if the address names one."""
    if "/" not in task:
        return task, ""
    if not (address := ADDRESS.fullmatch(task.strip())):
        sys.exit("kandev: That is not a task's address, which has /tasks/ and then the task's id.")
    # A pasted address never decides who gets the token.
    if address["server"] and server_of(address["server"]) != server_of(client.url):
        print(f"kandev: Looking for this task at {client.url}. For another server, set KANDEV_URL.", file=sys.stderr)
    return address["task"], parse_qs(address["query"] or "").get("session", [""])[0]


def server_of(url: str) -> str:
    return url.lower().replace("//localhost", "//127.0.0.1")


def choose_session(client: Client, task_id: str, *, shell: bool, session_id: str) -> Any:
    """Pick the agent session that was current last. Shell, current during a test step, would run prose as a script."""
    route = f"/api/tasks/{quote(task_id, safe='')}/sessions"
    sessions = client.call("GET", route, params={"limit": 100})["sessions"]
    wanted = [session for session in sessions if (session["agent_id"] == "shell") == shell]
    if shell:
        return wanted[0] if wanted else client.call("POST", route, json={"agent_id": "shell", "current": False})
    if not sessions:
        sys.exit("kandev: This task has no such session yet. Open its page and choose an agent.")
    if session_id and session_id not in [session["id"] for session in wanted]:
        sys.exit("kandev: That address names Shell or a deleted session. Use --shell, or leave out ?session=.")
    session = next((session for session in wanted if session["id"] == session_id), (wanted or sessions)[0])
    if not session["is_current"]:
        print("kandev: The task is in another session now. The prompt waits until its own is current.", file=sys.stderr)
    return session


def why_held(status: dict[str, Any]) -> str:
    if status["paused_reason"]:
        return f"The queue is paused ({status['paused_reason']}). {status['paused_detail']}"
    if not status["auto_run"]:
        return "Auto-run is off. Turn it on in the task's page."
    return HOLDS.get((status.get("hold") or {}).get("reason", ""), "")


def follow(client: Client, route: str, client_queue_id: str) -> None:
    cursor, hold = 0, ""
    printed: dict[int, int] = {}
    while True:
        # Read before the messages, so that a closed turn's last words are among them.
        receipt = client.call("GET", f"{route}/queue/receipt", params={"client_queue_id": client_queue_id})
        turn = receipt["turn"]
        if receipt["state"] == "removed":
            sys.exit("kandev: The prompt was removed from the queue.")
        if turn is None:
            earlier, hold = hold, why_held(client.call("GET", f"/api/sessions/{receipt['session_id']}/queue"))
            if hold not in ("", earlier):
                print(f"kandev: {hold}", file=sys.stderr)
        else:
            cursor = print_new_messages(client, turn, cursor, printed)
            if turn["outcome"]:
                print(end="\n" if printed and sys.stdout.isatty() else "")
                sys.exit(None if turn["outcome"] == "completed" else f"kandev: The turn ended as {turn['outcome']}.")
        time.sleep(POLL_SECONDS)


def print_new_messages(client: Client, turn: dict[str, Any], cursor: int, printed: dict[int, int]) -> int:
    """Print answers to standard output, and notices and permission requests to standard error. Return the cursor."""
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
