"""The background work that shares the server's event loop."""

from functools import wraps

from kandev.core.database import ahead_of_writes
from kandev.core.wakeups import listening
from kandev.server.lifecycle import Loop
from kandev.server.takeover import RESUMED_TOPIC, is_suspended
from kandev_forges.poller import keep_polling
from kandev_minutes.writer import keep_writing
from kandev_notifications.sender import keep_sending
from kandev_recordings.retention import sweep_hourly
from kandev_recordings.transcription.supervisor import supervise
from kandev_routing.automation import run_rules
from kandev_schedules import scheduler as schedules
from kandev_search.indexer import keep_indexing
from kandev_workflow.clock import run_clock
from kandev_workflow.merge_loop import run_merge_loop
from kandev_workflow.sweep import run_sweep_loop

POLL_SECONDS = 5


def once_resumed(loop: Loop) -> Loop:
    """Hold a loop back in a restored copy. Any loop that acts outside the database, unasked, needs this."""

    @wraps(loop)
    async def wait_and_run() -> None:
        with listening(RESUMED_TOPIC) as listener:
            while await ahead_of_writes(is_suspended):
                await listener.wait(POLL_SECONDS)
        await loop()

    return wait_and_run


# These run wherever agents do, beside their supervisor. `take_over` leaves the first two nothing to do.
BESIDE_AGENTS: list[Loop] = [
    schedules.keep_running,
    run_clock,
    keep_indexing,
    *map(once_resumed, [run_sweep_loop, run_rules, keep_sending, run_merge_loop, keep_polling]),
]
# These run in `kandev serve` alone. On several machines, `kandev transcriber` does their work.
FOR_RECORDINGS: list[Loop] = [supervise, keep_writing, once_resumed(sweep_hourly)]
