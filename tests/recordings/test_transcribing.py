"""Real human speech through the real openai/whisper-tiny."""

import io
import subprocess
import sys
from datetime import datetime

import av
import numpy as np
import pytest

from kandev_recordings.display.attention import needing_attention
from kandev_recordings.models import Job
from kandev_recordings.storage import blobs, media
from kandev_recordings.transcription import jobs, model_store, whisper
from kandev_recordings.transcription.transcriber import work_until_idle
from kandev_sessions.models import Segment
from tests.support.audio import (
    RATE,
    clips,
    encode,
    flac,
    prompt,
    silence,
    track,
    two_speakers,
    whisper_folder,
    word_error_rate,
)
from tests.support.machine import facts_of, is_alive
from tests.support.voice_model import voice_model
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def voices(settings):
    settings.VOICE_MODEL = voice_model()


def test_two_speakers_come_out_interleaved_and_measured(maker, stored_files):
    url = maker.imported(two_speakers())
    assert work_until_idle("a", 0)
    transcript = maker.read(f"{url}/transcript")
    zero = datetime.fromisoformat(transcript["started_at"])
    starts = [(datetime.fromisoformat(block["started_at"]) - zero).total_seconds() for block in transcript["blocks"]]
    assert [block["discord_user_id"] for block in transcript["blocks"]] == ["100", "200", "100", "200"]
    assert starts == pytest.approx([1, 7, 14, 22], abs=1)
    annas = " ".join(block["text"] for block in transcript["blocks"][::2])
    assert word_error_rate(f"{clips()[1][1]} {clips()[4][1]}", annas) < 0.35

    chair, guest = maker.read(url)["tracks"]
    assert [(one["sample_rate"], one["channels"]) for one in (chair, guest)] == [(16_000, 1), (48_000, 2)]
    assert chair["stored_bytes"] + guest["stored_bytes"] == sum(path.stat().st_size for path in stored_files())
    assert (chair["audio_seconds"], chair["speech_seconds"]) == (27, pytest.approx(6, abs=1.5))


class TestHearing:
    @pytest.mark.parametrize("level", [0, 40])
    def test_silence_and_hiss_give_no_words(self, maker, level):
        url = maker.imported(flac(np.random.default_rng(1).normal(0, level, 90 * RATE).astype(np.int16)))
        work_until_idle("a", 0)
        [measured] = maker.read(url)["tracks"]
        assert (maker.said(url), maker.read(f"{url}/status")["state"]) == ([], "silent")
        assert (measured["speech_seconds"], measured["segment_count"], measured["audio_seconds"]) == (0, 0, 90)

    def test_quiet_speech_after_twenty_silent_minutes_is_found_where_it_was(self, maker):
        (loud, _), (quiet, text) = clips()[1], clips()[2]
        url = maker.imported(flac(track(1220, (1, loud), (1210, quiet // 50))))
        work_until_idle("a", 0)
        assert word_error_rate(text, maker.said(url)[1][1]) < 0.35
        assert Segment.objects.filter(start__gt=10).earliest("start").start == pytest.approx(1210, abs=1)
        assert all(segment.end - segment.start < 15 for segment in Segment.objects.all())

    def test_speech_that_whisper_skips_is_heard_again(self, maker, monkeypatch):
        hear, passes = whisper._transcribe_windows, []

        def stop_early_once(*arguments):
            heard, language = hear(*arguments)
            passes.append(heard)
            return [[word for word in words if word.end < 4] for words in heard] if len(
                passes
            ) == 1 else heard, language

        monkeypatch.setattr(whisper, "_transcribe_windows", stop_early_once)
        (first, first_text), (second, second_text) = clips()[1:3]
        url = maker.imported(flac(track(20, (0, first), (10, second))))
        work_until_idle("a", 0)
        assert word_error_rate(f"{first_text} {second_text}", maker.said(url)[0][1]) < 0.25
        assert Segment.objects.filter(start__gt=4).earliest("start").start == pytest.approx(10, abs=1)

    def test_a_header_that_says_nothing_leaves_nulls_and_keeps_the_words(self, maker):
        """A video whose sound starts late. Its header names an audio stream, but neither rate nor channels."""
        file, speech = io.BytesIO(), clips()[1][0]
        with av.open(file, "w", "mpegts") as output:
            video, sound = output.add_stream("mpeg2video", 25, width=64, height=64), output.add_stream("mp2", RATE)
            for _ in range(25 * 40):
                output.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((64, 64, 3), np.uint8))))
            frame = av.AudioFrame.from_ndarray(speech[None], "s16", "mono")
            frame.sample_rate, frame.pts = RATE, 40 * RATE
            output.mux([*sound.encode(frame), *sound.encode(None)])
        url = maker.imported(file.getvalue())
        work_until_idle("a", 0)
        [measured] = maker.read(url)["tracks"]
        assert [measured[name] for name in ("sample_rate", "channels", "stored_bytes")] == [None] * 3
        assert "young man" in maker.said(url)[0][1]
        assert Segment.objects.earliest("start").start == pytest.approx(40, abs=1)

    def test_damage_in_the_middle_costs_only_that_part(self, maker):
        content = bytearray(
            encode(track(30, (1, clips()[1][0]), (24, clips()[4][0])), container="mp3", codec="libmp3lame")
        )
        content[len(content) // 2 : len(content) // 2 + 300] = bytes(300)
        url = maker.imported(bytes(content))
        work_until_idle("a", 0)
        assert len(maker.said(url)) == 2

    @pytest.mark.parametrize(("harm", "cause"), [("bytes", "unreadable"), ("key", "storage"), ("bug", "error")])
    def test_a_track_that_keeps_failing_is_given_up_with_its_cause(self, maker, settings, monkeypatch, harm, cause):
        url = maker.opened("chair")
        maker.send("PATCH", f"{url}/tracks/1/audio?offset=0", b"junk" if harm == "bytes" else flac(silence(1)))
        maker.post(f"{url}/close")
        if harm == "key":
            settings.AUDIO_KEY = "another key, just as long as the first"
        elif harm == "bug":
            monkeypatch.setattr(blobs, "stored_bytes", None)
        monkeypatch.setattr(jobs, "RETRY", -jobs.RETRY)
        work_until_idle("a", 0)
        assert Job.objects.values_list("attempts", "cause").get() == (3, cause)

    def test_french_is_recognised_and_written_down(self, maker):
        url = maker.imported(flac(prompt("conf-onlyperson", "fr_CA_f_June")))
        work_until_idle("a", 0)
        assert "le seul participant" in maker.said(url)[0][1]

    def test_a_term_is_spelled_as_given_and_not_left_out(self, maker):
        url = maker.imported(flac(prompt("vm-login")), terms="ComedianMail, Kandev", language="en")
        work_until_idle("a", 0)
        assert maker.said(url)[0][1].startswith("ComedianMail")

    def test_a_missing_model_costs_no_attempt_and_says_why(self, maker, member, settings, tmp_path):
        url = maker.imported(flac(silence(1)))
        settings.WHISPER_MODEL = str(tmp_path / "absent")
        assert not any(work_until_idle("a", 0) for _ in range(4))
        status = maker.read(f"{url}/status")
        assert (status["state"], "no such folder" in status["model_problem"]) == ("transcribing", True)
        assert (Job.objects.get().attempts, len(needing_attention(member))) == (0, 1)
        settings.WHISPER_MODEL = whisper_folder()
        assert work_until_idle("a", 0)
        assert (maker.read(f"{url}/status")["state"], needing_attention(member)) == ("silent", [])


@pytest.mark.slow
def test_two_lanes_hear_what_one_does_and_keep_to_the_first_language(monkeypatch):
    english, french = clips()[0][0], prompt("conf-onlyperson", "fr_CA_f_June")
    blocks = [(at * RATE, sound.astype(np.float32) / 2**15) for at, sound in ((0, english), (60, french))]
    monkeypatch.setattr(whisper, "find_speech", lambda blocks: (whisper.Clip(*block) for block in blocks))
    monkeypatch.setattr(whisper, "windows", lambda clips: ([clip] for clip in clips))
    monkeypatch.setattr(whisper, "BATCH", 1)
    one, two = (list(whisper.transcribe(model_store._load(whisper_folder(), 1, lanes), blocks)) for lanes in (1, 2))
    assert [step.language for step in two] == ["en", "en"]
    assert one == two


def test_a_pause_that_a_recorder_left_out_keeps_later_speech_in_its_place():
    file = io.BytesIO()
    with av.open(file, "w", "webm") as output:
        stream = output.add_stream("libopus", 48_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.ones((1, 96_000), np.int16), "s16", "mono")
        frame.sample_rate, frame.pts = 48_000, 0
        for number, packet in enumerate([*stream.encode(frame), *stream.encode(None)]):
            packet.pts = packet.dts = packet.pts + (60 * 48_000 if number >= 50 else 0)
            output.mux(packet)
    decoder = media.Decoder(file)
    assert any(at == pytest.approx(61 * RATE, abs=0.1 * RATE) for at, _ in list(decoder))
    assert decoder.length == pytest.approx(62 * RATE, abs=0.1 * RATE)


def test_the_web_server_starts_without_the_audio_libraries(install):
    script = (
        "import sys, kandev.asgi, kandev.urls, kandev.server.loops;"
        "print({'numpy', 'av', 'faster_whisper', 'ctranslate2'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], env=install.env, text=True).strip() == "set()"


def test_a_killed_transcriber_resumes_and_ends_when_idle(install):
    """Six windows of speech are two batches, so there is progress to resume from."""
    install.env["KANDEV_WHISPER_MODEL"] = whisper_folder()
    server, speech = install.start(), [clip for clip, _ in clips()]
    content = flac(
        track(
            180, *((30 * n + at, clip) for n in range(6) for at, clip in zip((0, 8, 12, 18, 25), speech, strict=True))
        )
    )
    made = server.http("POST", "/api/sessions/import", files={"file": content}, data={"language": "en"}).json()
    url = f"/api/sessions/{made['id']}"

    progress = wait_for(lambda: server.ok("GET", f"{url}/status")["progress"], "some progress", 600)
    [first] = transcribers_of(server)
    first.kill()
    assert 0 < progress < 0.9

    def is_ready():
        status = server.ok("GET", f"{url}/status")
        assert (status["progress"] or 1) >= progress
        return status["state"] == "ready"

    wait_for(is_ready, "the transcript", 600)
    text = " ".join(block["text"] for block in server.ok("GET", f"{url}/transcript")["blocks"])
    assert text.lower().count("selfish") == 6
    wait_for(lambda: not transcribers_of(server), "the idle transcriber to end")


def transcribers_of(server):
    commands = facts_of(server.process.children(), "cmdline")
    return [child for child, words in commands.items() if "transcribe_jobs" in words]


def test_the_transcriber_ends_with_a_killed_server_and_gives_its_job_back(install):
    install.env["KANDEV_WHISPER_MODEL"] = whisper_folder()
    server = install.start()
    made = server.http("POST", "/api/sessions/import", files={"file": flac(np.tile(clips()[0][0], 60))}).json()
    wait_for(lambda: server.ok("GET", f"/api/sessions/{made['id']}/status")["tracks"][0]["running"], "the claim", 600)
    [child] = transcribers_of(server)
    server.crash()
    wait_for(lambda: not is_alive(child.pid), "the transcriber to end")
    assert (
        server.command("shell", "-v0", "-c", "print(*Job.objects.values_list('attempts', 'lease_token'))") == "(0, '')"
    )


@pytest.mark.parametrize(
    ("setting", "cards", "library", "chosen"),
    [
        ("auto", 1, "libabsent.so", "cpu"),
        ("auto", 1, "libm.so.6", "cuda"),
        ("auto", 0, "libm.so.6", "cpu"),
        ("cpu", 1, "libm.so.6", "cpu"),
    ],
)
def test_a_card_is_used_only_with_its_library(settings, monkeypatch, setting, cards, library, chosen):
    settings.WHISPER_DEVICE = setting
    monkeypatch.setattr(model_store.ctranslate2, "get_cuda_device_count", lambda: cards)
    monkeypatch.setattr(model_store, "CUBLAS", library)
    assert model_store.device() == chosen
