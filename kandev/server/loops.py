"""The background work that shares the server's event loop."""

from functools import wraps

from kandev.core.database import ahead_of_writes
from kandev.core.wakeups import listening
from kandev.server.lifecycle import Loop
from kandev.server.takeover import RESUMED_TOPIC, is_suspended
from kandev_forges.pull_requests import keep_following
from kandev_minutes.writer import keep_writing
from kandev_notifications.sender import keep_sending
from kandev_recordings.retention import sweep_hourly
from kandev_recordings.transcription.supervisor import supervise
from kandev_routing.automation import run_rules
from kandev_schedules import scheduler as schedules
from kandev_workflow.clock import keep_time
from kandev_workflow.order_loop import keep_order
from kandev_workflow.sweep import keep_sweeping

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
    keep_time,
    *map(once_resumed, [keep_sweeping, run_rules, keep_sending, keep_order, keep_following]),
]
# These run in `kandev serve` alone. On several machines, `kandev transcriber` does their work.
FOR_RECORDINGS: list[Loop] = [supervise, keep_writing, once_resumed(sweep_hourly)]
