"""A spoken prompt as text. It gets a process of its own, so it waits for no recording, and nothing is stored."""

import io
import logging
import os
import subprocess
import threading

from django.utils.translation import gettext as _

from kandev.core.database import release_connection
from kandev.core.errors import Conflict, InternalError, TooLarge
from kandev_recordings.intake.meetings import examine
from kandev_recordings.languages import clean_language
from kandev_recordings.transcription.transcriber import KANDEV, NO_MODEL

logger = logging.getLogger(__name__)

MAX_SECONDS = 5 * 60
# The browser stops at the limit, give or take.
GRACE_SECONDS = 10
# The first dictation may have to download the model.
TIMEOUT_SECONDS = 15 * 60
# Each holds a model in memory.
AT_ONCE = threading.BoundedSemaphore(2)


def dictate(sound: bytes, language: str = "") -> str:
    command = [*KANDEV, "transcribe", "-", "--language", clean_language(language)]
    release_connection()
    if examine(io.BytesIO(sound)).seconds > MAX_SECONDS + GRACE_SECONDS:
        raise TooLarge(_("A dictation may last at most %d minutes.") % (MAX_SECONDS // 60))
    if not AT_ONCE.acquire(blocking=False):
        raise Conflict(_("Other dictations are being transcribed. Try again in a moment."))
    try:
        environment = os.environ | {"PYTHONIOENCODING": "utf-8"}
        done = subprocess.run(command, input=sound, capture_output=True, env=environment, timeout=TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        raise Conflict(_("The dictation took too long to transcribe.")) from None
    finally:
        AT_ONCE.release()
    if done.returncode:
        logger.warning("A dictation failed", extra={"cause": done.stderr.decode(errors="replace")[-1000:]})
        if done.returncode == NO_MODEL:
            raise Conflict(_("The speech model cannot be loaded. The server's log has the cause."))
        raise InternalError
    return " ".join(done.stdout.decode().splitlines())
