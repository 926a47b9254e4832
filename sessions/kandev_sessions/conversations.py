"""An agent session as a transcript. One can hold gigabytes, so it is read a page at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

from kandev.core.terminal import plain
from kandev_sessions.assembly import Block, Utterance
from kandev_sessions.messages import fitting
from kandev_sessions.models import Message, Session
from kandev_sessions.participants import Participant

SPOKEN = [Message.Kind.PROMPT, Message.Kind.ANSWER, Message.Kind.NOTICE]
MESSAGES_PER_PAGE = 500


@dataclass(frozen=True)
class Part:
    blocks: list[Block]
    # The `after` that gives the next part, or None at the end.
    next: int | None


def part_of(session: Session, after: int) -> Part:
    spoken = session.messages.filter(kind__in=SPOKEN, pk__gt=after).select_related("account").defer("data")
    messages, more = fitting(spoken.order_by("pk"), MESSAGES_PER_PAGE)
    blocks = []
    for message in messages:
        is_prompt = message.kind == Message.Kind.PROMPT
        text = message.text if is_prompt else plain(message.text)
        if is_prompt or text.strip():
            said = Utterance(_author(session, message), message.created_at, message.created_at, text)
            blocks.append(Block(said.speaker, said.start, said.end, [said], message.status if is_prompt else ""))
    return Part(blocks, messages[-1].pk if more else None)


def blocks_of(session: Session) -> Iterator[Block]:
    after: int | None = 0
    while after is not None:
        part = part_of(session, after)
        yield from part.blocks
        after = part.next


def _author(session: Session, message: Message) -> Participant:
    if message.kind == Message.Kind.ANSWER:
        return Participant("agent", str(session.agent))
    if message.kind == Message.Kind.NOTICE:
        return Participant("kandev", "Kandev")
    if message.account:
        return Participant.of_account(message.account)
    return Participant(f"from-{message.sender}", message.sender)
