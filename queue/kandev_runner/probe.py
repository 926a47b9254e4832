"""The Test button: start an agent in an empty folder, and say what is wrong."""

import asyncio
import re
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from django.utils.translation import gettext as _

from kandev.core.text import new_id
from kandev_runner.agent import Agent
from kandev_runner.pipe import AgentError, Launch, Pipe


def try_agent(launch: Launch) -> dict[str, Any]:
    async def last_report() -> dict[str, Any]:
        return [report async for report in watch_agent_start(launch)][-1]

    return asyncio.run(last_report())


async def watch_agent_start(launch: Launch) -> AsyncIterator[dict[str, Any]]:
    """Each second's `seconds`, `answered` and `output`, and then the result, which has `ok`. Cancel it to give up."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            agent = Agent(await Pipe.open(launch, Path(folder), new_id()), Path(folder))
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
        except AgentError as error:
            yield {"ok": False, "error": str(error), "models": [], "modes": []}
            return
    yield {"ok": True, "error": None, "models": list(agent.model.names), "modes": list(agent.mode.names)} | _age(agent)


def _age(agent: Agent) -> dict[str, str]:
    version = agent.info.version[:50] if agent.info else ""
    if tuple(map(int, re.findall(r"\d+", version))) >= agent.dialect.node_22_since:
        return {}
    text = _("Its version, %s, is old. Newer ones need Node.js 22, and on an older Node.js, npx takes an old one.")
    return {"warning": text % version}
