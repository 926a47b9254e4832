"""Changes that two people may make at once."""

import re

import pytest

from kandev_recordings.transcription import jobs
from kandev_sessions.models import Track
from tests.support.audio import flac, silence, tone, track
from tests.support.races import Racer
from tests.support.recordings import SUBTITLES
from tests.support.transcriber import finish_words

pytestmark = pytest.mark.both_databases


@pytest.fixture
def url(maker, stranger):
    url = maker.imported(SUBTITLES)
    maker.put(f"{url}/shares", {"usernames": [stranger.username]})
    return url


def first_sentence(caller, url):
    return f"{url}/sentences/{caller.read(f'{url}/sentences')['sentences'][0]['id']}"


def test_any_participant_corrects_a_sentence_and_exports_follow(maker, other, url):
    fix = {"text": " The <budget>\npage is quick. ", "discord_user_id": "speaker-2"}
    assert other.patch(first_sentence(other, url), fix).status_code == 204
    assert maker.said(url)[0] == ("Guest", "The <budget> page is quick.")
    assert "<v Guest>The &lt;budget&gt; page is quick." in maker.get(f"{url}/export/vtt").text
    assert [one["corrected"] for one in maker.read(f"{url}/sentences")["sentences"]] == [True, False, False]


def test_a_bad_correction_changes_nothing(maker, other, url):
    sentence, before, unshared = first_sentence(maker, url), maker.said(url), maker.imported(SUBTITLES)
    bodies = [{"text": " "}, {"text": "a\0"}, {"text": "a" * 10_001}, {"text": "fine", "discord_user_id": "nobody"}]
    assert [maker.patch(sentence, body).status_code for body in bodies] == [400, 400, 400, 404]
    foreign = first_sentence(maker, unshared)
    for route in (foreign, foreign.replace(unshared, url), f"{url}/sentences/{10**30}"):
        assert other.patch(route, {"text": "mine"}).status_code == 404
    assert maker.said(url) == maker.said(unshared) == before


def test_of_two_corrections_at_once_the_second_is_told_of_the_first(maker, other, url):
    sentence, seen = first_sentence(maker, url), {"previous_text": "The budget page is slow."}
    first = Racer(lambda: maker.patch(sentence, seen | {"text": "One."}), '^UPDATE "kandev_sessions_segment"')
    second = Racer(lambda: other.patch(sentence, seen | {"text": "Two."}))
    assert second.blocks()
    assert (first.result().status_code, second.result().json()["code"]) == (204, "CHANGED_MEANWHILE")
    assert maker.said(url)[0][1] == "One."


def test_transcribing_again_discards_no_correction_unannounced(maker):
    url = maker.imported(flac(tone(2)))
    finish_words(jobs.claim("a"), [(0, 1, "herd")], 2)
    maker.patch(sentence := first_sentence(maker, url), {"text": "heard"})
    for body in ({}, {"language": "de"}, {"corrections": 0}):
        refusal = maker.post(f"{url}/requeue", body).json()
        assert (refusal["code"], refusal["corrections"]) == ("MORE_CORRECTIONS", 1)
    assert maker.read(f"{url}/status")["state"] == "ready"
    assert maker.post(f"{url}/requeue", {"corrections": 1}).status_code == 200
    assert maker.patch(sentence, {"text": "too late"}).status_code == 409


def test_the_maker_sets_the_date_and_every_time_moves_with_it(maker, other, url):
    date, before = {"started_at": "2026-03-01T10:00:00+01:00"}, maker.get(f"{url}/export/srt").text
    assert other.put(f"{url}/date", date).status_code == 403
    assert maker.put(f"{url}/date", date).json()["ended_at"] == "2026-03-01T09:02:03+00:00"
    assert maker.read(f"{url}/transcript")["blocks"][0]["started_at"] == "2026-03-01T09:00:01+00:00"
    assert maker.get(f"{url}/export/srt").text == before
    assert maker.put(f"{maker.opened('chair')}/date", date).status_code == 409


def test_a_name_changes_only_where_it_was_changed(maker, other, url):
    other.patch(f"{url}/name", {"description": "theirs", "previous_description": ""})
    renamed = maker.patch(f"{url}/name", {"title": "Mine", "previous_title": ""})
    assert renamed.json() == {"title": "Mine", "description": "theirs"}
    stale = maker.patch(f"{url}/name", {"title": "Lost", "description": "mine", "previous_description": ""})
    assert (stale.status_code, "“theirs”" in stale.json()["error"]) == (409, True)
    assert maker.read(f"{url}/name") == renamed.json()


@pytest.mark.parametrize(("route", "key", "table"), [("tags", "tags", "tag"), ("shares", "usernames", "share")])
def test_two_changes_to_a_list_at_once_both_count(maker, admin, stranger, url, route, key, table):
    maker.patch(f"{url}/{route}", {"add": [stranger.username]})
    first = Racer(
        lambda: maker.patch(f"{url}/{route}", {"add": ["admin"]}), f'^INSERT.* INTO "kandev_sessions_{table}"'
    )
    second = Racer(lambda: maker.patch(f"{url}/{route}", {"remove": [stranger.username]}))
    assert second.blocks()
    assert (first.result().status_code, second.result().json()) == (200, {key: ["admin"]})


def test_a_waveform_shows_where_the_sound_is_and_goes_with_the_audio(maker):
    url = maker.imported(flac(track(10, (2, tone(1)), (8, tone(2) // 4))))
    peaks = maker.read(f"{url}/tracks/speaker-1/waveform")["peaks"]
    assert (len(peaks), [peaks[n] for n in (0, 199, 200, 299, 300, 800, 999)]) == (1000, [0, 0, 100, 100, 0, 25, 25])
    maker.delete(f"{url}/tracks/speaker-1/audio")
    assert maker.get(f"{url}/tracks/speaker-1/waveform").json()["code"] == "NO_AUDIO"


def test_a_track_erased_before_its_words_is_no_failure(maker, member, client):
    url = maker.imported(flac(silence(1)))
    maker.delete(f"{url}/tracks/speaker-1/audio")
    client.force_login(member)
    for route in ("/meetings", url.removeprefix("/api")):
        page = client.get(route).text
        assert ("Transcription failed" in page, "The audio is gone" in page) == (False, True)


def test_the_list_matches_words_in_any_order_and_days_in_the_readers_zone(maker, member, client):
    maker.imported(SUBTITLES, title="Reunião de orçamento 한글", started_at="2026-12-21T02:00Z")
    Track.objects.filter(display_name="Guest").update(display_name="Łódź")
    client.force_login(member)

    def found(**query):
        return len(re.findall('class="title"', client.get("/meetings", query).text))

    many = " ".join(chr(0x430 + n) for n in range(50))
    assert [found(q=q) for q in ("ORCAMENTO lodz reuniao", "한글", "하", "orcamento budget", many)] == [1, 1, 0, 0, 0]
    day = {"first_day": "2026-12-20", "last_day": "2026-12-20"}
    assert [found(zone=zone, **day) for zone in ("America/Los_Angeles", "", "../x", "America")] == [1, 0, 0, 0]
    totals = [maker.read(f"/api/sessions?{query}")["total"] for query in ("q=orcamento", "words=de+orcamento")]
    assert totals == [0, 1]
