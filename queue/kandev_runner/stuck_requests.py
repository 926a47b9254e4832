"""Permission requests on which an agent waits, though it never sent them or has lost their answers."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass

from acp import schema

Ask = Callable[[schema.ToolCallUpdate, list[schema.PermissionOption]], Awaitable[str | None]]

# Until it has waited this long, a request or its answer may still be on its way.
STUCK_SECONDS = 1


@dataclass(frozen=True)
class StuckRequest:
    id: str
    call: schema.ToolCallUpdate
    options: list[schema.PermissionOption]
    # Takes the chosen option, or None for a refusal. It may block.
    send_answer: Callable[[str | None], None]


class StuckRequests:
    """Puts one turn's stuck requests to the same person or rule that answers all others."""

    def __init__(self, ask: Ask) -> None:
        self.ask = ask
        self.first_seen: dict[str, float] = {}
        self.asking: dict[str, asyncio.Task[None]] = {}

    @property
    def has_found_any(self) -> bool:
        return bool(self.first_seen)

    def start_asking(self, requests: Iterable[StuckRequest]) -> None:
        now = time.monotonic()
        for request in requests:
            if now - self.first_seen.setdefault(request.id, now) >= STUCK_SECONDS and request.id not in self.asking:
                task = self.asking[request.id] = asyncio.create_task(self._ask_and_answer(request))
                # The turn's own next write meets the same error.
                task.add_done_callback(lambda task: task.cancelled() or task.exception())

    async def _ask_and_answer(self, request: StuckRequest) -> None:
        await asyncio.to_thread(request.send_answer, await self.ask(request.call, request.options))
        # If this answer is lost too, it is asked again.
        self.first_seen[request.id] = time.monotonic()
        del self.asking[request.id]
