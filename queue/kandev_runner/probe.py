"""The Test button: start an agent in an empty folder, and say what is wrong."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from django.utils.translation import gettext as _

from kandev.core.database import in_database
from kandev.core.errors import Refusal
from kandev.core.scratch import temporary_folder
from kandev.core.text import new_id
from kandev_execution.bubblewrap import sandbox_problem
from kandev_execution.entry import landlock_version
from kandev_execution.executors import DIRECT, Executor
from kandev_execution.known_agents import known_agent
from kandev_execution.network.allowed_hosts import Gate
from kandev_execution.sandbox import Sandbox
from kandev_execution.shares import stored_shares
from kandev_network.task_hosts import rules_of
from kandev_runner.agent import Agent
from kandev_runner.offers import save_offer
from kandev_runner.pipe import AgentError, Launch, Pipe
from kandev_tasks.models import AgentProfile, Workspace


def trial_sandbox(profile: AgentProfile) -> Sandbox | None:
    """Return a sandbox like a task's, whose folders have yet to be made. Return None if no task would get one."""
    workspaces = list(Workspace.objects.all())
    shares = [set(stored_shares(workspace.shares)) for workspace in workspaces if workspace.sandbox]
    if not shares and (workspaces or sandbox_problem()):
        return None
    everywhere = tuple(set.intersection(*shares)) if shares else ()
    hidden = tuple(Path(workspace.path) for workspace in workspaces)
    return Sandbox(Path(), Path(), everywhere, hidden, gate=_trial_gate(profile, workspaces))


def _trial_gate(profile: AgentProfile, workspaces: list[Workspace]) -> Gate | None:
    """Allow what the agent would reach in every sandboxed workspace."""
    closed = [each for each in workspaces if each.sandbox and each.network != Workspace.Network.HOST]
    if not closed:
        return None if workspaces else Gate(rules_of(Workspace.Network.LISTED, profile.allowed_hosts, []))
    listed = [each for each in closed if each.network == Workspace.Network.LISTED]
    everywhere = set.intersection(*({*each.allowed_hosts, *each.setup_hosts} for each in closed))
    return Gate(rules_of((listed or closed)[0].network, [*profile.allowed_hosts, *everywhere], []))


def try_agent(launch: Launch, sandbox: Sandbox | None = None, agent_id: str = "") -> dict[str, Any]:
    async def last_report() -> dict[str, Any]:
        return [report async for report in watch_agent_start(launch, sandbox, agent_id)][-1]

    return asyncio.run(last_report())


async def watch_agent_start(
    launch: Launch, sandbox: Sandbox | None = None, agent_id: str = ""
) -> AsyncIterator[dict[str, Any]]:
    """Start the agent, and yield its progress each second, then a result that has `ok`. Cancel it to give up.

    Progress has `seconds`, `answered` and `output`. What the agent offers is saved for the profile with this id.
    """
    results = []
    with temporary_folder() as scratch:
        (folder := Path(scratch, "task")).mkdir()
        confined = [replace(sandbox, folder=folder, home=Path(scratch, "home"))] if sandbox else []
        for executor in (DIRECT, *confined):
            async with aclosing(_watch(launch, folder, executor)) as reports:
                async for report in reports:
                    if "ok" not in report:
                        yield report
            results.append(report)
            if not report["ok"]:
                break
        result, *inside = results
        for report in inside:
            result |= await asyncio.to_thread(_sandbox_findings, launch.expanded(), confined[0], report["error"])
    if (offered := result.pop("offered", None)) and agent_id:
        await in_database(save_offer, agent_id, None, offered)
    yield result


def _sandbox_findings(launch: Launch, sandbox: Sandbox, error: str | None) -> dict[str, Any]:
    missing = []
    with suppress(Refusal):
        missing = sandbox.sharing(*stored_shares(launch.shares)).missing_for(launch.command, launch.env, error or "")
    found: dict[str, Any] = {"sandbox": {"ok": not error, "error": error, "missing": list(map(asdict, missing))}}
    if error:
        found["warning"] = _("It does not start in the sandbox. %s") % error
    elif known_agent(launch.command).nests_bubblewrap and landlock_version() < 1:
        found["warning"] = _("This kernel has no Landlock, so in the sandbox it must ask before every command.")
    return found


async def _watch(launch: Launch, folder: Path, executor: Executor) -> AsyncGenerator[dict[str, Any], None]:
    try:
        agent = Agent(await Pipe.open(launch, folder, new_id(), executor), folder)
        starting, seconds = asyncio.create_task(agent.start()), 0
        try:
            while not starting.done():
                yield {"seconds": seconds, "answered": agent.has_answered, "output": agent.pipe.last_output}
                await asyncio.wait([starting], timeout=1)
                seconds += 1
            starting.result()
        finally:
            starting.cancel()
            await agent.close()
    except (AgentError, Refusal) as error:
        yield {"ok": False, "error": str(error), "models": [], "modes": []}
        return
    found = {"models": list(agent.model.names), "modes": list(agent.mode.names), "offered": agent.offered}
    yield {"ok": True, "error": None} | found | _age(agent)


def _age(agent: Agent) -> dict[str, str]:
    version = agent.info.version[:50] if agent.info else ""
    if tuple(map(int, re.findall(r"\d+", version))) >= agent.dialect.node_22_since:
        return {}
    text = _("Its version, %s, is old. Newer ones need Node.js 22, and on an older Node.js, npx takes an old one.")
    return {"warning": text % version}
