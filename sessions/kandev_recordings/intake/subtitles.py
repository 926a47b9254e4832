"""Reading WebVTT and SRT, which differ only in details that people mix up anyway, and Zoom's saved captions."""

import html
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from kandev.core.text import storable
from kandev_recordings.errors import Unusable
from kandev_recordings.intake import captions
from kandev_recordings.limits import MAX_SECONDS, MAX_SUBTITLE_BYTES
from kandev_recordings.models import ImportedFile
from kandev_sessions.models import MAX_SPEAKER_CHARS
from kandev_sessions.naming import label, one_line

Note = ImportedFile.Note

STAMP = r"(?:(\d{1,4}):)?(\d{1,3}):(\d{1,2})(?:[.,](\d{1,6}))?"
TIMING = re.compile(rf"{STAMP} *--> *{STAMP}(?![\d:.,])")
BROKEN_TIMING = re.compile(r"-?\d+:(?:\S{1,16} *-->.*|[\d:.,]* *-*)")
NOT_A_CUE = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)(?: |$)")
VOICE = re.compile(r"<v(?:\.[^ <>]*)?( [^<>]*)>")
HIGHLIGHT = re.compile(r"(.*)</(?:[biuc]|font)>", re.IGNORECASE)
# Only the tags that subtitles have, so that "a <b and c> d" and List<String> keep their words.
MARKUP = re.compile(
    r"</?(?:[biucv]|ruby|rt)(?:\.[^ <>]*)?>|</?(?:font|lang)\b[^<>]*>|<\d[\d:.]*>|\{\\[^{}]*\}", re.IGNORECASE
)
# With their semicolon only. Browsers would also read "&copy" in an address.
ENTITY = re.compile(r"&#?\w{1,32};")
NAMED = re.compile(r"(?:- |>> )?([^:?!\N{FULLWIDTH COLON}]{1,200}?) ?(?:: |\N{FULLWIDTH COLON} ?)(.+)")
NEXT_SPEAKER = re.compile(r"\n(?=(?:-|>>) [^:?!\n]{1,200}: )")
# Captions mark a new speaker so, with or without a name.
DASHES = ("- ", ">> ")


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


@dataclass(frozen=True, slots=True)
class _Shown:
    """A cue as it stands in the file."""

    start: float
    end: float
    # None if it does not say.
    speaker: str | None
    text: str
    # Where in the text a highlighted part of it ends.
    highlight: int = 0


def _decoded(data: bytes) -> tuple[str, str]:
    import chardet

    found = chardet.detect(data, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=MAX_SUBTITLE_BYTES)
    encoding = found["encoding"] or "utf-8"
    return data.decode(encoding, "replace").replace("\ufeff", ""), encoding.lower()


def _lines(text: str) -> list[str]:
    return [one_line(line) for line in re.split(r"\r*\n|\r", unicodedata.normalize("NFC", storable(text)))]


def looks_like_subtitles(head: bytes) -> bool:
    """Whether a file starts as text and comes to a cue. Media can hold subtitles too, after binary headers."""
    text = re.split(r"[\x00-\x08]", _decoded(head)[0], maxsplit=1)[0]
    return "WEBVTT" in text[:16] or bool(TIMING.search(text.replace("\t", " "))) or captions.begin(text)


def read_subtitles(data: bytes) -> Subtitles:
    text, encoding = _decoded(data)
    if captions.begin(text):
        shown, damaged = [_Shown(*caption) for caption in captions.read(_lines(text))], False
    else:
        shown, damaged = _timed(_lines(text))
    if not shown:
        raise Unusable(Note.NOT_AUDIO)
    if max(one.end for one in shown) > MAX_SECONDS:
        raise Unusable(Note.TOO_LONG)
    cues = list(_attributed(_with_names(_without_highlights(shown))))
    if damaged or text.endswith("\ufffd"):
        return Subtitles(cues, Note.CUT_SHORT)
    return Subtitles(cues, "" if encoding.startswith(("ascii", "utf")) else Note.ENCODING_GUESSED)


def _timed(lines: list[str]) -> tuple[list[_Shown], bool]:
    """The sound cues, and whether there are others."""
    blocks = [(TIMING.match(timing), payload) for timing, payload in _blocks(lines)]
    sound = [(match, payload) for match, payload in blocks if match]
    times = _times([match for match, _payload in sound])
    shown: list[_Shown] = []
    last_line, last_end = "", -1.0
    for (start, end), (_match, payload) in zip(times, sound, strict=True):
        # Rolling captions show each line again: above the next one, and alone for an instant.
        repeats = (payload[0], start) == (last_line, last_end) and (len(payload) > 1 or end - start < 0.05)
        shown += _voices(start, max(start, end), payload[repeats:])
        last_line, last_end = MARKUP.sub("", payload[-1]), end
    return shown, len(sound) < len(blocks) or bool(TIMING.match(next(filter(None, reversed(lines)), "")))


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


def _times(timings: list[re.Match[str]]) -> list[tuple[float, float]]:
    """Teams once padded none of its numbers, so that 0:0:2.90 is 90 milliseconds past the second."""
    stamps = [stamp for match in timings for stamp in (match.groups("")[:4], match.groups("")[4:])]
    fractions = {stamp[3] for stamp in stamps}
    readings = [[_seconds(*stamp) for stamp in stamps]]
    widths = {len(fraction) for fraction in fractions if fraction}
    if len(widths) > 1 and max(widths) <= 3 and not any(re.match("0.", fraction) for fraction in fractions):
        unpadded = 3 in widths and any(len(seconds) == 1 for _h, _m, seconds, _f in stamps)
        readings.insert(0 if unpadded else 1, [_seconds(h, m, s, fraction.zfill(3)) for h, m, s, fraction in stamps])
    paired = (list(zip(moments[::2], moments[1::2], strict=True)) for moments in readings)
    return min(paired, key=_steps_back)


def _steps_back(times: list[tuple[float, float]]) -> int:
    return sum(end < start for start, end in times) + sum(later[0] < one[0] for one, later in pairwise(times))


def _seconds(hours: str, minutes: str, seconds: str, fraction: str) -> float:
    return int(hours or 0) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction or 0}")


def _voices(start: float, end: float, payload: list[str]) -> Iterator[_Shown]:
    whole = "\n".join(payload)
    # In a dialogue every speaker has a dash. A list below a first line is one speaker's.
    for turn in NEXT_SPEAKER.split(whole) if whole.startswith(DASHES) else [whole]:
        parts = ["", *VOICE.split(turn.replace("\n", " "))]
        for speaker, said in zip(parts[::2], parts[1::2], strict=True):
            if text := _plain(said):
                # Italics from end to end highlight nothing.
                marked = HIGHLIGHT.match(said) if not re.fullmatch(r" *<[^<>]*>[^<>]*</\w+> *", said) else None
                yield _Shown(
                    start, end, _plain(speaker) if speaker else None, text, len(_plain(marked[1])) if marked else 0
                )


def _plain(text: str) -> str:
    return one_line(ENTITY.sub(lambda entity: html.unescape(entity[0]), MARKUP.sub("", text)))


def _without_highlights(shown: list[_Shown]) -> list[_Shown]:
    """A sentence that is shown again for each word's highlight was said once, unless the highlight starts over."""
    kept = shown[:1]
    for one in shown[1:]:
        last = kept[-1]
        goes_on = one.highlight > last.highlight if one.highlight else 0 < last.highlight < len(last.text)
        if goes_on and (one.speaker, one.text) == (last.speaker, last.text):
            kept[-1] = replace(last, end=max(one.end, last.end), highlight=max(one.highlight, last.highlight))
        else:
            kept.append(one)
    return kept


def _with_names(shown: list[_Shown]) -> list[_Shown]:
    """Read "Name: text" as a speaker, in a file that is written that way. Elsewhere a colon is only a colon."""
    if any(one.speaker for one in shown):
        return shown
    found = [NAMED.fullmatch(one.text) for one in shown]
    uses = Counter(match[1] for match in found if match)
    names = [match if match and _is_name(match[1], uses[match[1]]) else None for match in found]
    if 3 * sum(map(bool, names)) < len(shown):
        # A file may name a speaker only when they change. Then it opens with one, and a sentence follows each name.
        names = [match if match and not match[2][0].islower() else None for match in names]
        if not any(names[:2]):
            return shown
    return [
        # WhisperX puts its names in brackets.
        replace(one, speaker=re.sub(r"^\[([^][]*)]$", r"\1", match[1]), text=match[2]) if match else one
        for one, match in zip(shown, names, strict=True)
    ]


def _is_name(text: str, uses: int) -> bool:
    words = text.split()
    # People put their titles and employers in their names. Zoom names a caller by their number, but "2: …" is a list.
    plausible = len(words) <= 8 or uses > 1 or 2 * sum(word[0].islower() for word in words) < len(words)
    return plausible and not re.fullmatch(r"\d{1,6}", text)


def _attributed(shown: list[_Shown]) -> Iterator[Cue]:
    """A speaker goes on until another is named, or a dash says that somebody else has begun."""
    speaker = ""
    for one in shown:
        if one.speaker is not None or one.text.startswith(DASHES):
            speaker = label(one.speaker or "", MAX_SPEAKER_CHARS)
        yield Cue(one.start, one.end, speaker, one.text)
