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
    parser.add_argument(
        "--try",
        dest="attempts",
        metavar="AGENT[,MODEL[,EFFORT]]",
        action="append",
        help="in place of --agent, two to five times: an attempt for each, whose ids are all printed",
    )
    parser.add_argument("--step", metavar="NAME", help="by default the first; with --try, the first to start an agent")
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
    if options.attempts and (options.agent or options.model or options.effort):
        parser.error("--try names its own agent, model and effort")
    if options.attempts and not 2 <= len(options.attempts) <= 5:
        parser.error("give --try two to five times")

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
    workspace = named("workspace", options.workspace, workspaces)
    body["workspace_id"] = workspace["id"]
    if options.step is not None:
        body["step_id"] = named("step", options.step, workspace["steps"])["id"]
    if options.agent is not None or options.attempts:
        agents = client.call("GET", f"/api/workspaces/{workspace['id']}/agents")["agents"]
        if options.attempts:
            body["attempts"] = [attempt_of(each, agents) for each in options.attempts]
        else:
            body["agent_id"] = named("agent", options.agent, agents)["id"]
    tasks = [client.call("POST", "/api/tasks", json=body)]
    if options.attempts:
        tasks = client.call("GET", f"/api/tasks/{tasks[0]['id']}/attempts")["attempts"]
    print(*(task["id"] for task in tasks), sep="\n")


def attempt_of(text: str, agents: list[dict[str, Any]]) -> dict[str, str]:
    """Parse a value of --try. An agent's whole name wins, since it may have a comma of its own."""
    name, *rest = [text] if any(agent["name"] == text for agent in agents) else text.split(",", 2)
    agent = named("agent", name, agents, option="try")
    return {"agent_id": agent["id"], **dict(zip(("model", "effort"), rest, strict=False))}
