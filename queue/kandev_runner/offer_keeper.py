"""A worker's part in `offers`: it saves what its agent offers whenever that has changed."""

import asyncio
from typing import Any

from kandev_queue.queues import Queue
from kandev_runner.agent import Agent
from kandev_runner.offers import save_offer
from kandev_runner.writer import Ledger


class OfferKeeper:
    agent: Agent

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.has_news = asyncio.Event()
        self.saved: dict[str, Any] = {}

    async def follow(self, agent: Agent) -> None:
        """An agent tells its commands when it likes, often during its first turn."""
        self.agent, agent.on_commands = agent, self.has_news.set
        await self._save()

    async def keep_saving(self) -> None:
        while await self.has_news.wait():
            self.has_news.clear()
            await self._save()

    async def _save(self) -> None:
        if (offered := self.agent.offered) != self.saved:
            self.saved = offered
            await self.ledger.do(_write, offered)


def _write(queue: Queue, offered: dict[str, Any]) -> None:
    save_offer(queue.session.agent_id or "", queue.task.workspace_id, offered)
