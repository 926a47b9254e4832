"""Reading who said what and when from a text. WebVTT and SRT differ only in details that people mix up anyway."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise

from kandev.core.terminal import CODE
from kandev.core.text import storable
from kandev_recordings.errors import Unusable
from kandev_recordings.intake import captions, transcripts
from kandev_recordings.intake.dates import moment_in_heading
from kandev_recordings.intake.documents import looks_like_archive, read_document
from kandev_recordings.intake.markup import HIGHLIGHT, VOICE, shown_lines, without_markup
from kandev_recordings.intake.text_size import LINE_END, check_bytes, check_lines, count_lines
from kandev_recordings.limits import MAX_SECONDS, MAX_SUBTITLE_BYTES
from kandev_recordings.models import ImportedFile
from kandev_sessions.models import MAX_SPEAKER_CHARS
from kandev_sessions.titles import label, one_line

Note = ImportedFile.Note

STAMP = r"(?:(\d{1,4}):)?(\d{1,3}):(\d{1,2})(?:[.,](\d{1,6}))?"
TIMING = re.compile(rf"{STAMP} *--> *{STAMP}(?![\d:.,])")
BROKEN_TIMING = re.compile(r"-?\d+:(?:\S{1,16} *-->.*|[\d:.,]* *-*)")
NOT_A_CUE = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)(?: |$)")
COLOUR = re.compile(rb"\x1b\[[\d;]*m")
# SubViewer, which Google's players save.
SBV_TIMING = re.compile(r"^(\d{1,2}:\d\d:\d\d\.\d{3}),(?=\d{1,2}:\d\d:\d\d\.\d{3}\s*$)", re.MULTILINE)
# Google Meet's captions have the name on a line of its own, and a dash before the next speaker's.
BRACKETED = re.compile(r"(?:\A|\n-\n\n?|\n\n)\(([^\n<>]{0,200})\)(?=\n|\Z)")
NAMED = re.compile(r"(?:- |>> )?([^:?!\N{FULLWIDTH COLON}]{1,200}?) ?(?:: |\N{FULLWIDTH COLON} ?)(.+)")
NEXT_SPEAKER = re.compile(r"\n(?=(?:-|>>) [^:?!\n]{1,200}: )")
# Captions mark a new speaker so, with or without a name.
DASHES = ("- ", ">> ")
# The most lines that rolling captions show at once.
MOST_ROWS = 5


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
    started_at: datetime | None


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
    """Return the text without a terminal's colour codes, and its encoding."""
    import chardet

    # The codes would make it look like binary data.
    sample = COLOUR.sub(b"", data)
    found = chardet.detect(sample, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=MAX_SUBTITLE_BYTES)
    encoding = found["encoding"] or "utf-8"
    text = CODE.sub("", data.decode(encoding, "replace").replace("\ufeff", ""))
    return unicodedata.normalize("NFC", SBV_TIMING.sub(r"\1 --> ", text)), encoding.lower()


def _lines(text: str) -> list[str]:
    return [one_line(line) for line in LINE_END.split(storable(text))]


def looks_like_subtitles(head: bytes) -> bool:
    """Check that a file starts as text and has a cue. Media can hold subtitles too, after binary headers."""
    text = re.split(r"[\x00-\x08]", _decoded(head)[0], maxsplit=1)[0]
    return _has_cues(text) or captions.begin(text) or bool(transcripts.read(text))


def _has_cues(text: str) -> bool:
    return "WEBVTT" in text[:16] or bool(TIMING.search(text.replace("\t", " ")))


def read_subtitles(data: bytes) -> Subtitles:
    """Read subtitles, saved captions or a transcript, as text or in a Word document."""
    is_document = looks_like_archive(data)
    if is_document:
        data = read_document(data).encode()
    check_bytes(len(data))
    text, encoding = _decoded(data)
    check_lines(count_lines(text))
    lines, damaged, started_at = _lines(text), False, None
    if captions.begin(text):
        shown = [_Shown(*caption) for caption in captions.read(lines)]
    elif _has_cues(text) and any(map(TIMING.match, lines)):
        shown, damaged = _timed(lines, is_document=is_document)
    else:
        turns = transcripts.read(storable(text))
        shown = [_Shown(start, end, name or None, words) for start, end, name, words in turns]
        started_at = moment_in_heading([line for line in lines if line][:2])
    if not shown:
        raise Unusable(Note.NOT_AUDIO)
    if max(one.end for one in shown) > MAX_SECONDS:
        raise Unusable(Note.TOO_LONG)
    cues = list(_attributed(_with_names(_without_highlights(shown))))
    if damaged or text.endswith("\ufffd"):
        return Subtitles(cues, Note.CUT_SHORT, started_at)
    return Subtitles(cues, "" if encoding.startswith(("ascii", "utf")) else Note.ENCODING_GUESSED, started_at)


def _timed(lines: list[str], *, is_document: bool) -> tuple[list[_Shown], bool]:
    """Return the cues with valid times, and whether any others were left out."""
    blocks = [(TIMING.match(timing), payload) for timing, payload in _blocks(lines)]
    sound = [(match, payload) for match, payload in blocks if match]
    times = _times([match for match, _payload in sound])
    payloads = _with_voice_tags([shown_lines(payload) for _match, payload in sound], is_document=is_document)
    shown: list[_Shown] = []
    last: list[str] = []
    last_end = -1.0
    for (start, end), payload in zip(times, payloads, strict=True):
        repeats = _repeated_lines(last, payload, is_instant=end - start < 0.05) if start == last_end else 0
        shown += _voices(start, max(start, end), payload[repeats:])
        last, last_end = payload, end
    return shown, len(sound) < len(blocks) or bool(TIMING.match(next(filter(None, reversed(lines)), "")))


def _with_voice_tags(payloads: list[list[str]], *, is_document: bool) -> list[list[str]]:
    """Rewrite the names of a file that gives each on a line above the words. One "(laughter)" is no name."""
    if 2 * sum(len(lines) > 1 and bool(BRACKETED.match(lines[0])) for lines in payloads) > len(payloads):
        return [BRACKETED.sub(r"\n<v \1>", "\n".join(lines)).strip().split("\n") for lines in payloads]
    # Teams' older documents.
    if is_document and all(len(lines) > 1 and _is_name(lines[0], 0) and ":" not in lines[0] for lines in payloads):
        return [[f"<v {name}>", *said] for name, *said in payloads]
    return payloads


def _repeated_lines(last: list[str], payload: list[str], *, is_instant: bool) -> int:
    """Count the lines that rolling captions show again: above the next one, or alone for an instant."""
    before, now = ([without_markup(line) for line in lines[:MOST_ROWS]] for lines in (last[::-1], payload))
    for count in range(min(len(before), len(now) - (not is_instant)), 0, -1):
        same_voices = set(VOICE.findall("".join(payload[:count]))) <= set(VOICE.findall("".join(last)))
        if before[:count][::-1] == now[:count] and any(now[:count]) and same_voices:
            return count
    return 0


def _blocks(lines: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Split the text into timing lines, valid or not, each with its spoken lines."""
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
    """Check whether text after a blank line still belongs to the cue, as it may in files edited by hand."""
    return not paragraph.isdecimal() and not NOT_A_CUE.match(paragraph.partition("\n")[0])


def _times(timings: list[re.Match[str]]) -> list[tuple[float, float]]:
    """Parse a timing line. Teams once padded no numbers, so 0:0:2.90 is 90 milliseconds past the second."""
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
            if text := without_markup(said):
                # Italics from end to end highlight nothing.
                marked = HIGHLIGHT.match(said) if not re.fullmatch(r" *<[^<>]*>[^<>]*</\w+> *", said) else None
                yield _Shown(
                    start,
                    end,
                    without_markup(speaker) if speaker else None,
                    text,
                    len(without_markup(marked[1])) if marked else 0,
                )


def _without_highlights(shown: list[_Shown]) -> list[_Shown]:
    """Merge the copies of a sentence that is shown once for each highlighted word, unless the highlight starts over."""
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
    """Give each cue the last named speaker, until a dash says that somebody else has begun."""
    speaker = ""
    for one in shown:
        if one.speaker is not None or one.text.startswith(DASHES):
            speaker = label(one.speaker or "", MAX_SPEAKER_CHARS)
        yield Cue(one.start, one.end, speaker, one.text)
