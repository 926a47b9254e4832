from dataclasses import dataclass

from kandev.core.errors import NotFound


@dataclass(frozen=True, slots=True)
class SessionIdentity:
    """One incarnation of an agent session. A session that is deleted and made again under the same id has another."""

    task_id: str
    session_id: str
    session_incarnation_id: str


class SessionNotFound(NotFound):
    """The one answer for a session that is unknown, somebody else's or stale. Programs match on its text."""

    message = "Session not found"
