"""Merging speakers' timed words into the blocks of a transcript."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from kandev_sessions.participants import Participant


@dataclass(frozen=True, slots=True)
class Utterance:
    speaker: Participant
    start: datetime
    end: datetime
    text: str
    # Only for recordings.
    segment_id: int | None = None
    corrected: bool = False


@dataclass(slots=True)
class Block:
    speaker: Participant
    start: datetime
    end: datetime
    utterances: list[Utterance] = field(default_factory=list)
    # What became of a prompt. Other blocks have none.
    status: str = ""

    @property
    def text(self) -> str:
        return " ".join(utterance.text for utterance in self.utterances)


def speaker_order(speaker: Participant) -> tuple[bool, int, str]:
    """Return a sort key that puts numeric ids first, by value."""
    is_number = speaker.speaker_id.isdecimal()
    return not is_number, int(speaker.speaker_id) if is_number else 0, speaker.speaker_id


def assemble(utterances: Iterable[Utterance], merge_gap: timedelta) -> list[Block]:
    """Merge utterances into blocks. The API, the page and every export use this."""
    spoken = [one if text == one.text else replace(one, text=text) for one in utterances if (text := one.text.strip())]
    blocks: list[Block] = []
    for one in sorted(spoken, key=lambda one: (one.start, speaker_order(one.speaker))):
        if not blocks or blocks[-1].speaker != one.speaker or one.start - blocks[-1].end > merge_gap:
            blocks.append(Block(one.speaker, one.start, one.end))
        blocks[-1].utterances.append(one)
        blocks[-1].end = max(blocks[-1].end, one.end)
    return blocks


def by_first_words(participants: Iterable[Participant], blocks: Iterable[Block]) -> list[Participant]:
    """Sort participants by when they first spoke, with the silent ones last."""
    spoke = {speaker_id: n for n, speaker_id in enumerate(dict.fromkeys(one.speaker.speaker_id for one in blocks))}
    return sorted(participants, key=lambda one: (spoke.get(one.speaker_id, len(spoke)), speaker_order(one)))
