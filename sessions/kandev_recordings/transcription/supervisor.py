"""Starts a transcriber process while there are jobs, so that an idle server holds no model."""

import asyncio
import contextlib
import logging
from asyncio.subprocess import PIPE, Process

from django.db import transaction

from kandev.core.database import in_database
from kandev.core.text import new_id
from kandev.core.wakeups import announce, listening
from kandev_recordings.models import TOPIC, Job
from kandev_recordings.transcription import jobs
from kandev_recordings.transcription.transcriber import KANDEV, NO_MODEL

logger = logging.getLogger(__name__)

POLL_SECONDS = 5
MODEL_RETRY_SECONDS = 60


async def supervise() -> None:
    with listening(TOPIC) as listener:
        while True:
            if not await in_database(lambda: jobs.due().exists()):
                await listener.wait(POLL_SECONDS)
            elif await _run_child() == NO_MODEL:
                # The child's own wake-ups are no reason to try again. A new job is.
                await listener.wait(0.01)
                await listener.wait(MODEL_RETRY_SECONDS)
            else:
                await asyncio.sleep(1)


async def _run_child() -> int:
    worker = new_id()
    # The child ends when its stdin closes, which also happens if this process is killed.
    child = await asyncio.create_subprocess_exec(*KANDEV, "transcribe_jobs", worker, stdin=PIPE, stdout=PIPE)
    assert child.stdout
    try:
        async for topics in child.stdout:
            await in_database(announce, *topics.decode(errors="replace").split())
        status = await child.wait()
    finally:
        await _stop(child)
    if status in (0, NO_MODEL):
        return status
    logger.warning("The transcriber ended unexpectedly", extra={"status": status})
    return NO_MODEL if await in_database(_record_crash, worker, status) else status


async def _stop(child: Process) -> None:
    assert child.stdin
    child.stdin.close()
    try:
        await asyncio.wait_for(child.wait(), 10)
    except TimeoutError:
        with contextlib.suppress(ProcessLookupError):
            child.kill()


@transaction.atomic
def _record_crash(worker: str, status: int) -> bool:
    """Free the crashed child's job. Return True if it crashed while loading the model."""
    jobs.release(worker, crashed=True)
    loading = Job.objects.filter(waits_for_model=True).exists()
    if loading:
        jobs.save_model_status(f"The transcriber ended with status {status} while loading it. Is there enough memory?")
    return loading
