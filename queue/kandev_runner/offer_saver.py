"""Saves the models, efforts and commands that a worker's agent offers, whenever they change."""

import asyncio
from typing import Any

from kandev_queue.session_queue import Queue
from kandev_runner.agent import Agent
from kandev_runner.offers import save_offer
from kandev_runner.writer import Writer


class OfferSaver:
    agent: Agent

    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self.changed = asyncio.Event()
        self.saved: dict[str, Any] = {}

    async def follow(self, agent: Agent) -> None:
        """Save this agent's offer now, and again when it announces its commands, often during its first turn."""
        self.agent, agent.on_commands = agent, self.changed.set
        await self._save()

    async def keep_saving(self) -> None:
        while await self.changed.wait():
            self.changed.clear()
            await self._save()

    async def _save(self) -> None:
        if (offered := self.agent.offered) != self.saved:
            self.saved = offered
            await self.writer.do(_write, offered)


def _write(queue: Queue, offered: dict[str, Any]) -> None:
    save_offer(queue.session.agent_id or "", queue.task.workspace_id, offered)
