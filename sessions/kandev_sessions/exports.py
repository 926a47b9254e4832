"""A transcript as a file. What people and agents said stays text in every format."""

import html
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from kandev.core.text import fenced
from kandev_sessions.models import Session
from kandev_sessions.transcripts import Transcript

# A message has no length in time, and players skip a cue that has none.
SHORTEST_CUE = timedelta(seconds=2)
MARKDOWN_SIGN = re.compile(r"[\\`*_\[\]<>&#|~$]")
MARKDOWN_LINE_START = re.compile(r"^( *[0-9]*)([-+=]|(?<=[0-9])[.)])", re.MULTILINE)


def heading(session: Session) -> str:
    return session.title or session.channel or f"{session.started_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def clock(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{second:02}"


def offset(session: Session, moment: datetime) -> float:
    return max(0, (moment - session.started_at).total_seconds())


def as_text(transcript: Transcript) -> Iterator[str]:
    session = transcript.session
    yield heading(session)
    if session.description:
        yield session.description
    for block in transcript.blocks:
        # Indented, so that a line inside a message cannot pass for another speaker's.
        text = "\n    ".join(block.text.splitlines())
        yield f"[{clock(offset(session, block.start))}] {block.speaker.display_name}: {text}"


def as_markdown(transcript: Transcript) -> Iterator[str]:
    session = transcript.session
    yield f"# {escaped_markdown(heading(session))}"
    if session.description:
        yield escaped_markdown(session.description)
    for block in transcript.blocks:
        yield f"**{escaped_markdown(block.speaker.display_name)}** ({clock(offset(session, block.start))})"
        # An agent and its users write Markdown, whose code would not survive escaping.
        yield escaped_markdown(block.text) if session.is_recording else fenced(block.text.rstrip())


def escaped_markdown(text: str) -> str:
    escaped = MARKDOWN_LINE_START.sub(r"\1\\\2", MARKDOWN_SIGN.sub(r"\\\g<0>", text))
    return "  \n".join(line.strip() for line in escaped.splitlines())


def as_webvtt(transcript: Transcript) -> Iterator[str]:
    yield "WEBVTT"
    for timing, name, text in _cues(transcript, "."):
        yield f"{timing}\n<v {html.escape(name, quote=False)}>{html.escape(text, quote=False)}"


def as_srt(transcript: Transcript) -> Iterator[str]:
    for number, (timing, name, text) in enumerate(_cues(transcript, ","), 1):
        # SRT has no escapes. A word joiner keeps players from reading a tag, a style or a timing.
        line = re.sub(r"<(?=[\w/])|\{(?=\\)|--(?=>)", "\\g<0>\u2060", f"{name}: {text}")
        yield f"{number}\n{timing}\n{line}"


def _cues(transcript: Transcript, decimal_mark: str) -> Iterator[tuple[str, str, str]]:
    def stamp(moment: datetime) -> str:
        seconds, milliseconds = divmod(round(offset(transcript.session, moment) * 1000), 1000)
        return f"{clock(seconds)}{decimal_mark}{milliseconds:03}"

    for block in transcript.blocks:
        for said in block.utterances:
            end = said.end if said.end > said.start else said.start + SHORTEST_CUE
            # A blank line would end the cue.
            text = "\n".join(line for line in said.text.splitlines() if line.strip())
            yield f"{stamp(said.start)} --> {stamp(end)}", said.speaker.display_name, text


@dataclass(frozen=True)
class Format:
    name: str
    content_type: str
    paragraphs: Callable[[Transcript], Iterator[str]]


FORMATS = {
    "md": Format("Markdown", "text/markdown", as_markdown),
    "txt": Format("TXT", "text/plain", as_text),
    "vtt": Format("WebVTT", "text/vtt", as_webvtt),
    "srt": Format("SRT", "application/x-subrip", as_srt),
}
