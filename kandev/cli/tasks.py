"""`kandev tasks`: list tasks, newest first."""

import argparse
import json
import signal
from operator import itemgetter
from typing import Any

from kandev.cli.client import Client, named, printable


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("kandev tasks", description="List tasks through KANDEV_URL and KANDEV_TOKEN.")
    parser.add_argument("--workspace", metavar="NAME", help="only those of this workspace")
    parser.add_argument("--archived", action="store_true", help="the archived ones, in place of the others")
    parser.add_argument("--json", action="store_true", help="print an array of objects")
    options = parser.parse_args(arguments)

    client = Client()
    workspaces = client.fetch_all("/api/workspaces", "workspaces")
    if options.workspace is not None:
        workspaces = [named("workspace", options.workspace, workspaces)]
    tasks = [task for workspace in workspaces for task in tasks_of(client, workspace, archived=options.archived)]
    tasks.sort(key=itemgetter("created_at"), reverse=True)
    # End quietly when the reader has had enough, as `head` soon has.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if options.json:
        print(json.dumps(tasks, indent=2))
    elif tasks:
        print(table(tasks))


def tasks_of(client: Client, workspace: dict[str, Any], *, archived: bool) -> list[dict[str, Any]]:
    steps = {step["id"]: step["name"] for step in workspace["steps"]}
    return [
        task
        | {"workspace": workspace["name"], "step": steps.get(task["step_id"], "")}
        | {"url": f"{client.url}/tasks/{task['id']}"}
        for task in client.fetch_all("/api/tasks", "tasks", workspace_id=workspace["id"], archived=archived)
    ]


def table(tasks: list[dict[str, Any]]) -> str:
    """Format a line for each task, which starts with its id. One that is held up ends with the reason."""
    rows = [
        [
            *(task["id"], task["workspace"], task["step"], task["status"]["state"]),
            *(f"{task['queued_prompt_count']} queued", task["title"]),
            task["status"]["reason"] if task["status"]["state"] in ("needs_you", "waiting") else "",
        ]
        for task in tasks
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(printable("  ".join(map(str.ljust, row, widths))).rstrip() for row in rows)
