"""Transcripts that are written to be read: Teams', Otter's and Google Meet's. None says when a turn ends."""

import re
from dataclasses import dataclass, field
from itertools import accumulate

from kandev_recordings.intake.captions import SECONDS_A_CHARACTER
from kandev_recordings.intake.text_size import LINE_END
from kandev_sessions.titles import one_line

# The start, end, speaker and words.
Turn = tuple[float, float, str, str]

CLOCK = r"(?P<clock>(?:\d{1,2}:[0-5]\d|\d{1,3}):[0-5]\d)"
# Teams and Otter: a name and a time above the words. Otter leaves out a name that it does not know.
HEADING = re.compile(rf"(?:(?P<name>\S.{{0,200}}?)(?P<gap>\s{{1,20}}))?{CLOCK}")
# Speech, or the date above a transcript.
NO_NAME = re.compile(r": |\b20\d\d\b")
# Meet: "Name: words" lines, with a time between them every few minutes.
MARK = re.compile(r"\d\d:[0-5]\d:[0-5]\d")
SPEECH = re.compile(r"(?P<name>[^:\uff1a]{1,200}?) ?(?::(?: |$)|\uff1a ?)(?P<text>.*)")
TITLE = re.compile(r"(?:.* [-\u2013] )?(?:Trans[ck]ri\w{2,7})")
ENDING = re.compile(r"[^\d:]{4,60} (?P<clock>\d\d:[0-5]\d:[0-5]\d)\W{0,3}")
# Lines that the programs add, which nobody said.
ASIDE = re.compile(r"Transcribed by https://otter\.ai|This editable transcript was computer generated.*")
NOTICE = re.compile(
    r"(?P<name>.{0,200})\b(?:(?:started|stopped) transcription|(?:iniciou|começou|parou|interrompeu) a transcrição)"
)
# Before a notice's words, these show that somebody is speaking.
SPOKEN = re.compile(r": |\uff1a|(?:^| )(?:[a-zà-ÿ']+|I|We|You|He|She|They|Eu|Ele|Ela)$")
# From a document that was saved as Markdown.
MARKDOWN = re.compile(r"^#{1,6} | \{#[^{}]{0,80}\}$|\\$")
BOLD = re.compile(r"^(\*\*?)([^*]+)\1")


@dataclass
class _Stretch:
    start: int
    # Each speaker in turn, with their lines.
    said: list[tuple[str, list[str]]] = field(default_factory=list)


def read(text: str) -> list[Turn]:
    """List the turns, in seconds from the start. A text that is no transcript has none."""
    lines = [BOLD.sub(r"\2", MARKDOWN.sub("", line.strip())).strip() for line in LINE_END.split(text)]
    lines = _without_notices([line for line in lines if not ASIDE.fullmatch(line)])
    headings = _headings(lines)
    # In Meet's, the only line that passes for a heading with a name is the one that says when it ended.
    is_named = any(found["name"] and (len(found["gap"]) > 1 or len(found["clock"]) < 8) for found in headings.values())
    return (not is_named and _read_meet([one_line(line) for line in lines if line])) or _read_headed(lines, headings)


def _without_notices(lines: list[str]) -> list[str]:
    """Blank Teams' "Name started transcription". Speech may end so too, but has no name there or opens a turn."""
    notices = {n: found["name"].strip() for n, line in enumerate(lines) if (found := NOTICE.fullmatch(line))}
    if not notices:
        return lines
    kept = ["" if n in notices else line for n, line in enumerate(lines)]
    headings = _headings(kept)
    speakers, opens_turn = {found["name"] for found in headings.values()}, False
    first = min(headings, default=0)
    for n, line in enumerate(lines):
        if n in notices and n >= first and (opens_turn or (notices[n] not in speakers and SPOKEN.search(notices[n]))):
            kept[n] = line
        if line:
            opens_turn = n in headings
    return kept


def _headings(lines: list[str]) -> dict[int, re.Match[str]]:
    """Find the headings, by line. Speech may end in a time too, so they are told by the wide gap before theirs."""
    found = {n: match for n, line in enumerate(lines) if (match := HEADING.fullmatch(line))}
    wide = {n for n, match in found.items() if len((match["gap"] or "").expandtabs()) > 1}
    # Pasting closes the gap. Then a heading is known by the blank line above it.
    apart = {n: match for n, match in found.items() if not (n and lines[n - 1]) and not NO_NAME.search(lines[n])}
    if wide:
        names = {None, *(found[n]["name"] for n in wide)}
        return {n: match for n, match in found.items() if n in wide or (n in apart and match["name"] in names)}
    return apart if len(apart) > 1 else {}


def _read_headed(lines: list[str], headings: dict[int, re.Match[str]]) -> list[Turn]:
    stretches: list[_Stretch] = []
    for n, line in enumerate(lines):
        if heading := headings.get(n):
            stretches.append(_Stretch(_seconds(heading["clock"]), [(one_line(heading["name"] or ""), [])]))
        elif stretches:
            stretches[-1].said[-1][1].append(line)
    return _timed(stretches, None)


def _read_meet(lines: list[str]) -> list[Turn]:
    first_mark = next((n for n, line in enumerate(lines) if MARK.fullmatch(line)), None)
    # Above the last title are the attendees, or notes that were made of the meeting.
    titles = [n for n, line in enumerate(lines[:first_mark]) if TITLE.fullmatch(line)]
    if not titles and first_mark is None:
        return []
    stretches, speaker, end, unnamed = [_Stretch(0)], "", None, 0
    body = lines[titles[-1] + 1 if titles else 0 :]
    for n, line in enumerate(body):
        if MARK.fullmatch(line):
            stretches.append(_Stretch(_seconds(line)))
        elif n >= len(body) - 3 and (ending := ENDING.fullmatch(line)):
            end = _seconds(ending["clock"])
            break
        elif speech := SPEECH.fullmatch(line):
            speaker = speech["name"]
            stretches[-1].said.append((speaker, [speech["text"]]))
        else:
            unnamed += 1
            if stretches[-1].said:
                stretches[-1].said[-1][1].append(line)
            elif speaker or len(stretches) > 1:
                stretches[-1].said.append((speaker, [line]))
    named = len(body) - unnamed - (len(stretches) - 1)
    return _timed(stretches, end) if speaker and 2 * named >= unnamed else []


def _timed(stretches: list[_Stretch], end: int | None) -> list[Turn]:
    """Spread each stretch's turns up to the next, by their length. None lasts longer than slow speech would."""
    turns: list[Turn] = []
    for stretch, until in zip(stretches, [*(each.start for each in stretches[1:]), end], strict=False):
        said = [(name, text) for name, lines in stretch.said if (text := one_line(" ".join(lines)))]
        offsets = [0, *accumulate(len(text) for _name, text in said)]
        pace = SECONDS_A_CHARACTER
        if said and until is not None and until > stretch.start:
            pace = (until - stretch.start) / offsets[-1]
        for (name, text), offset in zip(said, offsets, strict=False):
            start = stretch.start + offset * pace
            turns.append((round(start, 1), round(start + len(text) * min(pace, SECONDS_A_CHARACTER), 1), name, text))
    return turns


def _seconds(clock: str) -> int:
    return sum(int(part) * 60**place for place, part in enumerate(reversed(clock.split(":"))))
