from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.utils import timezone

from kandev_recordings.models import Audio, Draft, Recording
from kandev_recordings.retention import erasure_date, sweep
from kandev_recordings.transcription import jobs
from tests.support.audio import flac, tone
from tests.support.schema import rolled_back
from tests.support.transcriber import find_one_voice, finish_words

pytestmark = pytest.mark.both_databases

SOUND = flac(tone(1))


def add(maker, days_ago):
    url = maker.imported(SOUND)
    finish_words(jobs.claim("a"), [(0, 1, "hello")], 1)
    find_one_voice()
    audio = Audio.objects.filter(track__session=url.rpartition("/")[2])
    audio.update(uploaded_at=timezone.now() - timedelta(days=days_ago))
    return url


@pytest.mark.slow
def test_stored_recordings_keep_their_erasure_date_and_their_unfinished_words(maker):
    due, soon, unfinished = add(maker, 31), add(maker, 29), maker.imported(SOUND, started_at="2020-01-01T00:00Z")
    Draft.objects.create(job=(job := jobs.claim("a")), sentences=[[0, 1, "old"], [1, 2, "new", [[1, 2, "new"]]]])
    Recording.objects.filter(session=job.track.session).delete()
    with rolled_back(("kandev_recordings", "0002_voices_and_corrections")):
        pass
    assert {erasure_date(one) - one.uploaded_at for one in Audio.objects.all()} == {timedelta(days=30)}
    assert Recording.objects.get(session=job.track.session).added_at.year == 2020
    finish_words(job, [], 2)
    assert maker.said(unfinished) == [("Speaker", "old new")]
    find_one_voice()
    new = add(maker, 400)
    sweep()
    assert [maker.read(f"{url}/transcript")["audio_available"] for url in (due, soon, new)] == [False, True, True]


@pytest.mark.parametrize(("before", "after"), [(0, None), (None, 0), (None, 90)])
def test_an_admins_retention_outranks_the_stored_date(maker, settings, before, after):
    url, settings.AUDIO_RETENTION_DAYS = add(maker, 31), before
    import_module("kandev_recordings.migrations.0003_kept_audio").keep_erasure_dates(apps, None)
    settings.AUDIO_RETENTION_DAYS = after
    sweep()
    assert maker.read(f"{url}/transcript")["audio_available"] is True
