"""Leases, failures, erasure and retention. The words here are given, not heard."""

from datetime import timedelta

import pytest
from django.utils import timezone

from kandev_recordings.display.attention import needing_attention
from kandev_recordings.display.status import Total, total
from kandev_recordings.models import Audio, Draft, Job, Recording
from kandev_recordings.retention import sweep
from kandev_recordings.storage.erasure import delete_recording
from kandev_recordings.transcription import jobs
from kandev_sessions.models import Session
from tests.support.audio import flac, tone
from tests.support.races import Racer
from tests.support.transcriber import find_one_voice, finish_words, save_words

pytestmark = pytest.mark.both_databases

SOUND = flac(tone(4))
MEASURED = {"sample_rate": 16000, "channels": 1, "stored_bytes": 999}


@pytest.fixture
def url(maker):
    return maker.imported(SOUND)


def finish(job, text="hello"):
    finish_words(job, [(1, 2.5, text)], 4.0, **MEASURED)
    find_one_voice()


def make_due():
    Job.objects.exclude(due_at=None).update(due_at=timezone.now())


def fail_for_good(cause=Job.Cause.UNREADABLE):
    for _ in range(3):
        make_due()
        jobs.fail(jobs.claim("a"), cause)


def age_audio(**age):
    Audio.objects.update(uploaded_at=timezone.now() - timedelta(**age))


def test_words_and_measurements_appear_together(maker, url):
    job = jobs.claim("a")
    save_words(job, [(0, 1, "well")], 1)
    assert (maker.said(url), maker.read(url)["tracks"][0]["stored_bytes"]) == ([], None)
    status = maker.read(f"{url}/status")
    assert (status["state"], status["progress"], status["tracks"][0]["running"]) == ("transcribing", 0.25, True)
    finish(job)
    [track] = maker.read(url)["tracks"]
    assert track == track | MEASURED | {"audio_seconds": 4.0, "speech_seconds": 2.5, "segment_count": 2}
    assert maker.said(url) == [("Speaker", "well hello")]
    assert not Draft.objects.exists()


def test_jobs_are_claimed_oldest_first_and_once(maker, url):
    second = maker.imported(SOUND)
    claimed = [jobs.claim(worker) for worker in "abc"]
    assert [job and f"/api/sessions/{job.track.session_id}" for job in claimed] == [url, second, None]


def test_two_claims_at_once_take_different_jobs(maker, url):
    maker.imported(SOUND)
    first = Racer(lambda: jobs.claim("a"), 'UPDATE "kandev_recordings_job"')
    second = Racer(lambda: jobs.claim("b"))
    second.blocks()
    assert first.result().pk != second.result().pk


def test_a_worker_that_lost_its_lease_writes_nothing(maker, url):
    stale = jobs.claim("a")
    jobs.renew("a")
    make_due()
    fresh = jobs.claim("b")
    before = Job.objects.values().get()
    writes = [
        lambda: save_words(stale, [(0, 1, "stale")], 1, "de"),
        lambda: jobs.complete(stale, jobs.Measurements(1, 8000, 2, 5), damaged=False, peaks=None),
        lambda: jobs.fail(stale, Job.Cause.ERROR),
    ]
    for write in writes:
        with pytest.raises(jobs.LeaseLost):
            write()
    jobs.renew("a")
    jobs.release("a", crashed=False)
    assert Job.objects.values().get() == before
    assert maker.read(url)["tracks"][0]["stored_bytes"] is None
    finish(fresh)
    assert maker.said(url) == [("Speaker", "hello")]


def test_a_renewed_lease_is_not_taken(url):
    jobs.claim("a")
    make_due()
    jobs.renew("a")
    assert jobs.claim("b") is None


def test_the_third_failure_is_final_and_does_not_look_like_silence(maker, member, stranger, url):
    fail_for_good()
    make_due()
    assert jobs.claim("a") is None
    transcript, status = maker.read(f"{url}/transcript"), maker.read(f"{url}/status")
    assert (transcript["pending_tracks"], transcript["failed_tracks"]) == (0, 1)
    assert (status["state"], status["tracks"][0]["failure"]) == ("failed", "The audio cannot be decoded.")
    [item] = needing_attention(member)
    assert (f"/api{item.url}", "cannot be decoded" in item.reason, needing_attention(stranger)) == (url, True, [])
    maker.post(f"{url}/requeue")
    assert (jobs.claim("a").attempts, needing_attention(member)) == (1, [])


def test_a_crash_costs_an_attempt_and_being_stopped_does_not(maker, url):
    for crashed in [False] * 4 + [True] * 3:
        assert jobs.claim("a")
        jobs.release("a", crashed=crashed)
    assert jobs.claim("a") is None
    assert "kept stopping" in maker.read(f"{url}/status")["tracks"][0]["failure"]


def test_old_words_stay_until_new_ones_replace_them(maker, url):
    finish(jobs.claim("a"), "old")
    assert maker.post(f"{url}/requeue", {"language": "de"}).status_code == 200
    fail_for_good()
    assert maker.said(url) == [("Speaker", "old")]
    maker.post(f"{url}/requeue")
    job = jobs.claim("a")
    assert (job.language, maker.said(url)) == ("de", [("Speaker", "old")])
    finish(job, "new")
    assert maker.said(url) == [("Speaker", "new")]


@pytest.mark.parametrize("route", ["", "/tracks/speaker-1/audio"])
def test_deleting_works_in_the_middle_of_a_job(maker, url, stored_files, route):
    job = jobs.claim("a")
    save_words(job, [(0, 1, "secret")], 1)
    assert maker.delete(url + route).status_code == 204
    with pytest.raises(jobs.LeaseLost):
        finish(job)
    assert (stored_files(), Draft.objects.count()) == ([], 0)
    if route:
        assert "erased before" in maker.read(f"{url}/status")["tracks"][0]["failure"]
        assert maker.read(f"{url}/status")["state"] == "audio_gone"
        assert maker.post(f"{url}/requeue").status_code == 409


def test_a_delete_waits_for_words_that_are_being_written(url, nothing_is_left):
    job = jobs.claim("a")
    writer = Racer(
        lambda: finish_words(job, [(1, 2.5, "hello")], 4.0, **MEASURED), 'INSERT INTO "kandev_sessions_segment"'
    )
    deleter = Racer(lambda: delete_recording(Session.objects.get()))
    assert deleter.blocks()
    writer.result()
    deleter.result()
    assert nothing_is_left()


def test_retention_erases_audio_and_keeps_words_and_measurements(maker, settings, url, stored_files):
    settings.AUDIO_RETENTION_DAYS = 30
    finish(jobs.claim("a"))
    before = maker.read(url)
    age_audio(days=29, hours=23)
    sweep()
    assert maker.read(f"{url}/transcript")["audio_available"] is True
    age_audio(days=30, seconds=1)
    sweep()
    assert (maker.said(url), maker.read(url), stored_files()) == ([("Speaker", "hello")], before, [])
    assert maker.read(f"{url}/transcript")["audio_available"] is False
    assert maker.read(f"{url}/status")["state"] == "audio_gone"
    assert [maker.get(url + route).status_code for route in ("/audio", "/tracks/speaker-1/audio")] == [404, 404]


def test_audio_is_kept_by_default_and_a_retention_waits_for_the_job(url, settings, stored_files):
    default, settings.AUDIO_RETENTION_DAYS = settings.AUDIO_RETENTION_DAYS, 30
    age_audio(days=400)
    sweep()
    finish(jobs.claim("a"))
    for settings.AUDIO_RETENTION_DAYS in (default, 0, 999_999):
        sweep()
        assert stored_files()


def test_retention_spares_audio_that_was_requeued_as_the_sweep_began(maker, settings, url, stored_files):
    settings.AUDIO_RETENTION_DAYS = 30
    finish(jobs.claim("a"))
    age_audio(days=400)
    sweeper = Racer(sweep, r'^BEGIN|"queue_incarnation_id" = ')
    maker.post(f"{url}/requeue")
    sweeper.result()
    assert stored_files()


def test_an_interrupted_recording_asks_for_its_maker_and_is_closed_in_the_end(maker, member):
    url = maker.opened("chair")
    maker.send("PATCH", f"{url}/tracks/1/audio?offset=0", SOUND)
    assert needing_attention(member) == []
    age_audio(hours=1)
    sweep()
    assert ["interrupted" in item.reason for item in needing_attention(member)] == [True]
    age_audio(days=31)
    sweep()
    assert (maker.read(f"{url}/status")["state"], needing_attention(member)) == ("transcribing", [])
    assert maker.get(f"{url}/tracks/1/audio").content == SOUND


@pytest.mark.parametrize("started_at", ["2020-01-01T00:00:00+00:00", "2999-01-01T00:00:00+00:00"])
def test_a_recording_that_never_gets_audio_is_closed_two_days_after_it_was_opened(maker, started_at):
    url = maker.opened("chair", started_at=started_at)
    sweep()
    assert maker.read(url)["ended_at"] is None
    Recording.objects.update(added_at=timezone.now() - timedelta(days=2, seconds=1))
    sweep()
    assert (maker.read(url)["ended_at"], maker.read(f"{url}/status")["state"]) == (started_at, "silent")


def test_choices_made_while_recording_hold(maker):
    url = maker.opened("chair")
    maker.send("PATCH", f"{url}/tracks/1/audio?offset=0", SOUND[:99])
    maker.send("PATCH", f"{url}/tracks/1/audio?offset=99&language=de&voices=auto", SOUND[99:])
    assert Audio.objects.values_list("language", "voices").get() == ("de", 0)
    maker.post(f"{url}/close", {"language": "fr", "voices": 3, "terms": "Kandev;\n <|en|> Kandev,"})
    job = jobs.claim("a")
    assert (job.language, job.track.audio.voices, maker.read(f"{url}/status")["terms"]) == ("fr", 3, "Kandev, en")


def test_a_total_never_counts_null_as_zero():
    assert [total([1, None, 0]), total([None]), total([0])] == [Total(1, 1), Total(None, 1), Total(0, 0)]
