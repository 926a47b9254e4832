"""Stop must end an agent even when the database takes no write: that agent may be what is filling the disk."""

from dataclasses import dataclass

from django.db import DatabaseError

from kandev.core.database import lock_timeout
from kandev.core.outages import log_outage
from kandev.core.wakeups import ORDER, announce
from kandev_queue import controls
from kandev_queue.read_view import viewed_queue
from kandev_sessions.identity import SessionIdentity

PATIENCE_SECONDS = 2


@dataclass(frozen=True)
class Stopped:
    # Whether there was a turn to stop.
    stopped: bool
    # If False, the runner records the Stop before its next write.
    recorded: bool = True


def stop_topic(identity: SessionIdentity) -> str:
    return f"{ORDER}stop:{identity.session_incarnation_id}"


def stop_even_if_locked(identity: SessionIdentity, turn_generation: int | None = None) -> Stopped:
    """Stop the turn. If the database takes no write in time, have its runner end the agent and record that later."""
    try:
        with lock_timeout(PATIENCE_SECONDS):
            return Stopped(controls.stop(identity, turn_generation))
    except DatabaseError as error:
        if not (outage := log_outage(error)):
            raise
    with viewed_queue(identity) as queue:
        turn = queue.turn()
    if turn is None or turn_generation not in (None, turn.generation):
        return Stopped(False)
    announce(stop_topic(identity))
    if not turn.sent_at:
        # No runner may have claimed the turn yet, and then nobody gets the announcement.
        raise outage
    return Stopped(True, recorded=False)
