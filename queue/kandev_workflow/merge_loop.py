"""The loop that works the merge lines and starts the tasks that waited. Any number of processes may run it at once."""

from django.utils import timezone

from kandev.core.database import in_thread
from kandev.core.rounds import run_each
from kandev.core.wakeups import listening
from kandev_queue.events import MERGE_LOOP_TOPIC
from kandev_workflow.attempts.kept_attempt import keep_merged_attempts, keep_pushed_attempts
from kandev_workflow.dependencies import update_waits
from kandev_workflow.merge_line import advance_lines, next_retry
from kandev_workflow.retests import next_retest, retest_edited

POLL_SECONDS = 60


def run_round() -> float:
    """Do all that is due, and return the seconds until the next round."""
    began = timezone.now()
    run_each(keep_merged_attempts, keep_pushed_attempts, advance_lines, retest_edited, update_waits)
    due = filter(None, [next_retry(began), next_retest(began)])
    return min([POLL_SECONDS, *((each - timezone.now()).total_seconds() for each in due)])


async def run_merge_loop() -> None:
    with listening(MERGE_LOOP_TOPIC) as listener:
        while True:
            await listener.wait(await in_thread(run_round))
