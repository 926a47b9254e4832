"""What a message says. Call these with the reader's language and time zone active."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone
from django.utils.formats import date_format
from django.utils.text import Truncator
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from kandev.core.events import Event
from kandev_notifications.subjects import Subject

# Most pressing first, which is their order in a burst.
LABELS = {
    Event.PERMISSION: gettext_lazy("Needs a permission or an answer"),
    Event.PAUSED: gettext_lazy("Work has paused"),
    Event.LOOP_STOPPED: gettext_lazy("A loop was stopped"),
    Event.STUCK: gettext_lazy("Work is stuck"),
    Event.CHECK_FAILED: gettext_lazy("A pull request's check failed"),
    Event.CHANGES_REQUESTED: gettext_lazy("Changes requested"),
    Event.LIMIT: gettext_lazy("Usage limit reached"),
    Event.ROUTING_FAILED: gettext_lazy("Routing failed"),
    Event.TRANSCRIPT_FAILED: gettext_lazy("Transcription failed"),
    Event.REVIEW: gettext_lazy("Ready for review"),
    Event.MERGED: gettext_lazy("Pull request merged"),
    Event.FINISHED: gettext_lazy("Task finished"),
    Event.CLASSIFY: gettext_lazy("Request waits for a library"),
    Event.TRANSCRIPT_DONE: gettext_lazy("Transcript ready"),
}
# Discord takes 2,000 characters, and ntfy and Web Push about 4,000 bytes.
MOST_BYTES = 1800
LONGEST_REASON = 300
# @everyone, Slack's <!channel>, and Markdown's [text](address).
MARKUP = re.compile(r"[@<]|\](?=\()")


@dataclass(frozen=True)
class News:
    event: Event
    subject: Subject
    reason: str = ""
    until: datetime | None = None


@dataclass(frozen=True)
class Message:
    title: str
    body: str
    path: str = "/"


def escape_for_chat(text: str) -> str:
    """Put text on one line, and escape what a chat would take for a mention or a disguised link."""
    return MARKUP.sub("\\g<0>\u200b", " ".join(text.split()))


def compose(news: Sequence[News], origin: str | None) -> Message:
    """Compose one message from all the events. With no origin, the body has no links."""

    def link(path: str) -> str:
        return "" if origin is None else f"\n{origin}{path}"

    distinct = sorted(dict.fromkeys(news), key=lambda each: list(LABELS).index(each.event))
    if len(distinct) == 1:
        subject = distinct[0].subject
        return Message(escape_for_chat(subject.title), _what_happened(distinct[0]) + link(subject.path), subject.path)

    paths = {each.subject.path for each in distinct}
    path = paths.pop() if len(paths) == 1 else "/"
    lines: list[str] = []
    for each in distinct:
        name = escape_for_chat(Truncator(each.subject.title).chars(80))
        line = f"{name} — {_what_happened(each)}{link(each.subject.path)}"
        if len("\n".join([*lines, line]).encode()) > MOST_BYTES:
            left = len(distinct) - len(lines)
            rest = ngettext("And %(count)d more update", "And %(count)d more updates", left)
            lines.append(rest % {"count": left} + link(path))
            break
        lines.append(line)
    title = ngettext("%(count)d update", "%(count)d updates", len(distinct)) % {"count": len(distinct)}
    return Message(title, "\n".join(lines), path)


def _what_happened(news: News) -> str:
    details = [escape_for_chat(Truncator(news.reason).chars(LONGEST_REASON))] if news.reason else []
    if news.until:
        local = timezone.localtime(news.until)
        time = f"{date_format(local, 'D')} {local:%H:%M} ({timezone.get_current_timezone_name()})"
        details.append(_("It resets on %(time)s.") % {"time": time})
    label = str(LABELS[news.event])
    return _("%(event)s: %(details)s") % {"event": label, "details": " ".join(details)} if details else label
