"""Transcription jobs. A job is claimed with a lease, and every later write needs that lease's token."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import timedelta

from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from kandev.core.errors import Conflict
from kandev.core.text import new_id, storable
from kandev.core.wakeups import announce
from kandev_recordings.languages import clean_language
from kandev_recordings.models import TOPIC, Audio, Draft, Job
from kandev_sessions.access import holding
from kandev_sessions.identity import SessionNotFound
from kandev_sessions.models import Segment, Session, Track

LEASE = timedelta(seconds=30)
RETRY = timedelta(seconds=2)
MAX_ATTEMPTS = 3


class LeaseLost(Exception):
    """The job was deleted, or belongs to another transcriber now."""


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


def requeue(session: Session, language: str | None = None) -> None:
    """Transcribe again what still has audio. The old words stay until new ones replace them."""
    with holding(session) as held:
        if not held.ended_at:
            raise Conflict(_("This recording is still open. Close it first."))
        all_audio = Audio.objects.filter(track__session=held)
        if not all_audio.exists():
            raise Conflict(_("This recording has no audio to transcribe."))
        if language is not None:
            all_audio.update(language=clean_language(language))
        for audio in all_audio.order_by("pk"):
            enqueue(audio)


def due() -> QuerySet[Job]:
    return Job.objects.filter(due_at__lte=timezone.now())


def note_model_wait(problem: str | None) -> None:
    """Tell the waiting jobs' pages that the model is loading (""), cannot be had (why), or is here (None)."""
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
    """A transaction in which this lease still holds. The recording is locked first, as by every other writer."""
    try:
        with holding(job.track.session):
            row = Job.objects.filter(pk=job.pk)
            if not row.filter(lease_token=job.lease_token).update(due_at=timezone.now() + LEASE):
                raise LeaseLost
            yield row
    except SessionNotFound:
        raise LeaseLost from None


def save_progress(job: Job, sentences: Sequence[tuple[float, float, str]], position: float, language: str) -> None:
    with _leased(job) as row:
        Draft.objects.create(job=job, sentences=sentences)
        row.update(position=position, language=language)


def complete(job: Job, measurements: Measurements, *, damaged: bool = False) -> None:
    """Publish the words and the measurements together."""
    with _leased(job) as row:
        Segment.objects.filter(track=job.track).delete()
        count, speech = 0, 0.0
        for draft in job.drafts.order_by("pk").iterator(100):
            Segment.objects.bulk_create(
                Segment(track=job.track, start=start, end=end, text=text) for start, end, text in draft.sentences
            )
            count += len(draft.sentences)
            speech += sum(end - start for start, end, _text in draft.sentences)
        Track.objects.filter(pk=job.track_id).update(
            state=Track.State.DONE, segment_count=count, speech_seconds=round(speech, 2), **asdict(measurements)
        )
        if damaged:
            Audio.objects.filter(track=job.track).update(damaged=True)
        row.delete()
        announce(TOPIC)


def fail(job: Job, cause: Job.Cause) -> None:
    with _leased(job) as row:
        if job.attempts < MAX_ATTEMPTS:
            row.update(lease_token="", due_at=timezone.now() + RETRY)
            return
        row.update(lease_token="", due_at=None, cause=cause, failed_at=timezone.now())
        job.drafts.all().delete()
        Track.objects.filter(pk=job.track_id).update(state=Track.State.FAILED)
        announce(TOPIC)
