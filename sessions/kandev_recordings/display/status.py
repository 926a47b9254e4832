"""Where a recording stands. An empty transcript can mean five different things, and each has its own name."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import TextChoices
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from kandev_recordings.models import Audio, Job
from kandev_sessions.models import Session, Speaker, Track


class State(TextChoices):
    RECORDING = "recording", _("Still recording")
    TRANSCRIBING = "transcribing", _("Still transcribing")
    FAILED = "failed", _("Transcription failed")
    SILENT = "silent", _("Nobody spoke")
    AUDIO_GONE = "audio_gone", _("The audio is gone")
    READY = "ready", _("Ready")


def audio_is_gone(tracks: Iterable[Track]) -> bool:
    """Check whether the audio was erased. Imported subtitles never had any, which does not count."""
    tracks = list(tracks)
    had_audio = any(track.audio_seconds is not None or track.state == Track.State.FAILED for track in tracks)
    return had_audio and not any(track.has_audio for track in tracks)


def state_of(session: Session, tracks: list[Track]) -> State:
    states = {track.state for track in tracks}
    if session.ended_at is None:
        return State.RECORDING
    if Track.State.PENDING in states:
        return State.TRANSCRIBING
    # Without its audio there is nothing to try again, and so nothing to put right.
    if any(track.state == Track.State.FAILED and track.has_audio for track in tracks):
        return State.FAILED
    if not any(track.segment_count for track in tracks):
        return State.AUDIO_GONE if Track.State.FAILED in states else State.SILENT
    return State.AUDIO_GONE if audio_is_gone(tracks) else State.READY


@dataclass(frozen=True)
class TrackStatus:
    track: Track
    audio: Audio | None
    job: Job | None
    voices_job: Job | None

    @property
    def running(self) -> bool:
        return bool(self.job and self.job.lease_token and self.job.due_at and self.job.due_at > timezone.now())

    @property
    def failure(self) -> str | None:
        return str(self.job.get_cause_display()) if self.job and self.job.cause else None

    @property
    def voices_pending(self) -> bool:
        return bool(self.voices_job and self.voices_job.due_at)

    @property
    def voices_progress(self) -> float | None:
        job = self.voices_job
        return round(min(1, job.position / (self.seconds or 1)), 3) if job and job.due_at else None

    @property
    def voices_failure(self) -> str | None:
        return str(self.voices_job.get_cause_display()) if self.voices_job and self.voices_job.cause else None

    @property
    def voices_at_stake(self) -> list[Speaker]:
        job = self.voices_job
        return list(self.track.speakers.filter(speaker_id__in=job.at_stake)) if job and job.at_stake else []

    @property
    def voices_alternative(self) -> int | None:
        return self.audio.voices_alternative if self.audio else None

    @property
    def seconds(self) -> float:
        return (self.audio and self.audio.seconds) or 0

    @property
    def seconds_done(self) -> float:
        return min(self.job.position, self.seconds) if self.job and self.job.due_at else self.seconds


@dataclass(frozen=True)
class Status:
    session: Session
    state: State
    tracks: list[TrackStatus]

    @property
    def progress(self) -> float | None:
        """Return the share that is done, from 0 to 1, while transcribing."""
        if self.state != State.TRANSCRIBING:
            return None
        return round(sum(one.seconds_done for one in self.tracks) / (sum(one.seconds for one in self.tracks) or 1), 3)

    @property
    def running(self) -> bool:
        return any(one.running for one in self.tracks)

    @property
    def voices_pending(self) -> bool:
        return any(one.voices_pending for one in self.tracks)

    @property
    def terms(self) -> str:
        return self.session.recording.terms

    @property
    def waits_for_model(self) -> bool:
        return any(one.job.waits_for_model for one in self.tracks if one.job)

    @property
    def model_problem(self) -> str | None:
        return next((one.job.model_problem for one in self.tracks if one.job and one.job.model_problem), None)


def status_of(session: Session) -> Status:
    tracks = list(session.tracks.select_related("audio", "job", "account", "tie__user"))
    return Status(session, state_of(session, tracks), [_status_of_track(track) for track in tracks])


def _status_of_track(track: Track) -> TrackStatus:
    audio, job = getattr(track, "audio", None), getattr(track, "job", None)
    return (
        TrackStatus(track, audio, None, job)
        if job and job.stage == Job.Stage.VOICES
        else TrackStatus(track, audio, job, None)
    )


@dataclass(frozen=True)
class Total:
    """A sum over the tracks that were measured. With none, it is null and not zero."""

    value: float | None
    unmeasured: int


def total(values: Iterable[float | None]) -> Total:
    values = list(values)
    known = [value for value in values if value is not None]
    return Total(sum(known) if known else None, len(values) - len(known))
