"""Transcripts and captions as Teams, Otter and Google Meet write them."""

import contextlib
from datetime import UTC, datetime
from xml.sax.saxutils import escape
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kandev.core.errors import Refusal
from kandev_recordings.intake import documents
from kandev_recordings.intake.dates import moment_in
from kandev_recordings.intake.subtitles import Cue, looks_like_subtitles, read_subtitles
from tests.support.audio import zipped

WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
TEAMS = [
    "Weekly-20261201_100000-Meeting Recording",
    "December 1, 2026, 6:00PM",
    "1h 2m 9s",
    "\nHost (she/her) started transcription",
    "\nHost (she/her)   0:03\nGood morning.\nWe meet again at 10:30",
    "\nDireção   1:02:05\nNote: R&D agrees.",
    "\nHost (she/her) stopped transcription",
]
OTTER = """Host (she/her)  0:03  \nGood morning. We meet again at 10:30

Direção  1:02:05  \nNote: R&D agrees.

Transcribed by https://otter.ai
"""
TURNS = [
    Cue(3, 6.6, "Host (she/her)", "Good morning. We meet again at 10:30"),
    Cue(3725, 3726.7, "Direção", "Note: R&D agrees."),
]
MEET = """Weekly: plans - 2026/12/01 10:00 PST - Transcript
Attendees
Host, Guest, Host's Presentation
Transcript
This editable transcript was computer generated and might contain errors. People can also change the text.
Host: Good morning.
Guest: Yes: hello
to you.
Host:
00:05:00

Host: Goodbye.
Meeting ended after 00:05:30 👋
"""
MEET_CAPTIONS = """WEBVTT

00:00:08.000 --> 00:00:12.000
(Host (she/her))
Good morning.

00:00:12.000 --> 00:00:16.000
(Host (she/her))
Ready?
-
 \n(Guest)
Yes.

00:00:16.000 --> 00:00:20.000
()
Sorry.
"""


def docx(paragraphs, prologue=""):
    def runs(text):
        return "<w:br/>".join(f'<w:t xml:space="preserve">{escape(line)}</w:t>' for line in text.split("\n"))

    unseen = (
        "<w:del><w:r><w:delText>gone</w:delText></w:r></w:del><w:drawing><w:posOffset>576</w:posOffset></w:drawing>"
    )
    body = "".join(f"<w:p>{unseen}<w:r>{runs(text)}</w:r></w:p>" for text in paragraphs)
    return zipped({documents.BODY: f'{prologue}<w:document xmlns:w="{WORD}"><w:body>{body}</w:body></w:document>'})


def said(data):
    return [(cue.start, cue.speaker, cue.text) for cue in read_subtitles(data).cues]


@pytest.mark.parametrize(
    "saved",
    [
        docx(TEAMS),
        docx(OTTER.splitlines()),
        "\n".join(TEAMS).encode(),
        "\n".join(TEAMS).replace("   ", " ").encode(),
        "\n\n".join(TEAMS).replace("   ", " ").replace("December 1, 2026, 6:00PM", "1. Dezember 2026, 18:00").encode(),
        OTTER.encode(),
        OTTER.replace("at 10", "at\xa010").encode(),
        OTTER.replace("  ", "\t").encode(),
        OTTER.replace("\n", "\r\n").encode("utf-16"),
    ],
    ids=lambda saved: "",
)
def test_teams_and_otter_give_their_speakers_and_times(saved):
    assert documents.looks_like_archive(saved) or looks_like_subtitles(saved)
    assert read_subtitles(saved).cues == TURNS


@pytest.mark.parametrize("words", ["Sorry, I only just started transcription", "I stopped transcription"])
def test_speech_that_ends_like_a_notice_is_kept(words):
    text = (
        f"Ana started transcription\nAna  0:03\nHello.\n{words}\n\nBob  0:10\n{words}\n\nCy Lee stopped transcription"
    )
    for saved in (text.encode(), docx(text.splitlines())):
        assert said(saved) == [(3, "Ana", f"Hello. {words}"), (10, "Bob", words)]
    assert said(f"00:00:10\nBob: {words}".encode()) == [(10, "Bob", words)]
    assert said(b"Ana  0:03\nHi.\nAna stopped transcription\nBob  0:10\nAna stopped transcription") == [
        (3, "Ana", "Hi."),
        (10, "Bob", "Ana stopped transcription"),
    ]


def test_otter_without_names_and_teams_older_document_are_read():
    assert said(b"0:03  \nHello.\n\n0:21\nYes.\n") == [(3, "", "Hello."), (21, "", "Yes.")]
    older = docx(["0:0:5.100 --> 0:0:8.250\nHost\nHello.", "0:0:8.500 --> 0:0:9.300\nGuest\nYes."])
    assert said(older) == [(5.1, "Host", "Hello."), (8.5, "Guest", "Yes.")]


@pytest.mark.parametrize(
    "saved",
    [
        MEET.encode(),
        docx(MEET.splitlines()),
        MEET.replace("Host:", "**Host:**").replace("\n00:", "\n### 00:").encode(),
        MEET.replace("Meeting ended", "Transcription ended").replace(" 👋", "").encode(),
        (
            "Notes\nBudget: it was agreed.\nTranscript\nDec 1, 2026\nWeekly - Transcript\n00:00:00\n"
            + MEET[MEET.index("Host:") :]
        ).encode(),
    ],
    ids=lambda saved: "",
)
def test_meets_lines_share_the_time_between_its_marks(saved):
    assert said(saved) == [
        (0, "Host", "Good morning."),
        (125.8, "Guest", "Yes: hello to you."),
        (300, "Host", "Goodbye."),
    ]


def test_a_meeting_too_short_for_a_mark_is_read():
    short = MEET.replace("00:05:00", "").replace("00:05:30", "00:00:39").encode()
    assert looks_like_subtitles(short)
    assert [start for start, _speaker, _text in said(short)] == [0, 13, 31]


def test_meets_captions_name_their_speakers_in_brackets():
    host = "Host (she/her)"
    turns = [(8, host, "Good morning."), (12, host, "Ready?"), (12, "Guest", "Yes."), (16, "", "Sorry.")]
    as_sbv = MEET_CAPTIONS.removeprefix("WEBVTT").replace(" --> ", ",")
    assert said(MEET_CAPTIONS.encode()) == said(as_sbv.encode()) == turns
    noises = "00:01.000 --> 00:02.000\n(laughter)\nWell.\n\n00:02.000 --> 00:03.000\nYes."
    assert said(noises.encode()) == [(1, "", "(laughter) Well."), (2, "", "Yes.")]


@pytest.mark.parametrize(
    "text", ["Agenda\nLunch  12:30\nCoffee  15:00\n", "We meet at 10:30\nBring: cake\n", "Transcript\n"]
)
def test_other_text_is_no_transcript(text):
    assert not looks_like_subtitles(text.encode())


@pytest.mark.parametrize(
    ("content", "people"),
    [
        (docx(TEAMS), ["Host (she/her)", "Direção"]),
        (
            zipped({"a.docx": docx(MEET.splitlines()), "a - Chat": "00:00:01.000,00:00:04.000\nOther: hi"}),
            ["Host", "Guest"],
        ),
    ],
    ids=["teams", "meet"],
)
def test_a_document_is_imported_and_dated_by_its_heading(maker, content, people):
    url = maker.imported(content, time_zone="Asia/Tokyo")
    assert maker.read(url)["started_at"] == "2026-12-01T18:00:00+00:00"
    assert list(dict.fromkeys(name for name, _text in maker.said(url))) == people


def test_a_document_that_cannot_be_used_is_refused(maker, monkeypatch, nothing_is_left):
    unfolding = docx(TEAMS, '<!DOCTYPE d [<!ENTITY a "aaaa">]>')
    assert "damaged" in maker.try_import(unfolding).json()["error"]
    assert "no audio or subtitles" in maker.try_import(docx(["A letter."])).json()["error"]
    monkeypatch.setattr(documents, "MAX_DOCUMENT_BYTES", 100)
    assert (maker.try_import(docx(TEAMS)).status_code, nothing_is_left()) == (413, True)


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: docx(["A  0:01\n" + "a" * 21 * 2**20]), "20 MiB"),
        (lambda: docx(["A  0:01\na\n" * 250_001]), "500,000 lines"),
        (lambda: b"A  0:01\na\n" * 250_001, "500,000 lines"),
        (lambda: b"A  0:01\ra\r" * 250_001, "500,000 lines"),
        (lambda: b"WEBVTT\n\n00:01.000 --> 00:02.000\n" + b"<v A>a" * 500_001, "500,000 lines"),
    ],
    ids=["a document's text", "a document's lines", "lines", "carriage returns", "voices on one line"],
)
def test_too_much_text_is_refused_whatever_holds_it(maker, nothing_is_left, make, limit):
    content = make()
    with pytest.raises(Refusal, match=limit):
        read_subtitles(content)
    assert (maker.try_import(content).status_code, nothing_is_left()) == (413, True)


NAMES = st.from_regex(r"[A-ZÉ][a-zç]{1,8}( [A-Z][a-z]{1,8}| \d| \(Guest\))?", fullmatch=True)
WORDS = st.lists(st.sampled_from(["Yes.", "at 10:30", "Note: this", "R&D", "<a>", "你好", "42"]), min_size=1).map(
    " ".join
)


@given(st.lists(st.tuples(st.integers(0, 40_000), NAMES, WORDS), min_size=1, max_size=8).map(sorted))
def test_any_conversation_comes_back_from_each_format(turns):
    def clock(seconds):
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"

    teams = [f"{name}   {clock(at).removeprefix('00:')}\n{text}" for at, name, text in turns]
    meet = "".join(f"{clock(at)}\n{name}: {text}\n" for at, name, text in turns)
    captions = "".join(f"{clock(at)}.000 --> {clock(at + 1)}.000\n({name})\n{text}\n\n" for at, name, text in turns)
    for saved in (docx(teams), "\n\n".join(teams).encode(), meet.encode(), captions.encode()):
        assert said(saved) == turns


@given(
    st.sampled_from([docx(TEAMS), OTTER.encode(), MEET.encode(), MEET_CAPTIONS.encode()]),
    st.integers(0, 600),
    st.binary(max_size=8) | st.text("0123456789:()-* \n", max_size=12).map(str.encode),
    st.integers(0, 20),
)
def test_any_damage_gives_storable_cues_or_a_refusal(saved, at, junk, dropped):
    with contextlib.suppress(Refusal):
        for cue in read_subtitles(saved[:at] + junk + saved[at + dropped :]).cues:
            assert 0 <= cue.start <= cue.end
            assert cue.text.encode().strip()
            assert "\0" not in cue.text + cue.speaker


@pytest.mark.parametrize(
    ("name", "hour"),
    [
        ("Weekly - 2026_12_01 10_00 PST - Recording", 18),
        ("Weekly \u2013 2026 12 01 15 30 IST.txt", 10),
        ("Weekly - 2026\uff0f12\uff0f01 10\uff1a00 CST - Recording", 2),
        ("Weekly - 2026_12_01 10_00 GMT-03_00 - Recording", 13),
        ("abc-defg-hij (2026-12-01 at 10_00 GMT-8).mp4", 18),
        ("Weekly-20261201_100000UTC-Meeting Recording.mp4", 10),
        ("Weekly-20261201 1000-1.mp4", 10),
        ("PXL_20261201_100000123.mp4", 10),
        ("20261201_100000.123-0500_in_5550100.oga", 15),
        ("2026-12-01T10:00:00+01:00.wav", 9),
        ("2026-12-01 10.00.00 ART", 2),
        ("20261201-100000-0100.wav", 2),
        ("20261201 100000-096B2196.m4a", 2),
        ("Voice 261201_100000.m4a", 2),
        ("Call recording 5550100_261201_100000.m4a", 2),
        ("261201_1000.mp3", 2),
        ("0d20261201100000p.amr", 2),
        ("ScreenRecording_12-01-2026 10-00-00_1.mp4", 2),
        ("Screen Recording 2026-12-01 at 9.00.00\u202fPM.mov", 13),
        ("Gravação de Tela 2026-12-01 às 10.00.00.mov", 2),
        ("WhatsApp Audio 2026-12-01 at 10.00.00.opus", 2),
        ("2026年12月01日 10点00分.mp3", 2),
        ("2026-12-01 - 10.00 Weekly.m4a", 2),
        ("2026-12-01 1000 Weekly.m4a", 2),
        ("2026-12-01 - 1000 UTC.m4a", 10),
        ("Planning 2026-12-01 - 2027 roadmap.m4a", None),
        ("Planning 2026-12-01 2027 roadmap.m4a", None),
        ("Planning 2026-12-01 for 2027.m4a", None),
        ("Planning 2026-12-01 - 1200 users.m4a", None),
        ("Trip 2026-12-01_2026-12-05.m4a", None),
        ("AUD-20261201-WA0001.opus", None),
        ("01-12-2026 10-00-00.wav", None),
        ("audio1261201100.m4a", None),
    ],
)
def test_a_recorders_name_gives_the_moment_that_it_means(name, hour):
    assert moment_in([name], ZoneInfo("Asia/Shanghai")) == (hour and datetime(2026, 12, 1, hour, tzinfo=UTC))


@pytest.mark.parametrize("name", ["261201_2027.mp3", "Weekly-20261201 2027-1.mp4", "2026-12-01 - 20.27 roadmap.m4a"])
def test_a_time_may_look_like_a_year(name):
    assert moment_in([name], UTC) == datetime(2026, 12, 1, 20, 27, tzinfo=UTC)
