"""`kandev new`: create a task, and put an agent to work on it."""

import argparse
import sys
import uuid
from typing import Any

from kandev.cli.client import Client, named, text_of


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "kandev new", description="Create a task through KANDEV_URL and KANDEV_TOKEN, and print its id."
    )
    parser.add_argument("title", nargs="?", help="not needed with --from")
    parser.add_argument("--from", dest="source", metavar="URL", help="an issue, or a pull request to continue")
    parser.add_argument("--workspace", metavar="NAME", help="its name or id; not needed if there is only one")
    parser.add_argument("--agent", metavar="NAME", help="its name or id; for a prompt, by default the one used last")
    parser.add_argument("--prompt", metavar="TEXT", help="the first prompt, or - to read standard input")
    parser.add_argument("--model", metavar="ID", default="", help="the model for the first prompt")
    parser.add_argument("--effort", metavar="LEVEL", default="", help="its reasoning effort, such as high")
    parser.add_argument("--plan", action="store_true", help="have the agent plan, then wait for approval")
    parser.add_argument("--base", metavar="BRANCH", default="", help="the branch to cut the task's worktree from")
    options = parser.parse_args(arguments)
    if options.title is None and options.source is None:
        parser.error("give a title, or --from")
    if options.prompt is None and (options.model or options.effort or options.plan):
        parser.error("--model, --effort and --plan go with --prompt")

    body: dict[str, Any] = {"base_branch": options.base, "request_id": str(uuid.uuid4())}
    body |= {
        name: value for name, value in [("title", options.title), ("from_url", options.source)] if value is not None
    }
    if options.prompt is not None:
        body |= {"prompt": text_of(options.prompt), "model": options.model, "effort": options.effort}
        body |= {"plan_mode": options.plan}
        if not body["prompt"].strip():
            sys.exit("kandev: The prompt is empty, so no task was made.")
    client = Client()
    workspaces = client.fetch_all("/api/workspaces", "workspaces")
    body["workspace_id"] = named("workspace", options.workspace, workspaces)["id"]
    if options.agent is not None:
        agents = client.call("GET", f"/api/workspaces/{body['workspace_id']}/agents")["agents"]
        body["agent_id"] = named("agent", options.agent, agents)["id"]
    print(client.call("POST", "/api/tasks", json=body)["id"])
