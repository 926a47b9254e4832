"""Transcription jobs. A job is claimed with a lease, and every later write needs that lease's token."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import timedelta

from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from kandev.core.errors import Conflict
from kandev.core.events import Event, emit
from kandev.core.text import new_id, storable
from kandev.core.wakeups import announce
from kandev_recordings.errors import NoAudio
from kandev_recordings.languages import clean_language
from kandev_recordings.models import TOPIC, Audio, Draft, Job
from kandev_recordings.transcription.terms import set_terms
from kandev_recordings.voices import sentence_split
from kandev_recordings.voices.attribution import Turn, Word
from kandev_sessions.access import locked_session
from kandev_sessions.identity import SessionNotFound
from kandev_sessions.models import Segment, Session, Track

LEASE = timedelta(seconds=30)
RETRY = timedelta(seconds=2)
MAX_ATTEMPTS = 3


class LeaseLost(Exception):
    """The job was deleted, or belongs to another transcriber now."""


class MoreCorrections(Conflict):
    code = "MORE_CORRECTIONS"

    def __init__(self, count: int) -> None:
        text = ngettext(
            "Transcribing again would discard %(count)d correction. Confirm that number to go on.",
            "Transcribing again would discard %(count)d corrections. Confirm that number to go on.",
            count,
        )
        super().__init__(text % {"count": count}, corrections=count)


@dataclass(frozen=True)
class Measurements:
    audio_seconds: float
    sample_rate: int | None = None
    channels: int | None = None
    stored_bytes: int | None = None


def enqueue(audio: Audio) -> None:
    """Queue a track whose recording is locked or new."""
    Job.objects.filter(track=audio.pk).delete()
    Job.objects.create(track_id=audio.pk, language=audio.language)
    Track.objects.filter(pk=audio.pk).update(state=Track.State.PENDING)
    announce(TOPIC)


def corrections_at_stake(session: Session) -> int:
    return Segment.objects.filter(track__session=session, track__has_audio=True, corrected=True).count()


def requeue(session: Session, language: str | None = None, terms: str | None = None, corrections: int = 0) -> None:
    """Transcribe again what still has audio. The old words stay until new ones replace them.

    `corrections` is how many the caller agreed to lose.
    """
    with locked_session(session) as held:
        if not held.ended_at:
            raise Conflict(_("This recording is still open. Close it first."))
        all_audio = Audio.objects.filter(track__session=held)
        if not all_audio.exists():
            raise Conflict(_("This recording has no audio to transcribe."))
        if (at_stake := corrections_at_stake(held)) > corrections:
            raise MoreCorrections(at_stake)
        if terms is not None:
            set_terms(held, terms)
        if language is not None:
            all_audio.update(language=clean_language(language))
        for audio in all_audio.order_by("pk"):
            enqueue(audio)


def enqueue_diarisation(session: Session, track: Track, voices: int, discard: Sequence[str]) -> None:
    """Queue the job that tells voices apart. `discard` has the ids of the voices that the caller agreed to lose."""
    with locked_session(session):
        if not Audio.objects.filter(track=track).update(voices=voices, voices_alternative=None):
            raise NoAudio
        if not Track.objects.filter(pk=track.pk, state=Track.State.DONE).exists():
            raise Conflict(_("This track has to be transcribed first."))
        Job.objects.filter(track=track).delete()
        _enqueue_voices(track, discard)


def dismiss_voices_notice(session: Session, track: Track) -> None:
    """Dismiss a doubt, a failure or a question about a track's voices, and leave them as they are."""
    with locked_session(session):
        Job.objects.filter(track=track, stage=Job.Stage.VOICES, due_at=None).delete()
        Audio.objects.filter(track=track).update(voices_alternative=None)
        announce(TOPIC)


def _enqueue_voices(track: Track, discard: Sequence[str]) -> None:
    if track.segments.exists():
        Job.objects.create(track=track, stage=Job.Stage.VOICES, discard=discard)
        announce(TOPIC)


def due() -> QuerySet[Job]:
    return Job.objects.filter(due_at__lte=timezone.now())


def save_model_status(problem: str | None) -> None:
    """Save on the due jobs that the model is loading (""), is unavailable (the reason), or is loaded (None)."""
    if problem is None:
        changed = Job.objects.filter(waits_for_model=True).update(waits_for_model=False, model_problem="")
    elif problem:
        changed = due().exclude(model_problem=problem).update(waits_for_model=True, model_problem=storable(problem))
    else:
        changed = due().filter(waits_for_model=False).update(waits_for_model=True)
    if changed:
        announce(TOPIC)


def claim(worker: str) -> Job | None:
    """Lease the oldest job that is due. The attempt is counted now, so that a crash costs one."""
    while True:
        with transaction.atomic():
            oldest = due().order_by("pk").select_for_update(skip_locked=True, no_key=True, of=["self"])
            job = oldest.select_related("track__session", "track__audio__blob").first()
            if job is None:
                return None
            job.attempts, job.worker, job.lease_token = job.attempts + 1, worker, new_id()
            job.due_at = timezone.now() + LEASE
            job.save(update_fields=["attempts", "worker", "lease_token", "due_at"])
        if job.attempts <= MAX_ATTEMPTS:
            return job
        with contextlib.suppress(LeaseLost):
            fail(job, Job.Cause.CRASH)


def _held_by(worker: str) -> QuerySet[Job]:
    return Job.objects.filter(worker=worker).exclude(lease_token="")


def renew(worker: str) -> None:
    _held_by(worker).update(due_at=timezone.now() + LEASE)


def release(worker: str, *, crashed: bool) -> None:
    """Free the job of a transcriber that has ended, so that nobody waits for its lease to run out."""
    attempts = F("attempts") if crashed else F("attempts") - 1
    _held_by(worker).update(lease_token="", due_at=timezone.now(), attempts=attempts)


@contextlib.contextmanager
def _leased(job: Job) -> Iterator[QuerySet[Job]]:
    """Open a transaction in which this lease still holds. Lock the recording first, as every other writer does."""
    try:
        with locked_session(job.track.session):
            row = Job.objects.filter(pk=job.pk)
            if not row.filter(lease_token=job.lease_token).update(due_at=timezone.now() + LEASE):
                raise LeaseLost
            yield row
    except SessionNotFound:
        raise LeaseLost from None


def save_progress(
    job: Job,
    sentences: Sequence[tuple[float, float, str, Sequence[Word]]],
    position: float,
    language: str,
) -> None:
    with _leased(job) as row:
        Draft.objects.create(job=job, sentences=sentences)
        row.update(position=position, language=language)


def complete(job: Job, measurements: Measurements, *, damaged: bool, peaks: list[int] | None) -> None:
    """Publish the words and the measurements together. Speakers that the track has already keep their turns."""
    with _leased(job) as row:
        turns = sentence_split.turns_so_far(job.track)
        Segment.objects.filter(track=job.track).delete()
        count, speech = 0, 0.0
        for draft in job.drafts.order_by("pk").iterator(100):
            saved = Segment.objects.bulk_create(
                Segment(track=job.track, start=start, end=end, text=text, words=words)
                for start, end, text, words in draft.sentences
            )
            count += len(saved)
            speech += sum(one.end - one.start for one in saved)
        Track.objects.filter(pk=job.track_id).update(
            state=Track.State.DONE, segment_count=count, speech_seconds=round(speech, 2), **asdict(measurements)
        )
        audio = Audio.objects.filter(track=job.track)
        audio.update(peaks=peaks, **{"damaged": True} if damaged else {})
        row.delete()
        if turns:
            sentence_split.reassign_sentences(job.track, turns)
        elif audio.exclude(voices=None).exclude(voices=1).exists():
            _enqueue_voices(job.track, [])
        if not job.track.session.tracks.filter(has_audio=True).exclude(state=Track.State.DONE).exists():
            emit(Event.TRANSCRIPT_DONE, job.track.session)
        announce(TOPIC)


def save_position(job: Job, position: float) -> None:
    """Save the position for the progress bar. Diarisation stores no voiceprints, so a retry starts over."""
    with _leased(job) as row:
        row.update(position=position)


def complete_voices(job: Job, turns: Sequence[Turn[int]], alternative: int | None) -> None:
    """Assign the words to their voices, or stop and ask if that would lose a name, a link or a correction."""
    with _leased(job) as row:
        audio = job.track.audio
        # Giving a number of voices is how a user undoes a wrong merge.
        if at_stake := sentence_split.save_speakers(job.track, turns, job.discard, keeps_merges=not audio.voices):
            row.update(lease_token="", due_at=None, at_stake=at_stake)
        else:
            found = job.track.speakers.all()
            settled = alternative == (len(found) or 1) or any(one.merged for one in found)
            Audio.objects.filter(pk=audio.pk).update(voices_alternative=None if settled else alternative)
            row.delete()
        announce(TOPIC)


def fail(job: Job, cause: Job.Cause) -> None:
    with _leased(job) as row:
        if job.attempts < MAX_ATTEMPTS and cause != Job.Cause.NO_MODEL:
            row.update(lease_token="", due_at=timezone.now() + RETRY)
            return
        row.update(lease_token="", due_at=None, cause=cause, failed_at=timezone.now())
        job.drafts.all().delete()
        if job.stage == Job.Stage.WORDS:
            Track.objects.filter(pk=job.track_id).update(state=Track.State.FAILED)
            emit(Event.TRANSCRIPT_FAILED, job.track.session, cause.label)
        announce(TOPIC)
