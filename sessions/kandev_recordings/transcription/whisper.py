"""Turning speech into timed sentences."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np
from faster_whisper import BatchedInferencePipeline, WhisperModel
from faster_whisper.transcribe import Segment, Word

from kandev.core.text import storable
from kandev_recordings.storage.media import RATE, Samples
from kandev_recordings.transcription.voice import PADDING, WINDOW, Clip, find_speech, windows
from kandev_recordings.voices.attribution import FULL_STOPS

BATCH = 4
PASSES, SKIPPED_SECONDS = 3, 3.0
# A sentence ends at its last mark, at a pause, or when it has grown too long for a subtitle.
PAUSE_SECONDS, LONGEST_SECONDS = 1.0, 12.0
# Whisper's own thresholds for a loop, and for words that it made up.
LOOPING, UNSURE, SILENT = 2.4, -1.0, 0.6


class Sentence(NamedTuple):
    start: float
    end: float
    text: str


@dataclass(frozen=True)
class Step:
    """New sentences, and the moment up to which the track is now done."""

    sentences: list[Sentence]
    position: float
    language: str
    # The words of each sentence.
    words: list[list[Sentence]]


def transcribe(
    model: WhisperModel, blocks: Iterable[tuple[int, Samples]], language: str = "", position: float = 0, terms: str = ""
) -> Iterator[Step]:
    """Transcribe from `position` on. With no language, the first that Whisper is sure of holds for the rest."""
    first = round(position * RATE)
    rest = ((max(at, first), samples[max(0, first - at) :]) for at, samples in blocks if at + len(samples) > first)
    packed = windows(find_speech(rest))
    lanes = model.model.num_workers
    with ThreadPoolExecutor(lanes) as pool:
        while taken := list(islice(packed, lanes * BATCH)):
            size, known = math.ceil(len(taken) / lanes), language
            batches = [taken[at : at + size] for at in range(0, len(taken), size)]
            hearings = [pool.submit(_transcribe_with_retries, model, batch, known, terms) for batch in batches]
            for batch, hearing in zip(batches, hearings, strict=True):
                words, found = hearing.result()
                # The lane before this one has settled the language meanwhile.
                if language not in (known, found):
                    words, found = _transcribe_with_retries(model, batch, language, terms)
                groups, language = list(_sentences(words)), found
                yield Step([_joined(group) for group in groups], batch[-1][-1].end / RATE, language, groups)


def _transcribe_with_retries(
    model: WhisperModel, batch: list[list[Clip]], language: str, terms: str
) -> tuple[list[Sentence], str]:
    """Return words timed on the track. Whisper may stop halfway through a window, so retry what it skipped."""
    words: list[Sentence] = []
    for _ in range(PASSES):
        heard, language = _transcribe_windows(model, batch, language, terms)
        skipped: list[Clip] = []
        for window, found in zip(batch, heard, strict=True):
            words += _on_track(window, found)
            skipped += _skipped(window, found)
        if not (batch := list(windows(skipped))):
            break
    return sorted(words, key=lambda word: word.start), language


def _skipped(window: list[Clip], words: list[Sentence]) -> Iterator[Clip]:
    """Find long stretches of speech with no word in them. A window with no words at all was not speech."""
    borders = [0, *accumulate(len(clip.samples) for clip in window)]
    starts, ends = [round(word.start * RATE) for word in words], [round(word.end * RATE) for word in words]
    for first, last in zip([0, *ends], [*starts, borders[-1]], strict=True):
        if words and last - first > SKIPPED_SECONDS * RATE:
            for clip, border in zip(window, borders, strict=False):
                cut = max(0, first - border)
                if len(samples := clip.samples[cut : max(0, last - border)]) > 2 * PADDING:
                    yield Clip(clip.start + cut, samples)


def _transcribe_windows(
    model: WhisperModel, batch: list[list[Clip]], language: str, terms: str
) -> tuple[list[list[Sentence]], str]:
    """Return each window's words, timed from the window's start."""
    sounds = [np.concatenate([clip.samples for clip in window]) for window in batch]
    segments, info = BatchedInferencePipeline(model).transcribe(
        np.concatenate([np.pad(sound, (0, WINDOW - len(sound))) for sound in sounds]),
        language or None,
        clip_timestamps=[
            {"start": n * WINDOW / RATE, "end": (n * WINDOW + len(sound)) / RATE} for n, sound in enumerate(sounds)
        ],
        batch_size=BATCH,
        word_timestamps=True,
        hotwords=_hotwords(terms),
    )
    heard: list[list[Sentence]] = [[] for _ in batch]
    for segment in segments:
        n = round(segment.seek / model.frames_per_second * RATE / WINDOW)
        if segment.compression_ratio > LOOPING:
            # Only the one-by-one decoder can try again at a higher temperature.
            again, _ = model.transcribe(
                sounds[n],
                info.language,
                condition_on_previous_text=False,
                word_timestamps=True,
                hotwords=_hotwords(terms),
            )
            heard[n] = [word for retried in again for word in _words(retried, 0)]
        elif segment.no_speech_prob < SILENT or segment.avg_logprob > UNSURE:
            heard[n] += _words(segment, n * WINDOW / RATE)
    return heard, info.language if info.language_probability > 0.5 else ""


def _hotwords(terms: str) -> str | None:
    # Whisper takes a bare list for what was just said, and then leaves out speech that begins with the same words.
    return f"Glossary: {terms}." if terms else None


def _words(segment: Segment, zero: float) -> list[Sentence]:
    words: list[Word] = segment.words or []
    return [Sentence(float(word.start) - zero, float(word.end) - zero, word.word) for word in words]


def _on_track(window: list[Clip], words: list[Sentence]) -> Iterator[Sentence]:
    """Put each word back into the clip that it came from, since neighbours in a window may be minutes apart."""
    borders = [0, *accumulate(len(clip.samples) / RATE for clip in window)]
    for word in words:
        # Whisper stretches a word back over the pause before it, so its end is the part to trust.
        middle = max((word.start + word.end) / 2, word.end - PADDING / RATE / 2)
        n = min(max(bisect_right(borders, middle), 1), len(window)) - 1
        shift = window[n].start / RATE - borders[n]
        start, end = (min(max(moment, borders[n]), borders[n + 1]) + shift for moment in word[:2])
        yield Sentence(start, end, word.text)


def _sentences(words: Iterable[Sentence]) -> Iterator[list[Sentence]]:
    groups: list[list[Sentence]] = []
    for word in words:
        if not groups or _is_over(groups[-1], word):
            groups.append([])
        groups[-1].append(word)
    for group in groups:
        if any(character.isalnum() for word in group for character in word.text):
            yield [Sentence(round(start, 2), round(end, 2), storable(text)) for start, end, text in group]


def _joined(words: list[Sentence]) -> Sentence:
    return Sentence(words[0].start, words[-1].end, "".join(word.text for word in words).strip())


def _is_over(group: list[Sentence], following: Sentence) -> bool:
    last, seconds = group[-1], group[-1].end - group[0].start
    # Whisper gives "3.5" as two words, the second with no space before it.
    if following.text[:1].isascii() and not following.text.startswith(" "):
        return False
    # The lower bound keeps "Mr." with its name.
    at_full_stop = last.text.endswith(FULL_STOPS) and seconds > 1.5
    return at_full_stop or following.start - last.end > PAUSE_SECONDS or seconds > LONGEST_SECONDS
