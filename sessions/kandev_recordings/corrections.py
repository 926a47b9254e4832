"""Corrections to a sentence's text, its speaker, or the recording's date."""

from datetime import datetime

from django.db.models import F
from django.utils.translation import gettext as _

from kandev.core.errors import Conflict, Invalid, NotFound
from kandev.core.stale_edits import check_unchanged
from kandev_recordings.access import speaker_of
from kandev_recordings.limits import MAX_SENTENCE_CHARS
from kandev_recordings.models import Recording
from kandev_sessions.access import locked_session
from kandev_sessions.models import Segment, Session, Track
from kandev_sessions.titles import checked, one_line


def correct_sentence(
    session: Session,
    segment_id: int,
    text: str | None = None,
    speaker_id: str | None = None,
    previous_text: str | None = None,
) -> None:
    with locked_session(session):
        segment = Segment.objects.select_related("track").filter(track__session=session, pk=segment_id).first()
        if segment is None:
            raise NotFound(_("This sentence is no longer in the transcript."))
        if segment.track.state == Track.State.PENDING:
            raise Conflict(
                _("It is being transcribed again, which would discard this correction. Wait for the new words.")
            )
        if text is not None and (text := _clean(text)) != segment.text:
            check_unchanged(segment.text, previous_text, text)
            segment.text, segment.words, segment.corrected = text, None, True
        if speaker_id is not None and speaker_id != (segment.speaker_id or segment.track.speaker_id):
            segment.speaker_id = speaker_of(session, speaker_id).speaker_id
            segment.corrected = segment.speaker_corrected = True
        segment.save()


def _clean(text: str) -> str:
    if not (cleaned := checked("text", one_line(text), MAX_SENTENCE_CHARS)):
        raise Invalid("text: " + _("A sentence cannot be blank."))
    return cleaned


def set_date(session: Session, started_at: datetime) -> Session:
    """Move the whole recording in time."""
    with locked_session(session) as held:
        if not held.ended_at:
            raise Conflict(_("This recording is still open. Close it first."))
        shift = started_at - held.started_at
        held.tracks.update(started_at=F("started_at") + shift)
        held.started_at, held.ended_at = started_at, held.ended_at + shift
        held.save(update_fields=["started_at", "ended_at"])
        Recording.objects.filter(session=held).update(dated=True)
    return held
