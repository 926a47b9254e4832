"""A recording's transcript. Callers get the session from `session_for`, which holds the access rule."""

from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings

from kandev_sessions.assembly import Block, Utterance, assemble, by_first_words
from kandev_sessions.models import Segment, Session, Track
from kandev_sessions.participants import Participant, speakers_of


@dataclass(frozen=True)
class Transcript:
    session: Session
    participants: list[Participant]
    blocks: list[Block]
    audio_available: bool = False
    pending_tracks: int = 0
    failed_tracks: int = 0


def transcript_of(session: Session) -> Transcript:
    # Tracks are read before their words, so a job that ends in between looks pending and never silent.
    tracks = {track.pk: track for track in session.tracks.select_related("account", "tie__user")}
    segments = Segment.objects.filter(track__in=tracks).order_by("pk")
    rows = list(segments.values_list("pk", "track", "speaker_id", "start", "end", "text", "corrected"))
    # And speakers after them, since a job adds both at once.
    voices = list(session.speakers.select_related("account"))
    listed = speakers_of(tracks.values(), voices)
    known = {one.speaker_id: one for one in [*map(Participant.of_track, tracks.values()), *listed]}
    utterances = (
        Utterance(
            known.get(speaker_id) or known[tracks[track].speaker_id],
            tracks[track].started_at + timedelta(seconds=start),
            tracks[track].started_at + timedelta(seconds=end),
            text,
            pk,
            corrected,
        )
        for pk, track, speaker_id, start, end, text, corrected in rows
    )
    blocks = assemble(utterances, timedelta(seconds=settings.MERGE_GAP_SECONDS))
    states = [track.state for track in tracks.values()]
    return Transcript(
        session,
        by_first_words({*listed, *(block.speaker for block in blocks)}, blocks),
        blocks,
        audio_available=any(track.has_audio for track in tracks.values()),
        pending_tracks=states.count(Track.State.PENDING),
        failed_tracks=states.count(Track.State.FAILED),
    )
