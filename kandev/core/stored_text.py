"""Translates stored text when it is read. The runner does not know the reader's language, so it stores English."""

import re
from collections import defaultdict
from functools import cache

from django.conf import settings
from django.utils.translation import get_language, trans_real

PLACEHOLDER = re.compile(r"(%(?:\(\w+\))?[sd])")
# A message is found by this many characters of its start. Shorter ones are labels, which any output might begin with.
START = 12
# Our own words come first. What follows them is a program's output.
MOST_LINES = 6


def translated(text: str) -> str:
    """Translate each line's leading messages, with their values. Anything else stays as it is."""
    language = get_language()
    if not text or not language or language == settings.LANGUAGE_CODE:
        return text
    lines = text.split("\n", MOST_LINES)
    return "\n".join([*(_line(line, _messages(language)) for line in lines[:MOST_LINES]), *lines[MOST_LINES:]])


@cache
def _messages(language: str) -> dict[str, list[tuple[str, str]]]:
    """Index the language's catalog by the start of each English message, longest first."""
    found = defaultdict(list)
    for english, own in trans_real.translation(language)._catalog.items():  # type: ignore[attr-defined]
        if isinstance(english, str) and len(PLACEHOLDER.split(english)[0]) >= START:
            found[english[:START]].append((english, own))
    return {start: sorted(pairs, key=lambda pair: -len(pair[0])) for start, pairs in found.items()}


def _line(line: str, messages: dict[str, list[tuple[str, str]]], most: int = 4) -> str:
    for english, own in messages.get(line[:START], ()) if most else ():
        if match := _match(english, line):
            values, rest = match
            filled = "".join(values.get(part, part) for part in PLACEHOLDER.split(own))
            return f"{filled} {_line(rest[1:], messages, most - 1)}" if rest else filled
    return line


def _match(english: str, line: str) -> tuple[dict[str, str], str] | None:
    """Match a line against a message, and return the value of each placeholder and the rest of the line."""
    first, *parts = PLACEHOLDER.split(english)
    if not line.startswith(first):
        return None
    values, rest = {}, line[len(first) :]
    for name, words in zip(parts[::2], parts[1::2], strict=True):
        values[name], found, rest = rest.partition(words) if words else (rest, "", "")
        if found != words:
            return None
    ends_sentence = english.endswith((".", ":")) and rest.startswith(" ")
    return (values, rest) if not rest or ends_sentence else None
