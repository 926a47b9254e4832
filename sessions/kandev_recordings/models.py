from dataclasses import dataclass
from typing import ClassVar

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from kandev.core.text import new_id
from kandev_sessions.models import Session, Track

# A job was queued, has ended, or began or ceased to wait for the model.
TOPIC = "recordings"
ANY_NUMBER = 0


class Recording(models.Model):
    """What a recording has and an agent's session lacks."""

    session = models.OneToOneField(Session, models.CASCADE, primary_key=True, related_name="recording")
    # By our own clock. The session's start is whatever its maker said.
    added_at = models.DateTimeField(default=timezone.now)
    # False while its start is only the time of its import.
    dated = models.BooleanField(default=True)
    # Names and terms for Whisper, with commas between them.
    terms = models.TextField(blank=True)


class Blob(models.Model):
    """Encrypted bytes in the file store.

    The row is made before its files and deleted after them, so none is orphaned.
    """

    id = models.CharField(primary_key=True, max_length=36, default=new_id, editable=False)
    size = models.PositiveBigIntegerField(default=0)
    # Null while a track holds it. Past this moment the sweep deletes it.
    expires_at = models.DateTimeField(null=True, blank=True, db_index=True)


class Piece(models.Model):
    """One stored object of a blob. An S3 store fetches an object whole, so objects are small."""

    blob = models.ForeignKey(Blob, models.CASCADE, related_name="pieces", db_index=False)
    offset = models.PositiveBigIntegerField()
    size = models.PositiveIntegerField()
    name = models.CharField(max_length=100)

    class Meta:
        ordering: ClassVar = ["offset"]
        constraints: ClassVar = [models.UniqueConstraint(fields=["blob", "offset"], name="one_piece_per_offset")]


class Upload(models.Model):
    """A file that is arriving in pieces."""

    blob = models.OneToOneField(Blob, models.CASCADE, primary_key=True)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    name = models.CharField(max_length=255)
    size = models.PositiveBigIntegerField()


@dataclass(frozen=True)
class Probe:
    """What probing a media file found."""

    content_type: str
    seconds: float
    cut_short: bool
    audio_streams: int
    joins: list[tuple[int, float]]


class Audio(models.Model):
    """A track's audio, as it was uploaded."""

    track = models.OneToOneField(Track, models.CASCADE, primary_key=True, related_name="audio")
    blob = models.OneToOneField(Blob, models.PROTECT)
    # Both are unknown while pieces are still being appended.
    content_type = models.CharField(max_length=40, blank=True)
    seconds = models.FloatField(null=True, blank=True)
    damaged = models.BooleanField(default=False)
    # In files that were joined end to end: the byte and the second at which each further one begins. Null if unknown.
    joins = models.JSONField(null=True, blank=True)
    # Blank lets Whisper detect it.
    language = models.CharField(max_length=3, blank=True)
    # How many voices to tell apart in it, or ANY_NUMBER. Null while nobody has chosen, and for one track of several.
    voices = models.PositiveSmallIntegerField(null=True, blank=True)
    # A number of voices that was nearly as likely as the one found, until somebody has settled it.
    voices_alternative = models.PositiveSmallIntegerField(null=True, blank=True)
    # Its loudest sample in each thousandth, from 0 to 100.
    peaks = models.JSONField(null=True, blank=True)
    uploaded_at = models.DateTimeField(default=timezone.now, db_index=True)
    # The erasure date that its speakers were promised, if any. An admin's retention overrides it.
    erase_at = models.DateTimeField(null=True, blank=True)

    def describe(self, found: Probe) -> None:
        self.content_type, self.seconds, self.damaged = found.content_type, found.seconds, found.cut_short
        self.joins = found.joins


class Job(models.Model):
    """Work on a track that is waiting, running, asks a person or has failed for good. Success deletes the row."""

    class Stage(models.TextChoices):
        WORDS = "words"
        VOICES = "voices"

    class Cause(models.TextChoices):
        UNREADABLE = "unreadable", _("The audio cannot be decoded.")
        STORAGE = "storage", _("The stored audio is missing or damaged, or KANDEV_AUDIO_KEY has changed.")
        CRASH = "crash", _("The transcriber kept stopping. It may have run out of memory.")
        ERROR = "error", _("The transcriber met an error. The server's log has the cause.")
        ERASED = "erased", _("The audio was erased before it was transcribed.")
        NO_MODEL = "no_model", _("The voice models cannot be loaded. The server's log has the cause.")

    track = models.OneToOneField(Track, models.CASCADE, related_name="job")
    stage = models.CharField(max_length=10, choices=Stage, default=Stage.WORDS)
    attempts = models.PositiveSmallIntegerField(default=0)
    # When it may next be claimed, which for a running job is the end of its lease. Null once it has failed for good.
    due_at = models.DateTimeField(null=True, blank=True, default=timezone.now, db_index=True)
    lease_token = models.CharField(max_length=36, blank=True)
    worker = models.CharField(max_length=36, blank=True)
    cause = models.CharField(max_length=12, choices=Cause, blank=True)
    failed_at = models.DateTimeField(null=True, blank=True)
    waits_for_model = models.BooleanField(default=False)
    model_problem = models.TextField(blank=True)
    # Where the next attempt starts, and in which language.
    position = models.FloatField(default=0)
    language = models.CharField(max_length=3, blank=True)
    # The ids of named or corrected voices: those that it may remove, and those that it stopped to ask about.
    discard = models.JSONField(default=list, blank=True)
    at_stake = models.JSONField(default=list, blank=True)


class Draft(models.Model):
    """Sentences transcribed so far, as [start, end, text, words]. Readers see none until the job is done."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="drafts")
    sentences = models.JSONField()


class ImportedFile(models.Model):
    """What became of one file of an import."""

    class Note(models.TextChoices):
        CUT_SHORT = "cut_short", _("It is cut short or damaged. What could be read was used.")
        ENCODING_GUESSED = (
            "encoding_guessed",
            _("It is not UTF-8, so its encoding was guessed. If letters look wrong, save it as UTF-8."),
        )
        SEVERAL_STREAMS = (
            "several_streams",
            _("Only its first audio stream was used. For all of them, zip one file for each stream."),
        )
        EMPTY = "empty", _("It is empty.")
        NOT_AUDIO = "not_audio", _("It holds no audio or subtitles that can be read.")
        TOO_LONG = "too_long", _("It is longer than 48 hours.")
        UNSAFE_NAME = "unsafe_name", _("Its name points outside the archive.")
        UNPACKABLE = "unpackable", _("It is damaged, has a password, or is packed with a method other than Deflate.")
        HOUSEKEEPING = "housekeeping", _("It is a program's own bookkeeping.")
        DUPLICATE = "duplicate", _("Other files of the archive were used instead.")

    session = models.ForeignKey(Session, models.CASCADE, related_name="imported_files")
    name = models.CharField(max_length=255)
    used = models.BooleanField()
    note = models.CharField(max_length=20, choices=Note, blank=True)

    class Meta:
        ordering: ClassVar = ["id"]
