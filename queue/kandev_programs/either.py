"""Runs the two directions of a connection, until one of them ends."""

import asyncio
from collections.abc import Coroutine
from typing import Any


async def until_either(*work: Coroutine[Any, Any, Any]) -> bool:
    """Return whether the first of them ended."""
    tasks = list(map(asyncio.create_task, work))
    try:
        done, _pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
    for task in done:
        task.result()
    return tasks[0] in done
