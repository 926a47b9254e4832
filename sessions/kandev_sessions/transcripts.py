"""The transcript of either kind of session. Callers get the session from `session_for`, which holds the access rule."""

from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings

from kandev_sessions.assembly import Block, Utterance, assemble, by_first_words
from kandev_sessions.models import Message, Segment, Session, Track
from kandev_sessions.participants import Participant, members_of

SPOKEN = [Message.Kind.PROMPT, Message.Kind.ANSWER, Message.Kind.NOTICE]


@dataclass(frozen=True)
class Transcript:
    session: Session
    participants: list[Participant]
    blocks: list[Block]
    audio_available: bool = False
    pending_tracks: int = 0
    failed_tracks: int = 0


def transcript_of(session: Session) -> Transcript:
    return _of_recording(session) if session.is_recording else _of_conversation(session)


def _of_recording(session: Session) -> Transcript:
    # Tracks are read before their words, so a job that ends in between looks pending and never silent.
    tracks = {track.pk: track for track in session.tracks.select_related("account", "tie__user")}
    speakers = {pk: Participant.of_track(track) for pk, track in tracks.items()}
    segments = Segment.objects.filter(track__in=tracks).order_by("pk").values_list("track", "start", "end", "text")
    utterances = (
        Utterance(
            speakers[pk],
            tracks[pk].started_at + timedelta(seconds=start),
            tracks[pk].started_at + timedelta(seconds=end),
            text,
        )
        for pk, start, end, text in segments
    )
    blocks = assemble(utterances, timedelta(seconds=settings.MERGE_GAP_SECONDS))
    states = [track.state for track in tracks.values()]
    return Transcript(
        session,
        by_first_words(speakers.values(), blocks),
        blocks,
        audio_available=any(track.has_audio for track in tracks.values()),
        pending_tracks=states.count(Track.State.PENDING),
        failed_tracks=states.count(Track.State.FAILED),
    )


def _of_conversation(session: Session) -> Transcript:
    blocks = []
    for message in session.messages.filter(kind__in=SPOKEN).select_related("account").defer("data"):
        is_prompt = message.kind == Message.Kind.PROMPT
        if is_prompt or message.text.strip():
            said = Utterance(_author(session, message), message.created_at, message.created_at, message.text)
            blocks.append(Block(said.speaker, said.start, said.end, [said], message.status if is_prompt else ""))
    return Transcript(session, by_first_words(members_of(session), blocks), blocks)


def _author(session: Session, message: Message) -> Participant:
    if message.kind == Message.Kind.ANSWER:
        return Participant("agent", str(session.agent))
    if message.kind == Message.Kind.NOTICE:
        return Participant("kandev", "Kandev")
    if message.account:
        return Participant.of_account(message.account)
    return Participant(f"from-{message.sender}", message.sender)
