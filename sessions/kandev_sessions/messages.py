"""Writing and reading an agent session's conversation."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate

from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast, Length

from kandev.core.prepared import write
from kandev.core.stored_text import to_columns
from kandev.core.wakeups import announce
from kandev_sessions.identity import SessionIdentity
from kandev_sessions.models import Message, Session

CHARACTERS_PER_PAGE = 1_000_000
ANY_MESSAGE_TOPIC = "messages"


def messages_topic(identity: SessionIdentity) -> str:
    return f"messages:{identity.session_incarnation_id}"


def save_messages(session: Session, messages: Iterable[Message], *fields: str) -> None:
    """Add or rewrite messages of a locked session, and store these fields of the session with them.

    Each message takes the next revision, so revisions follow commit order.
    """
    for message in messages:
        session.message_revision += 1
        message.session, message.revision = session, session.message_revision
        # A streaming answer is rewritten several times a second. Only a new row needs `save`, to learn its id.
        if message.pk is None:
            if message.kind == Message.Kind.NOTICE:
                message.text, message.text_parts = to_columns(message.text)
            message.save()
        else:
            write(message)
    write(session, "message_revision", *fields)
    announce(messages_topic(session.identity), ANY_MESSAGE_TOPIC)


def changes(session: Session, cursor: int, **where: int) -> QuerySet[Message]:
    return session.messages.filter(revision__gt=cursor, **where).order_by("revision")


def fitting(
    messages: QuerySet[Message], limit: int, characters: int = CHARACTERS_PER_PAGE
) -> tuple[list[Message], bool]:
    """Return the first messages that fit a page, at least one however long, and whether there are more."""
    sizes = messages.values_list(Length("text") + Length(Cast("data", TextField())), flat=True)
    # Measuring a message reads it, so measure a few first: a few long ones may fill the page.
    for asked in (min(8, limit), limit):
        totals = list(accumulate(sizes[:asked]))
        count = max(1, bisect_right(totals, characters))
        if count < asked:
            break
    # Whether there are more comes from this statement too, as the messages may have changed since.
    found = list(messages[: count + 1])
    return found[:count], len(found) > count
