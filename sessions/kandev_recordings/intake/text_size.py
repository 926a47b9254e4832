"""The limits on the text of subtitles or a transcript, whatever file it came in."""

import re

from django.utils.translation import gettext as _

from kandev.core.errors import TooLarge
from kandev_recordings.limits import MAX_SUBTITLE_BYTES, MAX_SUBTITLE_LINES

# A file that was converted twice has two carriage returns. Without a bound, a run of them takes quadratic time.
LINE_END = re.compile(r"\r{0,3}\n|\r")


def check_bytes(count: int) -> None:
    if count > MAX_SUBTITLE_BYTES:
        raise TooLarge(_("Subtitles may be at most %d MiB.") % (MAX_SUBTITLE_BYTES // 2**20))


def check_lines(count: int) -> None:
    if count > MAX_SUBTITLE_LINES:
        message = _("Subtitles or a transcript may have at most %s lines. Split the file.")
        raise TooLarge(message % f"{MAX_SUBTITLE_LINES:,}")


def count_lines(text: str) -> int:
    """Count the lines without splitting the text. Markup for a break or for a voice starts one too."""
    ends = max(text.count("\n"), text.count("\r") - 2 * text.count("\r\r\n"))
    return max(ends, *map(text.count, ("<v", "\\N", "\\n", "<br", "<BR")))
