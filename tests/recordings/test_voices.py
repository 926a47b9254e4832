"""Telling voices apart: the rules on given turns, then the real models."""

from datetime import timedelta
from importlib import import_module

import numpy as np
import pytest
from django.apps import apps
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from kandev import settings as defaults
from kandev_recordings.display.attention import needing_attention
from kandev_recordings.models import Audio, Job
from kandev_recordings.retention import sweep
from kandev_recordings.revisions import REVISIONS
from kandev_recordings.transcription import jobs
from kandev_recordings.transcription.transcriber import work_until_idle
from kandev_recordings.voices.attribution import Turn, divide, spread
from kandev_recordings.voices.clusters import find_voices
from kandev_sessions.models import Segment, Speaker
from tests.support.audio import clips, dialogue, flac, tone, two_speakers
from tests.support.transcriber import finish_words
from tests.support.voice_model import voice_model

TURNS = [Turn(0, 2, 7), Turn(2, 6, 3), Turn(6, 9, 7)]
SENTENCES = [(0, 4, "Are we done? Not at all."), (4, 6, "Two more."), (7, 9, "Go on then.")]
SAID = [("Speaker 1", "Are we done?"), ("Speaker 2", "Not at all. Two more."), ("Speaker 1", "Go on then.")]


def transcribed(sentences=SENTENCES):
    finish_words(jobs.claim("a"), sentences, 9)


@pytest.fixture
def unsplit(maker):
    url = maker.imported(flac(tone(9)))
    transcribed()
    return url


@pytest.fixture
def url(unsplit):
    jobs.complete_voices(jobs.claim("a"), TURNS, None)
    return unsplit


@pytest.mark.parametrize(
    ("text", "change", "parts"),
    [
        ("one two three four", 2, ["one two", " three four"]),
        ("one two three four five six seven a", 3.8, ["one two three four five six seven a"]),
        ("one two three four five six end. No", 3.7, ["one two three four five six end.", " No"]),
    ],
)
def test_a_sentence_is_cut_where_a_voice_takes_over_but_not_for_a_scrap(text, change, parts):
    divided = divide(spread(0, 4, text), [Turn(0, change, "a"), Turn(change, 4, "b")])
    assert ["".join(word[2] for word in words) for _, words in divided] == parts


@given(st.text("ab .", min_size=1).filter(str.strip), st.sets(st.integers(0, 20), min_size=1))
def test_dividing_loses_no_word(text, starts):
    turns = [Turn(start, start + 0.5, start % 3) for start in sorted(starts)]
    assert "".join(word[2] for _, words in divide(spread(3, 15, text), turns) for word in words) == text.rstrip()


def voices_of(counts, shared, noise, wanted=None):
    """Prints of voices that have `shared` of their length in common, as a telephone line gives them."""
    random = np.random.default_rng(1)
    own = np.repeat(np.eye(len(counts), 64), counts, axis=0) + shared * np.eye(64)[-1]
    return voices_in(random.permutation(own + random.normal(0, noise, own.shape)), wanted)


def voices_in(prints, wanted=None):
    prints, size = prints.astype(np.float32), len(prints)
    prints /= np.linalg.norm(prints, axis=1, keepdims=True)
    return find_voices(prints, np.full(size, 0.7, np.float32), np.arange(2 * size).reshape(-1, 2), wanted)


@pytest.mark.parametrize(("wanted", "found"), [(None, 3), (2, 2), (3, 3), (4, 4)])
def test_prints_fall_into_their_voices_and_a_stray_one_is_none(wanted, found):
    voices = voices_of([900, 500, 60, 1], 0, 0.1, wanted)
    assert (len(voices.means), voices.alternative) == (found, None)
    assert found == 2 or set(voices.means.argmax(axis=1)) == {0, 1, 2}


@pytest.mark.parametrize(
    ("counts", "shared", "noise", "found"),
    [([30, 30], 1.3, 0.15, 2), ([60], 0, 0.25, 1), ([1], 0, 0.1, 1), ([9] * 20, 0, 0.1, 20), ([9] * 23, 0, 0.1, 20)],
    ids=["two that are alike", "one that varies", "one print", "twenty", "more than the limit"],
)
def test_the_number_of_voices_comes_from_the_recording_itself(counts, shared, noise, found):
    assert len(voices_of(counts, shared, noise).means) == found


@pytest.mark.parametrize("size", [120, 480, 4800])
def test_a_long_recording_does_not_turn_a_voices_moods_into_voices(size):
    random, axes = np.random.default_rng(1), np.eye(64)
    moods = random.integers(18, size=size)
    assert len(voices_in(axes[moods % 2] + 0.65 * axes[2 + moods] + random.normal(0, 0.12, (size, 64))).means) == 2


@pytest.mark.parametrize("times", [1, 3, 20])
def test_sound_that_is_played_again_adds_no_voices(times):
    random = np.random.default_rng(1)
    once = np.eye(64)[np.arange(16) % 2] + random.normal(0, 0.12, (16, 64))
    assert len(voices_in(np.tile(once, (times, 1)) + random.normal(0, 0.03, (16 * times, 64))).means) == 2


def test_a_doubt_offers_one_voice_more_if_that_is_at_all_likely():
    # The first two voices are barely told apart, and the last two are not.
    random, axes = np.random.default_rng(1), np.eye(64)
    voices = np.array(
        [axes[0] + 0.53 * axes[1], axes[0] + 0.53 * axes[2], axes[3] + 0.3 * axes[4], axes[3] + 0.3 * axes[5]]
    )
    found = voices_in(np.repeat(voices, 30, axis=0) + random.normal(0, 0.09, (120, 64)))
    assert (len(found.means), found.alternative) == (3, 4)


def test_a_close_call_names_the_other_number():
    found = [voices_of([30, 30], shared, 0.15) for shared in (1, 2, 2.5, 5)]
    assert [(len(one.means), one.alternative) for one in found] == [(2, None), (2, 1), (1, 2), (1, None)]


def test_the_words_come_first_and_then_each_voice_is_a_participant(maker, unsplit):
    status = maker.read(f"{unsplit}/status")
    assert (status["state"], status["voices_pending"], len(maker.said(unsplit))) == ("ready", True, 1)
    jobs.complete_voices(jobs.claim("a"), TURNS, None)
    session, ids = maker.read(unsplit), ["voice-1", "voice-2"]
    assert maker.said(unsplit) == SAID
    assert [one["discord_user_id"] for one in session["other_participants"]] == ids
    assert [one["discord_user_id"] for one in maker.read(f"{unsplit}/transcript")["participants"]] == ids
    assert [(one["discord_user_id"], one["segment_count"]) for one in session["tracks"]] == [("speaker-1", 4)]


@pytest.mark.parametrize(("names", "query", "count"), [(["room"], "", 1), (["room"], "?voices=1", 0), ("ab", "", 0)])
def test_a_live_recording_with_one_track_is_told_apart_by_default(maker, names, query, count):
    url = maker.opened(*names)
    maker.send("PUT", f"{url}/tracks/1/audio{query}", flac(tone(9)))
    maker.post(f"{url}/close")
    transcribed()
    assert Job.objects.filter(stage="voices").count() == count


def test_one_speaker_and_several_tracks_are_left_whole(maker):
    maker.imported(flac(tone(9)), voices=1)
    transcribed()
    maker.imported(two_speakers(), voices="auto")
    transcribed()
    transcribed()
    assert not Job.objects.exists()


def test_a_bad_number_of_voices_is_refused(maker):
    assert {maker.try_import(flac(tone(1)), voices=bad).status_code for bad in (0, 21, "many", 1.5)} == {400}


def test_a_voice_is_named_linked_and_merged(maker, other, member, stranger, client, url):
    assert other.get(url).status_code == 404
    maker.patch(f"{url}/tracks/voice-2", {"display_name": "Guest", "username": stranger.username})
    assert other.said(url)[1][0] == "Guest"
    assert maker.read("/api/sessions?q=guest")["total"] == 1
    client.force_login(stranger)
    assert "Erase the audio of Speaker 1, Guest for good?" in client.get(url.removeprefix("/api")).text
    refused = [other.post(f"{url}/tracks/speaker-1/voices", {"voices": 2}), other.post(f"{url}/tracks/voice-2/merge")]
    assert [answer.status_code for answer in refused] == [403, 403]
    maker.patch(f"{url}/tracks/voice-1", {"username": member.username})
    assert maker.post(f"{url}/tracks/voice-2/merge", {"into": "voice-1"}).status_code == 409
    maker.patch(f"{url}/tracks/voice-1", {"username": None})
    assert maker.post(f"{url}/tracks/voice-2/merge", {"into": "voice-2"}).status_code == 400
    assert maker.post(f"{url}/tracks/voice-2/merge", {"into": "voice-1"}).json()["display_name"] == "Guest"
    assert other.delete(f"{url}/tracks/speaker-1/audio").status_code == 204
    assert other.said(url) == [("Guest", " ".join(text for *_, text in SENTENCES))]


def test_names_outlast_a_second_transcription_and_a_second_split(maker, url):
    maker.patch(f"{url}/tracks/voice-2", {"display_name": "Guest"})
    maker.post(f"{url}/requeue")
    transcribed([(0, 4, "Are we gone? Not at all."), (7, 9, "Go on.")])
    assert maker.said(url) == [("Speaker 1", "Are we gone?"), ("Guest", "Not at all."), ("Speaker 1", "Go on.")]
    assert maker.post(f"{url}/tracks/speaker-1/voices", {"voices": 3}).status_code == 202
    jobs.complete_voices(jobs.claim("a"), [Turn(0, 2, 0), Turn(2, 6, 1), Turn(6, 9, 2)], None)
    assert [name for name, _ in maker.said(url)][1] == "Guest"
    assert len(maker.read(url)["other_participants"]) == 3


def again(maker, url, turns, alternative=None, **body):
    """Tell the voices apart again, and return the names of those at stake."""
    assert maker.post(f"{url}/tracks/speaker-1/voices", {"voices": "auto"} | body).status_code == 202
    jobs.complete_voices(jobs.claim("a"), turns, alternative)
    return [one["display_name"] for one in maker.read(f"{url}/status")["tracks"][0]["voices_at_stake"]]


@pytest.mark.parametrize("work", ["name", "link", "correction"])
@pytest.mark.parametrize(
    "turns", [[], [Turn(0, 9, 0)], [Turn(0, 5, 0), Turn(5, 7, 1), Turn(7, 9, 0)]], ids=["none", "one", "others"]
)
def test_work_that_cannot_follow_its_voice_is_asked_about_first(maker, stranger, url, work, turns):
    sentence = f"sentences/{Segment.objects.get(text='Two more.').pk}"
    if work == "correction":
        Segment.objects.filter(text="Two more.").update(speaker_id="voice-1")
    route, change = {
        "name": ("tracks/voice-2", {"display_name": "Speaker 2"}),
        "link": ("tracks/voice-2", {"username": stranger.username}),
        "correction": (sentence, {"discord_user_id": "voice-2"}),
    }[work]
    assert maker.patch(f"{url}/{route}", change).status_code < 300
    before = maker.read(f"{url}/transcript")
    assert again(maker, url, turns) == again(maker, url, turns, discard=["voice-1"]) == ["Speaker 2"]
    assert (maker.read(f"{url}/transcript"), maker.read(f"{url}/status")["voices_pending"]) == (before, False)
    assert again(maker, url, turns, discard=["voice-2"]) == []
    assert not Speaker.objects.filter(speaker_id="voice-2").exists()


@pytest.mark.parametrize(
    ("change", "speaker"), [({"text": "Two more!"}, "voice-2"), ({"discord_user_id": "voice-1"}, "voice-1")]
)
def test_only_a_corrected_speaker_is_pinned(maker, url, change, speaker):
    sentence = Segment.objects.filter(start=4)
    if "text" in change:
        sentence.update(speaker_id="voice-1")
    maker.patch(f"{url}/sentences/{sentence.get().pk}", change)
    assert again(maker, url, TURNS) == []
    assert sentence.values_list("speaker_id", "text", "corrected").get() == (
        speaker,
        change.get("text", "Two more."),
        True,
    )


def test_a_corrected_text_puts_no_voice_at_stake(maker, url):
    maker.patch(f"{url}/sentences/{Segment.objects.get(start=4).pk}", {"text": "Two more!"})
    assert again(maker, url, [], voices=1) == []
    assert maker.said(url) == [("Speaker", "Are we done? Not at all. Two more! Go on then.")]


def test_a_stored_correction_stays_pinned(maker, url):
    Segment.objects.filter(start=4).update(speaker_id="voice-1", corrected=True)
    import_module("kandev_sessions.migrations.0007_corrected_speakers").pin_speakers(apps, None)
    again(maker, url, TURNS)
    assert Segment.objects.get(start=4).speaker_id == "voice-1"


def test_a_name_and_a_link_stay_with_the_one_voice_that_is_left(maker, other, stranger, url):
    maker.patch(f"{url}/tracks/voice-1", {"display_name": "Chair", "username": stranger.username})
    assert again(maker, url, [Turn(0, 2, 0), Turn(6, 9, 0)], voices=1) == []
    assert other.said(url) == [("Chair", " ".join(text for *_, text in SENTENCES))]


def test_voices_that_nobody_has_touched_become_one_unasked(maker, url):
    assert (again(maker, url, [], voices=1), [name for name, _ in maker.said(url)]) == ([], ["Speaker"])


def test_a_merge_stays_until_a_number_is_given(maker, url):
    maker.post(f"{url}/tracks/voice-2/merge", {"into": "voice-1"})
    assert (again(maker, url, TURNS), len(maker.said(url))) == ([], 1)
    assert (again(maker, url, TURNS, voices=2), len(maker.said(url))) == ([], 3)


def test_a_doubt_is_shown_until_it_is_answered(maker, member, client, url):
    client.force_login(member)

    def doubt():
        offered = "Make it 3 speakers" in client.get(url.removeprefix("/api")).text
        return maker.read(f"{url}/status")["tracks"][0]["voices_alternative"], offered

    again(maker, url, TURNS, 3)
    assert doubt() == (3, True)
    assert maker.delete(f"{url}/tracks/speaker-1/voices").status_code == 204
    assert (doubt(), maker.said(url)) == ((None, False), SAID)


def test_every_default_model_has_a_revision():
    assert {"openai/whisper-small", defaults.SEGMENTATION_MODEL, defaults.VOICE_MODEL} == REVISIONS.keys()


def test_a_correction_made_while_the_job_runs_stays_whole(maker, unsplit):
    job = jobs.claim("a")
    maker.patch(f"{unsplit}/sentences/{Segment.objects.earliest('start').pk}", {"text": "Are we really done? No."})
    jobs.complete_voices(job, TURNS, None)
    assert maker.said(unsplit)[0][1].startswith("Are we really done? No.")


def test_a_job_that_was_overtaken_writes_nothing(maker, settings, unsplit):
    settings.AUDIO_RETENTION_DAYS = 30
    stale = jobs.claim("a")
    maker.post(f"{unsplit}/tracks/speaker-1/voices", {"voices": 2})
    with pytest.raises(jobs.LeaseLost):
        jobs.complete_voices(stale, TURNS, None)
    Audio.objects.update(uploaded_at=timezone.now() - timedelta(days=99))
    sweep()
    fresh = jobs.claim("a")
    maker.delete(f"{unsplit}/tracks/speaker-1/audio")
    with pytest.raises(jobs.LeaseLost):
        jobs.complete_voices(fresh, TURNS, None)
    assert len(maker.said(unsplit)) == 1


@pytest.mark.slow
class TestRealModels:
    @pytest.fixture(autouse=True)
    def models(self, settings):
        settings.VOICE_MODEL = voice_model()

    def test_two_people_on_one_track_get_their_own_words(self, maker):
        url = maker.imported(dialogue())
        work_until_idle("a", 0)
        names, texts = zip(*maker.said(url), strict=True)
        assert names == ("Speaker 1", "Speaker 2", "Speaker 1")
        assert ("young man" in texts[0], "conference" in texts[1], "selfish" in texts[2]) == (True, True, True)
        assert texts[1].lower().startswith("you are")

    def test_one_voice_stays_one(self, maker):
        url = maker.imported(flac(np.concatenate([samples for samples, _ in clips()])))
        work_until_idle("a", 0)
        assert ([name for name, _ in maker.said(url)], Job.objects.count()) == (["Speaker"], 0)

    def test_without_a_model_the_words_stay_with_a_notice(self, maker, member, settings, tmp_path, unsplit):
        settings.VOICE_MODEL = str(tmp_path / "absent.onnx")
        work_until_idle("a", 0)
        status = maker.read(f"{unsplit}/status")
        assert (status["state"], len(maker.said(unsplit)), needing_attention(member)) == ("ready", 1, [])
        assert "voice models cannot be loaded" in status["tracks"][0]["voices_failure"]
