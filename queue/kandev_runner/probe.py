"""The Test button: start an agent in an empty folder, and say what is wrong."""

import asyncio
import tempfile
from pathlib import Path
from typing import Any

from kandev.core.text import new_id
from kandev_runner.agent import Agent
from kandev_runner.pipe import AgentError, Launch, Pipe


def try_agent(launch: Launch) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        try:
            agent = asyncio.run(_start_and_end(launch, Path(folder)))
        except AgentError as error:
            return {"ok": False, "error": str(error), "models": [], "modes": []}
    return {"ok": True, "error": None, "models": list(agent.model.names), "modes": list(agent.mode.names)}


async def _start_and_end(launch: Launch, folder: Path) -> Agent:
    agent = Agent(await Pipe.open(launch, folder, new_id()), folder)
    try:
        await agent.start()
    finally:
        await agent.close()
    return agent
