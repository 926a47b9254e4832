import contextlib

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from kandev_recordings.errors import Unusable
from kandev_recordings.intake.subtitles import Cue, looks_like_subtitles, read_subtitles

SRT = """1
00:00:01,000 --> 00:00:03,500
Büro Köln: Grüße, wir sind uns einig.

2
00:00:04,000 --> 00:00:06,000
Direção: Não há problema: R&D começa às 10:30.
"""
CUES = [
    Cue(1, 3.5, "Büro Köln", "Grüße, wir sind uns einig."),
    Cue(4, 6, "Direção", "Não há problema: R&D começa às 10:30."),
]
TEAMS = """WEBVTT - exported

NOTE made by a program
over two lines

STYLE
::cue { color: red }

3f2a/12-0
00:01.000 --> 00:03.500 align:start
<v B&#252;ro Köln>Grüße, wir sind
uns <i>einig</i>.</v>

NOTE between cues

3f2a/13-0
00:04.000 --> 00:06.000
<v.loud Direção>Não há problema: R&amp;D&nbsp;começa <00:05.000>às 10:30.</v>
"""


@pytest.mark.parametrize(
    "saved",
    [
        SRT.encode(),
        TEAMS.encode(),
        SRT.encode("utf-8-sig"),
        TEAMS.replace("\n", "\r\n").encode("utf-8-sig"),
        SRT.encode("utf-16"),
        b"\xfe\xff" + TEAMS.encode("utf-16-be"),
        SRT.replace("\n", "\r").encode(),
        SRT.replace("\n", "\r\r\n").encode(),
        SRT.replace("\n", " \t\n").encode(),
        SRT.replace("\n\n", "\n").encode(),
        SRT.replace("\n", "\n\n").encode(),
        SRT.rstrip().encode(),
        f"\n\n{SRT}\n\n\n".encode(),
        f"Minutes of the meeting\n\n{SRT}".encode(),
        SRT.replace(" --> ", "-->").encode(),
        SRT.replace("00:00:0", "0:0:").replace(",500", ".5").replace(",000", "").encode(),
        SRT.replace("1\n00", "00").replace("2\n00", "00").encode(),
        SRT.replace("wir sind", '{\\an8}<font color="red">wir\nsind</font>').encode(),
    ],
    ids=lambda saved: "",
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved):
    subtitles = read_subtitles(saved)
    assert looks_like_subtitles(saved)
    assert (subtitles.cues, subtitles.note) == (CUES, "")


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Não há problema, começa amanhã às três e você já está lá."),
        ("cp1252", "Grüße, wir müssen über die Straße – „schön“."),
        ("cp1251", "Мы договорились встретиться завтра утром в офисе."),
        ("gb18030", "我们已经同意了，明天上午在办公室开会讨论这个问题。"),
        ("big5", "我們已經同意了，明天上午在辦公室開會討論這個問題。"),
    ],
)
def test_an_older_encoding_is_read_and_the_guess_is_owned_up_to(encoding, text):
    subtitles = read_subtitles(f"1\r\n00:00:01,000 --> 00:00:02,000\r\n{text}\r\n".encode(encoding))
    assert (subtitles.cues[0].text, subtitles.note) == (text, "encoding_guessed")


@given(st.text(st.characters(categories=["L", "Sc", "So", "Sk", "Pi"]), min_size=1, max_size=6), st.booleans())
@example("€", False)
@example("♪", True)
def test_utf_8_is_never_taken_for_an_older_encoding(rare, late):
    cue = "00:01.000 --> 00:02.000\n{}\n\n".format
    subtitles = read_subtitles((cue("Plain words. " * 20_000 * late) + cue(f"It costs {rare}50.")).encode())
    assert (subtitles.cues[-1].text, subtitles.note) == (f"It costs {rare}50.", "")


@pytest.mark.parametrize(
    ("line", "speaker", "text"),
    [
        ("10:30 Meeting: budget", "", "10:30 Meeting: budget"),
        ("see https://example.org/?a=1&copy=2", "", "see https://example.org/?a=1&copy=2"),
        ("2: the second point", "", "2: the second point"),
        ("Really? Yes: really", "", "Really? Yes: really"),
        ("if a <b and List<String> > c", "", "if a <b and List<String> > c"),
        ("Chair: two things\n- budget: high", "Chair", "two things - budget: high"),
        ("42", "", "42"),
        ("10:30", "", "10:30"),
        ("NOTE that this is speech", "", "NOTE that this is speech"),
        ("Asst. Chair (she/her): one: two", "Asst. Chair (she/her)", "one: two"),
        ("15550001234: hello", "15550001234", "hello"),
        ("主持人：你好", "主持人", "你好"),
    ],
)
def test_only_a_name_is_read_as_a_speaker(line, speaker, text):
    cue = read_subtitles(f"{SRT}\n3\n00:00:07,000 --> 00:00:08,000\n{line}\n\n{SRT}".encode()).cues[2]
    assert (cue.speaker, cue.text) == (speaker, text)


def test_a_lone_colon_in_a_file_without_names_makes_no_speaker():
    lines = ["hello", "there", "Remember: lock up", "bye"]
    text = "".join(f"00:0{n}.000 --> 00:0{n}.500\n{line}\n\n" for n, line in enumerate(lines))
    assert [(cue.speaker, cue.text) for cue in read_subtitles(text.encode()).cues] == [("", line) for line in lines]


@pytest.mark.parametrize("lines", ["<v A>yes</v>\n<v B>no", "- A: yes\n- B: no", ">> A: yes\n>> B: no"])
def test_two_voices_in_one_cue_are_two_speakers(lines):
    cues = read_subtitles(f"WEBVTT\n\n00:01.000 --> 00:02.000\n{lines}".encode()).cues
    assert [(cue.speaker, cue.text) for cue in cues] == [("A", "yes"), ("B", "no")]


def test_rolling_captions_give_each_line_once_and_a_real_repeat_stays():
    shown = [
        "00:01.000 --> 00:02.990\n \nwe<00:01.500><c> agree</c>",
        "00:02.990 --> 00:03.000\nwe agree\n ",
        "00:03.000 --> 00:04.000\nwe agree\nyes",
        "00:04.000 --> 00:05.000\nyes",
        "01:00.000 --> 01:01.000\nyes\nindeed",
    ]
    cues = read_subtitles("\n\n".join(shown).encode()).cues
    assert [cue.text for cue in cues] == ["we agree", "yes", "yes", "yes indeed"]


@pytest.mark.parametrize(
    "rest",
    [
        b"00:00:0",
        b"00:00:07,000 --",
        b"00:00:07,000 --> 00:",
        b"00:00:07,000 --> 00:00:08,000\n",
        b"0:0x --> 9\nlost\n",
    ],
)
def test_a_cut_or_damaged_file_gives_its_sound_cues_and_says_so(rest):
    subtitles = read_subtitles(f"{SRT}\n3\n".encode() + rest)
    assert (subtitles.cues, subtitles.note) == (CUES, "cut_short")


def test_a_cut_inside_a_character_leaves_the_rest_alone():
    subtitles = read_subtitles(f"{SRT}\n3\n00:00:07,000 --> 00:00:08,000\n你好".encode()[:-1])
    assert (subtitles.cues[:2], subtitles.note) == (CUES, "cut_short")


@pytest.mark.parametrize("text", ["WEBVTT\n", "1\n49:00:00,000 --> 49:00:01,000\nlate\n"])
def test_a_file_with_no_cue_or_an_absurd_time_is_refused(text):
    with pytest.raises(Unusable):
        read_subtitles(text.encode())


@given(st.integers(0, len(TEAMS.encode())), st.binary(max_size=12), st.integers(0, 40))
def test_any_damage_gives_storable_cues_or_a_refusal(at, junk, dropped):
    with contextlib.suppress(Unusable):
        for cue in read_subtitles(TEAMS.encode()[:at] + junk + TEAMS.encode()[at + dropped :]).cues:
            assert 0 <= cue.start <= cue.end
            assert cue.text.encode().strip()
            assert "\0" not in cue.text + cue.speaker
