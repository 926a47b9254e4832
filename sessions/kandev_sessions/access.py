"""How readers and writers reach one session."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction

from kandev.core.accounts import User
from kandev_sessions.identity import SessionNotFound
from kandev_sessions.models import Session


def session_for(user: User, session_id: str) -> Session:
    """Return the session, or the one 404 that covers both "no such thing" and "not yours"."""
    session = Session.objects.visible_to(user).select_related("task", "agent").filter(pk=session_id).first()
    if session is None:
        raise SessionNotFound
    return session


def same_incarnation(session: Session) -> dict[str, str]:
    """Return a filter for this session that misses a later one made under the same id."""
    return {"pk": session.pk, "queue_incarnation_id": session.queue_incarnation_id}


@contextmanager
def locked_session(session: Session, *, deleting: bool = False) -> Iterator[Session]:
    """Open a transaction and yield a fresh, locked copy of this one row. Take no task lock inside it."""
    with transaction.atomic():
        held = Session.objects.filter(**same_incarnation(session)).select_for_update(no_key=not deleting).first()
        if held is None:
            raise SessionNotFound
        yield held
