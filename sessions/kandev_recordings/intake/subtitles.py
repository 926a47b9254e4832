"""Reading WebVTT and SRT, which differ only in details that people mix up anyway."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import chardet

from kandev.core.text import storable
from kandev_recordings.errors import Unusable
from kandev_recordings.limits import MAX_SECONDS, MAX_SUBTITLE_BYTES
from kandev_recordings.models import ImportedFile
from kandev_sessions.models import MAX_SPEAKER_CHARS
from kandev_sessions.naming import label, one_line

Note = ImportedFile.Note

STAMP = r"(?:(\d{1,4}):)?(\d{1,3}):(\d{1,2})(?:[.,](\d{1,6}))?"
TIMING = re.compile(rf"{STAMP} *--> *{STAMP}(?![\d:.,])")
BROKEN_TIMING = re.compile(r"-?\d+:(?:\S{1,16} *-->.*|[\d:.,]* *-*)")
NOT_A_CUE = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)(?: |$)")
VOICE = re.compile(r"<v(?:\.[^ <>]*)? ([^<>]*)>")
# Only the tags that subtitles have, so that "a <b and c> d" and List<String> keep their words.
MARKUP = re.compile(
    r"</?(?:[biucv]|ruby|rt)(?:\.[^ <>]*)?>|</?(?:font|lang)\b[^<>]*>|<\d[\d:.]*>|\{\\[^{}]*\}", re.IGNORECASE
)
# With their semicolon only. Browsers would also read "&copy" in an address.
ENTITY = re.compile(r"&#?\w{1,32};")
NAMED = re.compile(r"(?:- |>> )?([^:?!\N{FULLWIDTH COLON}]{1,80}?) ?(?:: |\N{FULLWIDTH COLON} ?)(.+)")
NEXT_SPEAKER = re.compile(r"\n(?=(?:-|>>) [^:?!\n]{1,80}: )")
UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
LEGACY = ["cp1252", "cp1251", "gb18030", "big5hkscs", "cp932", "cp949"]


@dataclass(frozen=True, slots=True)
class Cue:
    start: float
    end: float
    speaker: str
    text: str


@dataclass(frozen=True)
class Subtitles:
    cues: list[Cue]
    note: str


def looks_like_subtitles(head: bytes) -> bool:
    """Whether a file starts as text and comes to a cue. Media can hold subtitles too, after binary headers."""
    text = re.split(r"[\x01-\x08]", head.replace(b"\0", b"").decode("latin-1"), maxsplit=1)[0]
    return "WEBVTT" in text[:16] or bool(TIMING.search(text.replace("\t", " ")))


def read_subtitles(data: bytes) -> Subtitles:
    found = chardet.detect(data, max_bytes=MAX_SUBTITLE_BYTES, include_encodings=UNICODE + LEGACY, compat_names=False)
    encoding = found["encoding"] or "utf-8"
    text = data.decode(encoding, "replace").replace("\ufeff", "")
    lines = [one_line(line) for line in re.split(r"\r*\n|\r", storable(text))]
    cues: list[Cue] = []
    damaged, last_line, last_end = text.endswith("\ufffd"), "", -1.0
    for timing, payload in _blocks(lines):
        if match := TIMING.match(timing):
            start, end = _seconds(*match.groups()[:4]), _seconds(*match.groups()[4:])
            # Rolling captions show each line again: above the next one, and alone for an instant.
            repeats = (payload[0], start) == (last_line, last_end) and (len(payload) > 1 or end - start < 0.05)
            cues += _voices(start, max(start, end), payload[repeats:])
            last_line, last_end = MARKUP.sub("", payload[-1]), end
        damaged |= not match
    damaged |= bool(TIMING.match(next(filter(None, reversed(lines)), "")))
    if not cues:
        raise Unusable(Note.NOT_AUDIO)
    if max(cue.end for cue in cues) > MAX_SECONDS:
        raise Unusable(Note.TOO_LONG)
    guessed = encoding in LEGACY
    return Subtitles(_with_names(cues), Note.CUT_SHORT if damaged else Note.ENCODING_GUESSED if guessed else "")


def _blocks(lines: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Each timing line, sound or not, with the lines that were said."""
    timings = [
        n
        for n, line in enumerate(lines)
        # A bare time, such as 10:30, is a timing only where one belongs: where the file was cut.
        if TIMING.match(line) or (BROKEN_TIMING.fullmatch(line) and ("--" in line or n == len(lines) - 1))
    ]
    for n, following in zip(timings, [*timings[1:], None], strict=False):
        body = lines[n + 1 : following]
        # The next cue's number or identifier is the line before its timing.
        if following and body and (body[-1].isdecimal() or (len(body) > 2 and not body[-2] and any(body[:-2]))):
            body.pop()
        paragraphs = "\n".join(body).strip().split("\n\n")
        said = paragraphs[:1] + [one for one in map(str.strip, paragraphs[1:]) if _is_speech(one)]
        yield lines[n], "\n".join(said).split("\n")


def _is_speech(paragraph: str) -> bool:
    """For what follows a blank line inside a cue, which people who edit by hand do leave."""
    return not paragraph.isdecimal() and not NOT_A_CUE.match(paragraph.partition("\n")[0])


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return int(hours or 0) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction or 0}")


def _voices(start: float, end: float, payload: list[str]) -> Iterator[Cue]:
    whole = "\n".join(payload)
    # In a dialogue every speaker has a dash. A list below a first line is one speaker's.
    for turn in NEXT_SPEAKER.split(whole) if whole.startswith(("- ", ">> ")) else [whole]:
        parts = ["", *VOICE.split(turn.replace("\n", " "))]
        for speaker, said in zip(parts[::2], parts[1::2], strict=True):
            if text := _plain(said):
                yield Cue(start, end, label(_plain(speaker), MAX_SPEAKER_CHARS), text)


def _plain(text: str) -> str:
    return one_line(ENTITY.sub(lambda entity: html.unescape(entity[0]), MARKUP.sub("", text)))


def _with_names(cues: list[Cue]) -> list[Cue]:
    """Read "Name: text" as a speaker, in a file that is written that way. Elsewhere a colon is only a colon."""
    if any(cue.speaker for cue in cues):
        return cues
    named = [_named(cue) for cue in cues]
    return named if 3 * sum(bool(cue.speaker) for cue in named) >= len(cues) else cues


def _named(cue: Cue) -> Cue:
    match = NAMED.fullmatch(cue.text)
    # Zoom names a caller by their telephone number, but "2: …" is a list.
    if not match or len(match[1].split()) > 8 or re.fullmatch(r"\d{1,6}", match[1]):
        return cue
    return replace(cue, speaker=label(match[1], MAX_SPEAKER_CHARS), text=match[2])
