"""A block's paragraphs. One speaker's hour is one block, which nobody could read or pick from."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from kandev_sessions.assembly import Block, Utterance
from kandev_sessions.exports import offset
from kandev_sessions.models import Session

PAUSE = timedelta(seconds=3)
LONG_ENOUGH = 400


@dataclass(frozen=True)
class Passage:
    # Seconds into the session, for each thing said.
    sentences: list[tuple[float, Utterance]]

    @property
    def start(self) -> float:
        return self.sentences[0][0]

    @property
    def key(self) -> str:
        """Return the passage's id in forms. It stops matching if the track is transcribed differently."""
        return f"{self.sentences[0][1].speaker.speaker_id}@{self.start:.3f}+{len(self.text)}"

    @property
    def text(self) -> str:
        return " ".join(said.text for _, said in self.sentences)


def passages(session: Session, block: Block) -> Iterator[Passage]:
    sentences: list[tuple[float, Utterance]] = []
    length = 0
    for said in block.utterances:
        if sentences and (length >= LONG_ENOUGH or said.start - sentences[-1][1].end > PAUSE):
            yield Passage(sentences)
            sentences, length = [], 0
        sentences.append((offset(session, said.start), said))
        length += len(said.text)
    yield Passage(sentences)
