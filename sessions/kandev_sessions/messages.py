"""Writing and reading an agent session's conversation."""

from collections.abc import Iterable

from kandev.core.prepared import write
from kandev.core.wakeups import announce
from kandev_sessions.identity import SessionIdentity
from kandev_sessions.models import Message, Session


def messages_topic(identity: SessionIdentity) -> str:
    return f"messages:{identity.session_incarnation_id}"


def save_messages(session: Session, messages: Iterable[Message]) -> None:
    """Add or rewrite messages of a locked session. Each takes the next revision, so revisions follow commit order."""
    for message in messages:
        session.message_revision += 1
        message.session, message.revision = session, session.message_revision
        # A streaming answer is rewritten several times a second. Only a new row needs `save`, to learn its id.
        if message.pk is None:
            message.save()
        else:
            write(message)
    write(session, "message_revision")
    announce(messages_topic(session.identity))


def changed_since(session: Session, cursor: int, limit: int, **where: int) -> list[Message]:
    """The oldest changes after `cursor`. The last one's revision is the next cursor."""
    return list(session.messages.filter(revision__gt=cursor, **where).order_by("revision")[:limit])
