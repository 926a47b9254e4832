"""Who hears about a change to a queue."""

import logging
from dataclasses import dataclass

from kandev.core.wakeups import announce
from kandev_sessions.identity import SessionIdentity
from kandev_tasks.workspaces import workspace_topic

logger = logging.getLogger(__name__)

# A turn was opened, and may need a runner.
RUNNER_TOPIC = "runner"
# There may be files that nothing refers to, or a pending move with no turn left to wait for.
SWEEP_TOPIC = "sweep"
# A queue's timer has changed, a limit has ended, or a step may have room.
CLOCK_TOPIC = "clock"
# A task is due to be merged, or one that others wait for may be finished or gone.
MERGE_LOOP_TOPIC = "merge-loop"


def status_topic(identity: SessionIdentity) -> str:
    return f"status:{identity.session_incarnation_id}"


def turn_topic(identity: SessionIdentity) -> str:
    """Return the topic that wakes the worker of this session."""
    return f"turn:{identity.session_incarnation_id}"


def roster_topic(workspace_id: str) -> str:
    """Return the topic that is announced when one of the workspace's tasks is created or deleted."""
    return f"roster:{workspace_id}"


@dataclass(frozen=True)
class QueueEvent:
    """A change to one session's queue or, with `task_id` alone, to a task's count of prompts."""

    workspace_id: str
    session: SessionIdentity | None = None
    task_id: str = ""


def publish(event: QueueEvent) -> None:
    if event.session:
        announce(status_topic(event.session), workspace_topic(event.workspace_id))
    elif event.task_id:
        announce(workspace_topic(event.workspace_id))
    else:
        logger.error("Dropped a queue event that names no session and no task", extra={"operation": "publish"})
