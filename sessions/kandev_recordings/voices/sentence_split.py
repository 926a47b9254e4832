"""Giving a track's stored sentences to its speakers. The caller holds the recording's lock."""

from collections.abc import Collection, Iterator, Sequence
from itertools import count, islice

from django.db.models import Q

from kandev_recordings.limits import MAX_SECONDS
from kandev_recordings.voices.attribution import Turn, Who, Word, divide, matches, origins, spread, voice_of
from kandev_sessions.models import Segment, Speaker, Track

BATCH = 500


def turns_so_far(track: Track) -> list[Turn[str]]:
    """Return the stored turns of a track whose voices were told apart."""
    said = track.segments.exclude(speaker_id="").order_by("start").values_list("start", "end", "speaker_id")
    return [Turn(*one) for one in said] if track.speakers.exists() else []


def save_speakers(
    track: Track, found: Sequence[Turn[int]], discard: Collection[str], *, keeps_merges: bool
) -> list[str]:
    """Make a speaker of each voice that has words. One that was known before keeps its name, account and corrections.

    If that would remove a speaker who has any of those and is not in `discard`, change nothing and return all such.
    """
    found = found or [Turn(0, MAX_SECONDS, 0)]
    own, tended = set(track.speakers.values_list("speaker_id", flat=True)), _edited_voices(track)
    ids = _known_voices(track, found, own, keeps_merges=keeps_merges)
    # One voice stays the person whom the track stands for, unless somebody has said who it is.
    if len(ids) == 1 and set(ids.values()) <= {"", *own - tended}:
        ids = {}
    lost = own - set(ids.values())
    if (lost & tended).difference(discard):
        return sorted(lost & tended)
    Segment.objects.filter(track__session=track.session_id, speaker_id__in=lost).update(
        speaker_id="", speaker_corrected=False
    )
    track.speakers.filter(speaker_id__in=lost).delete()
    ids = {voice: known or _create_speaker(track).speaker_id for voice, known in ids.items()}
    reassign_sentences(track, [Turn(turn.start, turn.end, ids[turn.voice]) for turn in found if turn.voice in ids])
    return []


def _edited_voices(track: Track) -> set[str]:
    """Find the voices that somebody has named, linked, merged another into, or given a sentence to."""
    corrected = Segment.objects.filter(track__session=track.session_id, speaker_corrected=True).values("speaker_id")
    tended = ~Q(display_name="") | Q(account__isnull=False) | Q(merged=True) | Q(speaker_id__in=corrected)
    return set(track.speakers.filter(tended).values_list("speaker_id", flat=True))


def _known_voices(track: Track, found: Sequence[Turn[int]], own: set[str], *, keeps_merges: bool) -> dict[int, str]:
    """Map each voice that has words to the speaker who it was before, or to "" if it is new."""
    before = turns_so_far(track)
    merged = set(track.speakers.filter(merged=True).values_list("speaker_id", flat=True)) if keeps_merges else set()
    # A voice may have been merged into a speaker of another track, too.
    ids = {voice: one for voice, one in origins(found, before).items() if one in merged or one not in own}
    free = own - set(ids.values())
    ids = {voice: one for voice, one in matches(found, before).items() if one in free} | ids
    return {voice: ids.get(voice, "") for one in _segments(track) for voice, _ in _parts(one, found)}


def reassign_sentences(track: Track, turns: Sequence[Turn[str]]) -> None:
    """Give each sentence to the speaker of its turn, in parts if it spans several."""
    if not turns:
        return
    pending = (one for one in _segments(track) if not one.speaker_corrected)
    while batch := list(islice(pending, BATCH)):
        whole: dict[str, list[int]] = {}
        for segment in batch:
            parts = _parts(segment, turns)
            if len(parts) == 1:
                whole.setdefault(parts[0][0], []).append(segment.pk)
            else:
                segment.delete()
                Segment.objects.bulk_create(_part(track, *part) for part in parts)
        for speaker_id, pks in whole.items():
            Segment.objects.filter(pk__in=pks).update(speaker_id=speaker_id)
    Track.objects.filter(pk=track.pk).update(segment_count=track.segments.count())


def _segments(track: Track) -> Iterator[Segment]:
    """Load the sentences in order, a few at a time, since their words take much memory."""
    pks = list(track.segments.order_by("start").values_list("pk", flat=True))
    for first in range(0, len(pks), BATCH):
        yield from Segment.objects.filter(pk__in=pks[first : first + BATCH]).order_by("start")


def _parts(segment: Segment, turns: Sequence[Turn[Who]]) -> list[tuple[Who, list[Word]]]:
    words = segment.words or spread(segment.start, segment.end, segment.text)
    return [(voice_of(words, turns), words)] if segment.corrected else divide(words, turns)


def _part(track: Track, speaker_id: str, words: list[Word]) -> Segment:
    text = "".join(word[2] for word in words).strip()
    return Segment(track=track, speaker_id=speaker_id, start=words[0][0], end=words[-1][1], text=text, words=words)


def _create_speaker(track: Track) -> Speaker:
    rows = (track.session.tracks, track.session.speakers)
    taken = {speaker_id for some in rows for speaker_id in some.values_list("speaker_id", flat=True)}
    number = next(number for number in count(1) if f"voice-{number}" not in taken)
    return track.speakers.create(session=track.session, speaker_id=f"voice-{number}", number=number)
