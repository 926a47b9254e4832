"""The background work that shares the server's event loop."""

from kandev.server.running import Loop, path_of
from kandev_minutes.writing import keep_writing
from kandev_notifications.sending import keep_sending
from kandev_recordings.retention import sweep_hourly
from kandev_recordings.transcription.supervisor import supervise
from kandev_routing.automation import run_rules
from kandev_schedules import running as schedules
from kandev_workflow.clock import keep_time
from kandev_workflow.order.keeping import keep_order
from kandev_workflow.shipping.pull_requests import keep_following
from kandev_workflow.sweeping import keep_sweeping

# These run wherever agents do, beside their supervisor.
BESIDE_AGENTS: list[Loop] = [
    keep_sweeping,
    run_rules,
    schedules.keep_running,
    keep_sending,
    keep_time,
    keep_order,
    keep_following,
]
# These run in `kandev serve` alone. On several machines, `kandev transcriber` does their work.
FOR_RECORDINGS: list[Loop] = [supervise, sweep_hourly, keep_writing]

# The same by dotted path, as release 1 had them.
RUNNER_LOOPS, TRANSCRIBER_LOOPS = list(map(path_of, BESIDE_AGENTS)), list(map(path_of, FOR_RECORDINGS))
