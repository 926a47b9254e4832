"""The child process that does the jobs. It holds the model, so it ends when there is no more work."""

import contextlib
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, NoReturn

from django.db import DatabaseError, connection

from kandev.core import wakeups
from kandev.core.database import release_connection
from kandev_recordings.errors import ModelUnavailable, Unusable
from kandev_recordings.extra import AudioNotInstalled, audio_installed
from kandev_recordings.models import Job
from kandev_recordings.storage import blobs
from kandev_recordings.storage.encryption import Damaged
from kandev_recordings.transcription import jobs

if TYPE_CHECKING:
    from faster_whisper import WhisperModel

logger = logging.getLogger(__name__)

KANDEV = [sys.executable, "-P", "-m", "kandev"]
# The exit status when the model is unavailable.
NO_MODEL = 3
LINGER_SECONDS = 5
# Seconds of audio between two reports of progress.
REPORT_SECONDS = 60


def run_as_child(worker: str) -> NoReturn:
    """Work on one thread and keep the lease on this one, since a single call into Whisper can outlast a lease."""
    over, status = threading.Event(), [0]

    def work() -> None:
        try:
            status[0] = 0 if work_until_idle(worker, LINGER_SECONDS) else NO_MODEL
        except Exception:
            logger.exception("The transcriber stopped")
            status[0] = 1
        over.set()

    def tell_parent(topics: Iterable[str]) -> None:
        # A parent that was killed is no failure of the job's.
        with contextlib.suppress(BrokenPipeError):
            print(*topics, flush=True)

    def watch_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        over.set()

    # Pages, agents and dictation come first.
    os.nice(5)
    wakeups.relays[:] = [tell_parent]
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: over.set())
    for target in (work, watch_parent):
        threading.Thread(target=target, daemon=True).start()
    while not over.wait(jobs.LEASE.total_seconds() / 6):
        with contextlib.suppress(DatabaseError):
            jobs.renew(worker)
        connection.close()
    # Being told to stop, or losing the database, is not the job's fault.
    with contextlib.suppress(DatabaseError):
        jobs.release(worker, crashed=False)
    # Whisper cannot be interrupted, and an orderly exit would wait for it.
    os._exit(status[0])


def work_until_idle(worker: str, linger: float) -> bool:
    """Run jobs until none has been due for `linger` seconds. Return False if the model is unavailable."""
    model = _load_model_and_save_status()
    if model is None:
        return False
    idle_since = time.monotonic()
    while True:
        if job := jobs.claim(worker):
            with contextlib.suppress(jobs.LeaseLost):
                run_job(job, model)
            idle_since = time.monotonic()
        elif time.monotonic() - idle_since >= linger:
            return True
        else:
            time.sleep(0.5)


def _load_model_and_save_status() -> "WhisperModel | None":
    """Load the model before any job is claimed, so that a missing model costs no attempt."""
    if not audio_installed():
        jobs.save_model_status(str(AudioNotInstalled.message))
        return None
    jobs.save_model_status("")
    release_connection()
    from kandev_recordings.transcription.model_store import load_model

    try:
        model = load_model(for_tracks=True)
    except ModelUnavailable as problem:
        logger.warning("The Whisper model cannot be had", extra={"cause": str(problem)})
        jobs.save_model_status(str(problem))
        return None
    jobs.save_model_status(None)
    return model


def run_job(job: Job, model: "WhisperModel") -> None:
    try:
        _transcribe(job, model) if job.stage == Job.Stage.WORDS else _tell_voices_apart(job)
    except (jobs.LeaseLost, DatabaseError):
        raise
    except Unusable:
        jobs.fail(job, Job.Cause.UNREADABLE)
    except ModelUnavailable as problem:
        logger.warning("A voice model cannot be had", extra={"cause": str(problem)})
        jobs.fail(job, Job.Cause.NO_MODEL)
    except Damaged:
        jobs.fail(job, Job.Cause.STORAGE)
    except Exception:
        logger.exception("A track could not be transcribed", extra={"session": job.track.session_id})
        jobs.fail(job, Job.Cause.ERROR)


def _transcribe(job: Job, model: "WhisperModel") -> None:
    from kandev_recordings.storage.media import RATE, Decoder, get_or_create_joins
    from kandev_recordings.storage.waveform import Peaks
    from kandev_recordings.transcription.whisper import transcribe

    blob = job.track.audio.blob
    stored_bytes = blobs.stored_bytes(blob)
    terms, peaks = job.track.session.recording.terms, Peaks(job.track.audio.seconds)
    decoder = Decoder(blobs.open_blob(blob), joins=get_or_create_joins(job.track.audio))
    for step in transcribe(model, peaks.passing(decoder), job.language, job.position, terms):
        sentences = [(*sentence, words) for sentence, words in zip(step.sentences, step.words, strict=True)]
        jobs.save_progress(job, sentences, step.position, step.language)
        release_connection()
    seconds = round(decoder.length / RATE, 3)
    # An unreadable header loses the measurements, but never the transcript.
    header = (decoder.sample_rate, decoder.channels, stored_bytes) if decoder.sample_rate and decoder.channels else ()
    jobs.complete(job, jobs.Measurements(seconds, *header), damaged=decoder.damaged, peaks=peaks.heights())


def _tell_voices_apart(job: Job) -> None:
    from kandev_recordings.storage.media import Decoder, get_or_create_joins
    from kandev_recordings.voices.diarisation import find_turns, listen
    from kandev_recordings.voices.networks import Networks

    reported = 0.0

    def reached(seconds: float) -> None:
        nonlocal reported
        if seconds > reported + REPORT_SECONDS:
            jobs.save_position(job, reported := seconds)
            release_connection()

    audio = job.track.audio
    decoder = Decoder(blobs.open_blob(audio.blob), joins=get_or_create_joins(audio))
    heard = [] if audio.voices == 1 else listen(Networks(), decoder, reached)
    jobs.complete_voices(job, *find_turns(heard, audio.voices))
