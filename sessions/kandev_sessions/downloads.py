"""Whole transcripts, as pieces of text. A conversation is read only as fast as its pieces are taken."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

from kandev_sessions.assembly import Block, by_first_words
from kandev_sessions.conversations import blocks_of
from kandev_sessions.exports import Format
from kandev_sessions.models import Session
from kandev_sessions.participants import members_of
from kandev_sessions.serializers import BlockSerializer, TranscriptSerializer
from kandev_sessions.transcripts import Transcript, transcript_of


def as_file(session: Session, kind: Format) -> Iterator[str]:
    # Each format goes through the blocks once, in order.
    blocks = cast(list[Block], blocks_of(session))
    transcript = transcript_of(session) if session.is_recording else Transcript(session, [], blocks)
    for number, paragraph in enumerate(kind.paragraphs(transcript)):
        yield f"\n\n{paragraph}" if number else paragraph
    yield "\n"


def conversation_as_json(session: Session) -> Iterator[str]:
    """Stream a conversation as JSON. The blocks come first, since they decide the order of the participants."""
    shape, first_words = BlockSerializer(), dict[str, Block]()
    yield '{"blocks":['
    for block in blocks_of(session):
        yield "," * bool(first_words) + json.dumps(shape.to_representation(block), ensure_ascii=False)
        first_words.setdefault(block.speaker.speaker_id, replace(block, utterances=[]))
    rest = TranscriptSerializer(Transcript(session, by_first_words(members_of(session), first_words.values()), [])).data
    del rest["blocks"]
    yield "]," + json.dumps(rest, ensure_ascii=False).removeprefix("{")
