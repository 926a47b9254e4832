"""Encryption, ranged playback and the mix."""

import io
import os
import wave

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kandev_recordings.display import playback
from kandev_recordings.display.mix import Mix, Part
from kandev_recordings.display.playback import wanted_range
from kandev_recordings.models import Blob, Piece
from kandev_recordings.retention import sweep
from kandev_recordings.storage import blobs
from kandev_recordings.storage.encryption import FRAME_BYTES, HEADER_BYTES, TAG_BYTES
from tests.support.audio import RATE, clips, encode, flac, tone, track

NOISE = np.random.default_rng(1).integers(-9000, 9000, 12 * RATE, np.int16)
SOUND = encode(NOISE)
FRAME = FRAME_BYTES + TAG_BYTES


@pytest.fixture
def url(maker, monkeypatch):
    monkeypatch.setattr(blobs, "PIECE_BYTES", 3 * FRAME_BYTES)
    return f"{maker.imported(SOUND)}/tracks/speaker-1/audio"


def test_no_stored_file_holds_plain_audio_and_each_has_its_own_key(url, stored_files):
    stored = [path.read_bytes() for path in stored_files()]
    assert not any(SOUND[at : at + 16] in content for content in stored for at in range(0, len(SOUND), 5000))
    assert len({content[:HEADER_BYTES] for content in stored}) == len(stored) == 2


def test_any_range_is_served_across_frames_and_objects(maker, url, monkeypatch):
    size = len(SOUND)
    monkeypatch.setattr(playback, "TRACK_ANSWER_BYTES", 200_000)
    ranges = {"0-0": (0, 0), "65530-65540": (65530, 65540), "196000-197000": (196000, 197000), "5-": (5, 200_004)}
    for asked, (first, last) in (
        ranges | {"-10": (size - 10, size - 1), f"{size - 1}-{size * 2}": (size - 1,) * 2}
    ).items():
        response = maker.get(url, headers={"Range": f"bytes={asked}", "Accept": "audio/*"})
        assert (response.status_code, response["Content-Range"]) == (206, f"bytes {first}-{last}/{size}")
        assert (response.content, response["Cache-Control"]) == (SOUND[first : last + 1], "private, no-store")
    beyond = maker.get(url, headers={"Range": f"bytes={size}-"})
    assert (beyond.status_code, beyond["Content-Range"]) == (416, f"bytes */{size}")


@given(st.text("0123456789-, ", max_size=25), st.integers(0, 500))
def test_any_range_header_stays_inside_the_file(text, size):
    wanted = wanted_range(f"bytes={text}", size)
    assert not wanted or 0 <= wanted.start < wanted.stop <= size


@pytest.mark.parametrize("harm", ["cut", "flipped", "reordered", "swapped", "missing", "other key"])
def test_harm_to_stored_audio_is_detected(maker, url, settings, harm):
    first, second = (settings.MEDIA_ROOT / piece.name for piece in Piece.objects.all())
    content = first.read_bytes()
    head, frames = content[:HEADER_BYTES], [content[at : at + FRAME] for at in range(HEADER_BYTES, len(content), FRAME)]
    if harm == "missing":
        first.unlink()
    elif harm == "other key":
        settings.AUDIO_KEY = "another key, just as long as the first"
    else:
        harmed = {
            "cut": content[:-FRAME],
            "flipped": content[:-1] + bytes([content[-1] ^ 1]),
            "reordered": b"".join([head, frames[1], frames[0], frames[2]]),
            "swapped": second.read_bytes(),
        }
        first.write_bytes(harmed[harm])
    response = maker.get(url)
    assert (response.status_code, response.json()["code"]) == (409, "AUDIO_DAMAGED")


def test_files_that_cannot_be_deleted_now_go_at_the_next_sweep(maker, url, monkeypatch, nothing_is_left):
    with monkeypatch.context() as away:
        away.setattr(os, "remove", lambda path: 1 / 0)
        assert maker.delete(url.partition("/tracks")[0]).status_code == 204
    assert Blob.objects.exists()
    sweep()
    assert nothing_is_left()


def test_the_mix_places_each_track_at_its_start_and_can_leave_one_out(maker):
    url = maker.opened("chair", "guest", started_at="2026-08-21T12:00:00Z")
    maker.send("PUT", f"{url}/tracks/1/audio", flac(NOISE))
    maker.send("PUT", f"{url}/tracks/2/audio?started_at=2026-08-21T12:00:10Z", encode(tone(5)))
    maker.post(f"{url}/close")

    def mixed(query=""):
        with wave.open(io.BytesIO(maker.get(f"{url}/audio{query}").content)) as file:
            return np.frombuffer(file.readframes(file.getnframes()), np.int16)

    chair, guest = track(15, (0, NOISE)), track(15, (10, tone(5)))
    assert np.abs(mixed() - (chair + guest)).max() <= 1
    assert np.abs(mixed("?mute=1") - guest).max() <= 1
    whole = maker.get(f"{url}/audio").content
    for first, last in ((3, 50), (45, 46), (333_333, 400_000), (len(whole) - 3, len(whole) - 1)):
        assert maker.get(f"{url}/audio", headers={"Range": f"bytes={first}-{last}"}).content == whole[first : last + 1]


@pytest.mark.parametrize(
    "options",
    [
        {"container": "mp3", "codec": "libmp3lame", "rate": 44_100},
        {"container": "mp4", "codec": "aac", "rate": 44_100, "layout": "stereo"},
        {"container": "ogg", "codec": "libopus", "rate": 48_000},
        {"container": "webm", "codec": "libopus", "rate": 48_000, "live": "1"},
        {"container": "flac", "codec": "flac", "rate": 48_000},
    ],
    ids=lambda options: options["container"],
)
def test_a_seek_in_the_mix_lands_on_the_moment(options):
    speech = clips()[0][0]
    mix = Mix([Part(io.BytesIO(encode(track(50, (40, speech)), **options)), 0, 50, [])], 50)
    mix.seek(44 + 2 * 41 * RATE)
    heard = np.frombuffer(mix.read(2 * RATE), np.int16).astype(float)
    lag = np.fft.irfft(np.fft.rfft(speech, 2**17) * np.fft.rfft(heard, 2**17).conj()).argmax() - RATE
    assert abs(lag) < 0.03 * RATE
