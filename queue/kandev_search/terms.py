"""Splits text into the terms of the index. The databases only look terms up, so both find the same.

A word is a term, and so is each pair of words that only punctuation parts, as in a path or `int_to_bytes`. In a script
without spaces, each character counts as a word. So a phrase needs no positions, of which PostgreSQL keeps too few.
"""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from itertools import accumulate, pairwise

from kandev_sessions.case_fold import fold, unaccent

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc-\u30ff"
    "\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
)
LETTER = rf"[^\W_{UNSPACED}]"
# Compiled on first use, since such wide ranges would slow every start.
WORD = rf"[{UNSPACED}]|{LETTER}+"
PHRASE = rf"[{UNSPACED}]+|{LETTER}++(?:(?:[^\w\s{UNSPACED}]|_)++{LETTER}++)*"
# FTS5's ASCII tokenizer takes any other character for a letter.
JOINER = "\N{MIDDLE DOT}"
LONGEST_WORD = 64
# PostgreSQL's vector holds 1 MiB, with up to four bytes of its own for each term.
MOST_BYTES = 500_000
# A shorter start of a word matches too much.
SHORTEST_PREFIX = 3


class _Folds(dict[int, str]):
    def __missing__(self, code: int) -> str:
        self[code] = unaccent(fold(unicodedata.normalize("NFKC", chr(code)))) or ""
        return self[code]


_folds = _Folds()


def folded(text: str) -> str:
    """Drop case, accents and width."""
    return text.upper() if text.isascii() else unicodedata.normalize("NFC", text).translate(_folds)


def terms_of(text: str) -> str:
    """Return the text's distinct terms, parted by spaces."""
    terms: dict[str, None] = {}
    for phrase in dict.fromkeys(re.findall(PHRASE, folded(text))):
        words = _words(phrase)
        terms.update(dict.fromkeys(words + _pairs(words)))
    joined = " ".join(terms).encode()
    return (joined[:MOST_BYTES].rpartition(b" ")[0] if len(joined) > MOST_BYTES else joined).decode()


def _words(phrase: str) -> list[str]:
    return [word[:LONGEST_WORD] for word in re.findall(WORD, phrase)]


def _pairs(words: list[str]) -> list[str]:
    # The joiner comes first too, so that the start of a word matches no pair.
    return [f"{JOINER}{first}{JOINER}{second}" for first, second in pairwise(words)]


@dataclass(frozen=True)
class Query:
    """What a person typed. No character of it is syntax."""

    phrases: list[list[str]]

    @classmethod
    def parse(cls, text: str) -> "Query":
        return cls([_words(phrase) for phrase in re.findall(PHRASE, folded(text))])

    @property
    def terms(self) -> list[str]:
        """List the terms that a hit has all of. None has a quote, a space or a backslash."""
        return [term for words in self.phrases for term in _pairs(words) or words]

    @property
    def ends_open(self) -> bool:
        """Say whether the last term also matches longer ones, since its word may not be typed in full yet."""
        last = self.phrases[-1]
        return bool(re.match(LETTER, last[-1])) and (len(last) > 1 or len(last[0]) >= SHORTEST_PREFIX)

    def spans(self, text: str, most: int) -> list[tuple[int, int]]:
        """Find where the first matches begin and end in a text that is in NFC."""
        matches = zip(range(most), self._pattern().finditer(folded(text)), strict=False)
        spans = [match.span() for _number, match in matches]
        if text.isascii():
            return spans
        ends = list(accumulate(map(len, map(_folds.__getitem__, map(ord, text)))))
        return [(bisect_right(ends, start), bisect_left(ends, end) + 1) for start, end in spans]

    def _pattern(self) -> re.Pattern[str]:
        phrases = [r"(?:[^\w\s]|_)*+".join(map(re.escape, words)) for words in self.phrases]
        starts = [f"(?<!{LETTER}){phrase}" if re.match(LETTER, phrase) else phrase for phrase in phrases]
        return re.compile("|".join(sorted(starts, key=len, reverse=True)))
