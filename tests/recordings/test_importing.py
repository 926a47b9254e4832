import contextlib
import http.server
import io
import threading
import wave
import zipfile
from datetime import UTC

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kandev.core.errors import Refusal
from kandev_recordings import api, extra
from kandev_recordings.intake import archives
from kandev_recordings.intake.dates import moment_in
from kandev_recordings.intake.layouts import read_craig_info
from kandev_recordings.languages import LANGUAGES
from kandev_recordings.models import Audio, Job
from kandev_recordings.storage.joins import find_starts
from kandev_recordings.storage.media import Decoder, probe
from tests.support.audio import RATE, encode, flac, silence, tone, track, zipped

SOUND = flac(tone(2))
SRT = "1\n00:00:01,000 --> 00:00:03,000\nChair: hello\n\n2\n00:00:04,000 --> 00:00:06,000\nGuest: hi\n"
INFO = (
    "Recording abc\r\n\r\nGuild:\t\tTeam (1)\r\nChannel:\tVoice (main) (22)\r\nRequester:\thost#0 (333)\r\n"
    "Start time:\t2026-08-21T12:00:00.500Z\r\n\r\nTracks:\r\n\thost#0 (333)\r\n\tTeam Lead (lead#0) (444)\r\n"
    "\tbüro#0 (555)\r\n\r\nNotes:\r\n\t0:01: a note (7)\r\n"
)
FORMATS = {
    "wav": {},
    "flac": {"codec": "flac"},
    "mp3": {"codec": "libmp3lame"},
    "ogg": {"codec": "libopus", "rate": 48_000},
    "webm": {"codec": "libopus", "rate": 48_000},
    "mp4": {"codec": "aac"},
    "adts": {"codec": "aac"},
    "avi": {},
}


def speakers(answer):
    return [(track["discord_user_id"], track["display_name"]) for track in answer["tracks"]]


def fates(answer):
    return {file["name"]: (file["used"], file["code"]) for file in answer["files"]}


@pytest.mark.parametrize("container", FORMATS)
def test_audio_is_known_by_its_content_and_kept_as_it_came(maker, container):
    content = encode(tone(12), container=container, **FORMATS[container])
    answer = maker.try_import(content, "Call.srt", title=" Sprint  34 ", started_at="2026-08-21T14:00+02:00").json()
    assert answer == answer | {"title": "Sprint 34", "channel_name": "Call", "started_at": "2026-08-21T12:00:00+00:00"}
    assert answer["duration_seconds"] == pytest.approx(12, abs=0.2)
    assert fates(answer) == {"Call.srt": (True, None)}
    assert maker.get(f"/api/sessions/{answer['id']}/tracks/speaker-1/audio").content == content
    assert maker.read(f"/api/sessions/{answer['id']}/transcript")["pending_tracks"] == 1


def test_subtitles_give_words_at_once_with_no_audio_and_no_measurements(maker):
    url = maker.imported(SRT, "talk.mp3")
    assert maker.said(url) == [("Chair", "hello"), ("Guest", "hi")]
    assert maker.read(f"{url}/transcript")["audio_available"] is False
    assert maker.read(url)["tracks"][0]["audio_seconds"] is None
    assert maker.read(f"{url}/status")["state"] == "ready"
    for extension in ("vtt", "srt"):
        assert maker.said(maker.imported(maker.get(f"{url}/export/{extension}").content)) == maker.said(url)


@pytest.mark.parametrize("container", ["wav", "flac", "mp3", "webm"])
def test_truncated_audio_is_used_as_far_as_it_goes_and_says_so(maker, container):
    content = encode(tone(40), container=container, **FORMATS[container])
    answer = maker.try_import(content[: len(content) // 2]).json()
    assert fates(answer) == {"meeting.bin": (True, "cut_short")}
    assert answer["duration_seconds"] == pytest.approx(20, abs=3)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty"),
        (b"%PDF-1.7 " * 500, "no audio"),
        (b"WEBVTT\n\n", "no audio or subtitles"),
        (encode(tone(1))[:44], "no audio"),
        (encode(tone(9), container="mp4", codec="aac")[:9000], "no audio"),
        (zipped({"a.flac": SOUND})[:-30], "cut short"),
        (zipped({}), "empty"),
        (zipped({"notes.txt": "words", "empty.wav": b""}), "No file of this archive"),
        (zipped({"../a.flac": SOUND}), "outside the archive"),
        (zipped({"a.flac": SOUND}, zipfile.ZIP_BZIP2), "Deflate"),
        (zipped({f"{n}.txt": "x" for n in range(1001)}), "at most 1000 files"),
        (zipped({f"{n:0200}": "" for n in range(9000)}), "at most 1000 files"),
        ("".join(f"00:01.0 --> 00:02.0\n<v P{n}>hi\n\n" for n in range(501)), "at most 500 speakers"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_used_is_refused_and_leaves_nothing(maker, nothing_is_left, content, reason):
    response = maker.try_import(content, "XYZ.wav")
    assert response.status_code in (400, 413)
    assert reason in response.json()["error"]
    assert "XYZ" not in response.text
    assert nothing_is_left()


def test_limits_on_size_refuse_before_anything_is_stored(maker, monkeypatch, nothing_is_left):
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 2**20)
    assert maker.try_import(zipped({"a.flac": SOUND, "b.wav": bytes(2**20)})).status_code == 413
    monkeypatch.setattr(api, "MAX_REQUEST_BYTES", len(SOUND) - 1)
    assert maker.try_import(SOUND).status_code == 413
    assert nothing_is_left()


def test_bad_details_are_refused_without_being_repeated(maker, nothing_is_left):
    for bad in ({"title": "XYZ\a"}, {"language": "XYZ"}, {"started_at": "XYZ"}, {"started_at": "9999-12-31T23:59:59Z"}):
        response = maker.try_import(SOUND, **bad)
        assert (response.status_code, "XYZ" in response.text.upper()) == (400, False)
    assert maker.post("/api/sessions/import", {}).status_code == 400
    assert nothing_is_left()
    maker.imported(SOUND, language="pt-BR")
    assert Job.objects.get().language == "pt"


def test_the_languages_are_whispers():
    from faster_whisper.tokenizer import _LANGUAGE_CODES

    assert sorted(_LANGUAGE_CODES) == LANGUAGES


@pytest.mark.parametrize(("folder", "newline"), [("", "\r\n"), ("abc_data/", "\n")])
def test_craig_tracks_are_joined_to_its_list_by_number(maker, folder, newline):
    members = {f"{folder}{name}": SOUND for name in ("03-buro_0.flac", "10-late_4821.flac", "2-lead.flac")}
    answer = maker.try_import(zipped(members | {"info.txt": INFO.replace("\r\n", newline), "raw.dat": SOUND})).json()
    assert speakers(answer) == [("444", "Team Lead"), ("555", "büro"), ("speaker-3", "late")]
    assert (answer["channel_name"], answer["started_at"]) == ("Voice (main)", "2026-08-21T12:00:00.500000+00:00")
    assert fates(answer) == dict.fromkeys([*members, "info.txt"], (True, None)) | {"raw.dat": (False, "housekeeping")}


@given(st.integers(0, len(INFO)), st.text(max_size=8), st.integers(0, 30))
def test_any_damage_to_craigs_list_gives_only_usable_ids(at, junk, dropped):
    if info := read_craig_info(INFO[:at] + junk + INFO[at + dropped :]):
        assert all(set(speaker_id) <= set("0123456789") for _, speaker_id in info.speakers)
        assert info.started_at is None or info.started_at.tzinfo


def test_zoom_uses_each_persons_file_and_the_mix_only_without_them(maker):
    rest = {"m/audio1234567890.m4a": SOUND, "m/video1234567890.mp4": SOUND, "m/captions.vtt": SRT}
    own = {"m/Audio Record/audioTeamLead11234567890.m4a": SOUND, "m/Audio Record/audioRoom10121234567890.m4a": SOUND}
    answer = maker.try_import(zipped(own | rest)).json()
    assert [name for _, name in speakers(answer)] == ["TeamLead", "Room101"]
    assert fates(answer) == dict.fromkeys(own, (True, None)) | dict.fromkeys(rest, (False, "duplicate"))
    answer = maker.try_import(zipped(rest)).json()
    assert [name for name, (used, _) in fates(answer).items() if used] == ["m/audio1234567890.m4a"]


@pytest.mark.parametrize(
    ("used", "repeats"),
    [
        (["chair.m4a", "guest.m4a", "audio20260821.m4a"], []),
        (["audio1234567890.m4a"], ["video1234567890.mp4"]),
        (["audio00001.m4a", "audio00002.m4a"], []),
        (["audio_only.m4a"], ["zoom_0.mp4"]),
        (["GMT1_Recording.m4a"], ["GMT1_Recording_1920x1080.mp4", "GMT1_Recording_gallery_1280x720.mp4"]),
        (["chair.m4a", "guest.mp4", "late/chair.mp4"], []),
        (["info.txt", "1-host.flac", "renamed.m4a"], []),
        (["chair.srt", "guest.srt"], ["chair.vtt"]),
        (["GMT20260101-100000_Recording_1920x1080.mp4"], ["GMT20260101-100000_Recording_avo_640x360.mp4"]),
        (["GMT20260101-100000_Recording.transcript.vtt"], ["GMT20260101-100000_Recording.cc.vtt"]),
        (["GMT20260101-100000_Recording_separate1.m4a"], ["GMT20260101-100000_Recording.m4a"]),
    ],
)
def test_a_zip_neither_loses_nor_doubles_a_voice(maker, used, repeats):
    contents = {"txt": INFO, "srt": SRT, "vtt": SRT}
    answer = maker.try_import(zipped({name: contents.get(name[-3:], SOUND) for name in used + repeats})).json()
    assert fates(answer) == dict.fromkeys(used, (True, None)) | dict.fromkeys(repeats, (False, "duplicate"))


@pytest.mark.parametrize(
    "names",
    [
        ["audio1234567890.m4a", "audio2234567890.m4a"],
        ["monday/audio_only.m4a", "friday/audio_only.m4a"],
        ["GMT20260101-100000_Recording.m4a", "GMT20260108-100000_Recording.m4a"],
        ["GMT20260101-100000_Recording.m4a", "GMT20260108-100000_Recording_1920x1080.mp4"],
        ["GMT20260101-100000_Recording.m4a", "audio1234567890.m4a"],
        ["GMT20260101-100000_Recording.transcript.vtt", "GMT20260108-100000_Recording.transcript.vtt"],
        ["zoom_0.mp4", "zoom_1.mp4"],
        ["2026-01-01 10.00.00 Weekly/Audio Record/a.m4a", "2026-01-08 10.00.00 Weekly/Audio Record/a.m4a"],
    ],
)
def test_zoom_recordings_are_not_laid_over_each_other(maker, names):
    answer = maker.try_import(zipped({name: SRT if name.endswith("vtt") else SOUND for name in names}))
    assert answer.status_code == 400
    assert "several Zoom recordings" in answer.text
    assert not Job.objects.exists()


def test_a_second_audio_stream_is_not_dropped_without_a_word(maker):
    file = io.BytesIO()
    with av.open(file, "w", "matroska") as output:
        for stream in [output.add_stream("pcm_s16le", RATE, layout="mono") for _ in range(2)]:
            frame = av.AudioFrame.from_ndarray(tone(2)[None], "s16", "mono")
            frame.sample_rate, frame.pts = RATE, 0
            output.mux(stream.encode(frame))
    answer = maker.try_import(file.getvalue(), "screen.mkv").json()
    assert fates(answer) == {"screen.mkv": (True, "several_streams")}


def test_subtitles_that_name_nobody_are_named_after_their_files(maker):
    members = {f"{name}.srt": f"00:0{n}.0 --> 00:09.0\nhello\n" for n, name in enumerate(["Chair", "Guest"])}
    assert maker.said(maker.imported(zipped(members))) == [("Chair", "hello"), ("Guest", "hello")]


@pytest.mark.parametrize("channels", [2, 3, 6, 8])
def test_every_channel_of_a_recorder_is_heard(channels):
    for channel in range(channels):
        samples, file = np.zeros((RATE, channels), np.int16), io.BytesIO()
        samples[:, channel] = tone(1)
        with wave.open(file, "w") as writer:
            writer.setparams((channels, 2, RATE, 0, "NONE", ""))
            writer.writeframes(samples.tobytes())
        assert max(block.max() for _, block in Decoder(file)) > 0.1, channel


def test_a_wav_is_read_past_a_header_that_was_never_brought_up_to_date():
    whole, early = encode(tone(30)), encode(tone(2))
    file = io.BytesIO(early + whole[len(early) :])
    assert probe(file).seconds == sum(len(block) for _, block in Decoder(file)) / RATE == 30
    assert 19 < next(iter(Decoder(file, 20)))[0] / RATE <= 20
    assert probe(io.BytesIO(early + b"TAG" + bytes(125))).seconds == 2


def test_any_zip_gives_a_speaker_for_each_file_and_accounts_for_the_rest(maker, stored_files):
    members = {"a/Büro.flac": SOUND, "audio1.m4a": SOUND, "__MACOSX/a/._Büro.flac": b"x", "notes.pdf": b"%PDF" * 99}
    members |= {"empty.wav": b"", "../up.flac": SOUND, "a\\..\\..\\up.flac": SOUND, "/root.flac": SOUND}
    content = zipped(members | {"broken.flac": SOUND + b"MARK"}, zipfile.ZIP_STORED).replace(b"MARK", b"DENT")
    answer = maker.try_import(content).json()
    assert speakers(answer) == [("speaker-1", "Büro"), ("speaker-2", "audio1")]
    assert {name: code for name, (used, code) in fates(answer).items() if not used} == {
        "__MACOSX/a/._Büro.flac": "housekeeping",
        "notes.pdf": "not_audio",
        "empty.wav": "empty",
        "broken.flac": "unpackable",
        **dict.fromkeys(["../up.flac", "a/../../up.flac", "/root.flac"], "unsafe_name"),
    }
    assert len(stored_files()) == 2


ARCHIVE = zipped({"a.srt": SRT, "b.srt": SRT})


@given(st.integers(0, len(ARCHIVE) - 1), st.binary(min_size=1, max_size=4))
def test_any_damage_to_an_archive_gives_words_or_a_refusal(at, junk):
    def store(read):
        read(2**20)
        raise Refusal

    with contextlib.suppress(Refusal):
        assert archives.read_archive(io.BytesIO(ARCHIVE[:at] + junk + ARCHIVE[at + len(junk) :]), store).voices


def test_a_playlist_opens_no_other_file_and_no_address(tmp_path, monkeypatch):
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    (tmp_path / "own.wav").write_bytes(encode(tone(1)))
    monkeypatch.chdir(tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/a.ts"
        for playlist in (
            "ffconcat version 1.0\nfile own.wav\n",
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{address}\n",
        ):
            with pytest.raises(Refusal):
                probe(io.BytesIO(playlist.encode()))
        server.shutdown()
    assert asked == []


def test_without_the_audio_extra_audio_says_what_to_install_and_subtitles_work(maker, monkeypatch, nothing_is_left):
    def upload(archive):
        made = maker.post("/api/uploads", {"name": "a.zip", "size": len(archive)}).json()["id"]
        maker.send("PATCH", f"/api/uploads/{made}?offset=0", archive)
        return maker.post("/api/sessions/import", {"upload_id": made})

    monkeypatch.setattr(extra, "LIBRARIES", ["a_library_that_is_absent"])
    with_sound = zipped({"a.flac": SOUND, "a.srt": SRT})
    refused = [maker.try_import(SOUND), maker.try_import(with_sound), upload(with_sound)]
    for response in [*refused, maker.post("/api/uploads", {"name": "a.mp3", "size": 9})]:
        assert (response.status_code, response.json()["code"]) == (409, "AUDIO_NOT_INSTALLED")
        assert "[audio]" in response.json()["error"]
    assert nothing_is_left()
    assert maker.said(maker.imported(SRT))
    assert upload(zipped({"a.srt": SRT})).status_code == 201


def test_the_command_imports_what_it_can_and_says_what_it_cannot(install):
    (install.folder / "call.zip").write_bytes(zipped({"Chair.flac": SOUND, "notes.txt": "hello"}))
    (install.folder / "talk.srt").write_text(SRT)
    (install.folder / "empty.mp3").touch()
    done = install.run("import", "call.zip", "empty.mp3", "absent.wav", ".", "talk.srt", "--user", "member")
    assert done.returncode == 1
    assert done.stdout.count(": /sessions/") == 2
    assert "skipped: notes.txt" in done.stdout
    for expected in ("empty.mp3: This file cannot be used", "absent.wav: No such file", "a folder", "3 of 5"):
        assert expected in done.stderr
    assert "kandev adduser nobody" in install.run("import", "talk.srt", "--user", "nobody").stderr


@pytest.mark.parametrize(
    ("name", "speaker"),
    [
        ("Audio Record/audioHost98796876.m4a", "Host"),
        ("音频录制/audioHost11234567890.m4a", "Host"),
        ("Audio Record/audio_only_16778240_Team Lead.m4a", "Team Lead"),
        ("GMT20260101-100000_Recording.m4a", "Speaker"),
    ],
)
def test_zooms_numbers_are_no_part_of_a_name(maker, name, speaker):
    for answer in (maker.try_import(zipped({name: SOUND})), maker.try_import(SOUND, name)):
        assert speakers(answer.json()) == [("speaker-1", speaker)]


@pytest.mark.parametrize(
    ("name", "inside", "began"),
    [
        ("a.zip", "2026-12-01 10.00.00 Weekly/audio1234567890.m4a", "2026-12-01T18:00:00"),
        ("2026-12-01 10.00.00 Weekly.zip", "audio1234567890.m4a", "2026-12-01T18:00:00"),
        ("GMT20261201-100000_Recording.m4a", None, "2026-12-01T10:00:00"),
        ("Weekly-20261201_100000-Meeting Recording.mp4", None, "2026-12-01T18:00:00"),
        ("Weekly (2026-12-01 10_00 GMT+5_30).mp4", None, "2026-12-01T04:30:00"),
        ("Screen Recording 2026-12-01 at 01.15.00 PM.mov", None, "2026-12-01T21:15:00"),
    ],
)
def test_a_recording_is_dated_by_its_name(maker, name, inside, began):
    content = zipped({inside: SOUND}) if inside else SOUND
    assert maker.try_import(content, name, time_zone="America/Los_Angeles").json()["started_at"] == f"{began}+00:00"


@given(st.from_regex(r"(GMT)?20[0-9]{2}-[01][0-9]-[0-3][0-9] [0-9]{4,6}( PM)?( GMT[+-][0-9]{1,4})?", fullmatch=True))
def test_any_digits_in_a_name_give_a_moment_or_none(name):
    moment = moment_in([name], UTC)
    assert moment is None or (moment.tzinfo == UTC and 1999 <= moment.year <= 2100)


JOINABLE = {name: FORMATS[name] for name in ("wav", "flac", "ogg", "webm", "mp4")}
JOINABLE |= {"aiff": {"codec": "pcm_s16be"}, "mpegts": {"codec": "mp2", "rate": 48_000}}


@pytest.mark.parametrize("container", JOINABLE)
def test_files_that_were_joined_play_whole(maker, container):
    parts = [track(12, (2, tone(1))), track(6, (3, tone(1))), track(3, (1, tone(1)))]
    url = maker.imported(b"".join(encode(part, container, **JOINABLE[container]) for part in parts))
    assert (maker.read(url)["duration_seconds"], Audio.objects.get().damaged) == (pytest.approx(21, abs=0.5), False)

    def is_loud(second):
        at = 44 + 2 * round(second * RATE)
        answer = maker.get(f"{url}/audio", headers={"Range": f"bytes={at}-{at + 1999}"})
        return np.abs(np.frombuffer(answer.getvalue(), np.int16)).max() > 2000

    for _known_or_not in range(2):
        assert [is_loud(second) for second in (2.5, 13.5, 15.5, 17, 19.6)] == [True, False, True, False, True]
        Audio.objects.update(joins=None)


@given(st.sampled_from(list(JOINABLE)), st.integers(0, 400), st.binary(max_size=8), st.integers(0, 400))
def test_any_damage_to_joined_files_gives_rising_offsets_inside_them(container, at, junk, dropped):
    data = encode(tone(0.01), container, **JOINABLE[container]) * 3
    damaged = data[:at] + junk + data[at + dropped :]
    starts = [0, *find_starts(io.BytesIO(damaged)), len(damaged) + 1]
    assert starts == sorted(set(starts))


@pytest.mark.parametrize("header", ["0", "1"])
def test_an_mp3_is_cut_short_only_if_it_stated_a_length(header):
    file, noise = io.BytesIO(), np.random.default_rng(1).normal(0, 5000, 25 * RATE).astype(np.int16)
    with av.open(file, "w", "mp3", options={"write_xing": header}) as output:
        stream = output.add_stream("libmp3lame", RATE, {"flags": "+qscale", "global_quality": "236"}, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.concatenate([silence(15), noise])[None], "s16", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        output.mux([*stream.encode(frame), *stream.encode(None)])
    with av.open(io.BytesIO(file.getvalue())) as read:
        assert (read.duration > 60 * av.time_base) == (header == "0")
    found = probe(file)
    assert (found.cut_short, found.seconds) == (False, pytest.approx(40, abs=0.2))
    assert probe(io.BytesIO(file.getvalue()[:-40_000])).cut_short == (header == "1")


@pytest.mark.parametrize("sides", [(1, -1), (0.8, -1), (1, -1, 1, -1)])
def test_an_inverted_channel_does_not_cancel_the_others(sides):
    def heard(sides):
        file = io.BytesIO()
        with wave.open(file, "w") as writer:
            writer.setparams((len(sides), 2, RATE, 0, "NONE", ""))
            writer.writeframes(np.outer(tone(7), sides).astype(np.int16).tobytes())
        return np.concatenate([block for _, block in Decoder(file)])

    assert heard(sides).max() > 0.2
    assert np.array_equal(heard(sides), heard(np.abs(sides)))


@pytest.mark.parametrize(("container", "extension"), {"mp3": "mp3", "mp4": "m4a", "flac": "flac", "avi": "avi"}.items())
def test_downloaded_audio_is_named_for_what_it_is(maker, container, extension):
    url = maker.imported(encode(tone(1), container=container, **FORMATS[container]), title='Sprint "34"')
    disposition = maker.get(f"{url}/tracks/speaker-1/audio")["Content-Disposition"]
    assert disposition == f'inline; filename="sprint-34-speaker.{extension}"'
