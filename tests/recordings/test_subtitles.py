import contextlib
import unicodedata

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
LONG_NAME = "Chair of the Board, Department of Water and Waste, Northern Region (she/her) | Room 4 East"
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
        unicodedata.normalize("NFD", SRT).encode(),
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
        ("cp1250", "Dzień dobry"),
        ("cp1250", "Dobrý den, začínáme schůzku."),
        ("cp1253", "Καλημέρα σε όλους, ξεκινάμε."),
        ("cp1254", "Günaydın, toplantıya başlıyoruz."),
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
        (f"{LONG_NAME}: hello", LONG_NAME, "hello"),
        ("and this is the thing that I told them all: no", "", "and this is the thing that I told them all: no"),
        ("[SPEAKER_00]: hello", "SPEAKER_00", "hello"),
        ("15550001234: hello", "15550001234", "hello"),
        ("主持人：你好", "主持人", "你好"),
    ],
)
def test_only_a_name_is_read_as_a_speaker(line, speaker, text):
    cue = read_subtitles(f"{SRT}\n3\n00:00:07,000 --> 00:00:08,000\n{line}\n\n{SRT}".encode()).cues[2]
    assert (cue.speaker, cue.text) == (speaker or CUES[-1].speaker, text)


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


def cues_of(*lines):
    text = "".join(f"00:{n:02}.000 --> 00:{n + 1:02}.000\n{line}\n\n" for n, line in enumerate(lines))
    return read_subtitles(text.encode()).cues


@pytest.mark.parametrize(
    ("timings", "starts"),
    [
        (["0:0:2.90 --> 0:0:2.400", "0:0:2.500 --> 0:0:3.0"], [2.09, 2.5]),
        (["0:0:1.90 --> 0:0:2.400", "0:0:5.5 --> 0:0:7.0"], [1.09, 5.005]),
        (["0:12:12.90 --> 0:12:12.400", "0:12:12.500 --> 0:12:13.0"], [732.09, 732.5]),
        (["00:00:01.5 --> 00:00:02.250", "00:00:02.75 --> 00:00:03.0"], [1.5, 2.75]),
        (["0:0:1.05 --> 0:0:2.125", "0:0:2.5 --> 0:0:3"], [1.05, 2.5]),
    ],
)
def test_a_file_that_pads_nothing_counts_milliseconds(timings, starts):
    cues = read_subtitles("".join(f"{timing}\nyes\n\n" for timing in timings).encode()).cues
    assert [cue.start for cue in cues] == starts


@pytest.mark.parametrize("mark", ["<u>{}</u>", '<font color="#00ff00">{}</font>', "<c.lit>{}</c>", "<b>{}</b>"])
def test_a_sentence_shown_for_each_highlighted_word_is_said_once(mark):
    words = ["We", "ship", "today."]
    first, *rest = [" ".join(mark.format(word) if word == lit else word for word in words) for lit in words]
    once = [first, "We ship today.", *rest]
    assert cues_of(*once, *once) == [Cue(0, 4, "", "We ship today."), Cue(4, 8, "", "We ship today.")]
    assert len(cues_of("No.", mark.format("No."), mark.format("No."))) == 3


@pytest.mark.parametrize("named", ["{}: {}", "<v {}>{}"])
def test_a_speaker_goes_on_until_another_begins(named):
    lines = [named.format("Host", "Good morning."), *["And so on."] * 6, named.format("Guest", "Hello."), "Note: this."]
    speakers = [cue.speaker for cue in cues_of(*lines, ">> Sorry I am late.", "It rained.")]
    assert speakers == ["Host"] * 7 + ["Guest"] * 2 + [""] * 2


CAPTIONS = "[Host [she/her]] 23:59:58\nGood evening.\nAll of you.\n\n[Guest] 00:00:03\n10:30:00 is fine.\n\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_zooms_saved_captions_are_read_across_midnight(encoding):
    saved = CAPTIONS.replace("\n", "\r\n").encode(encoding)
    assert looks_like_subtitles(saved)
    assert read_subtitles(saved).cues == [
        Cue(0, 2.5, "Host [she/her]", "Good evening. All of you."),
        Cue(5, 6.7, "Guest", "10:30:00 is fine."),
    ]


def test_zooms_older_captions_are_read_and_its_chat_is_not():
    cues = read_subtitles(b"12:59:59 PM Hello.\n1:00:00 PM Yes.\n").cues
    assert cues == [Cue(0, 0.6, "", "Hello."), Cue(1, 1.4, "", "Yes.")]
    assert not looks_like_subtitles(b"10:00:01 From Host to Everyone:\n\thello\n")
    assert not looks_like_subtitles(b"00:01:02\tHost:\thello\n")


@given(st.integers(0, len(CAPTIONS)), st.text("0123456789:[] \nAPM", max_size=12), st.integers(0, 9))
def test_any_damage_to_captions_gives_cues_or_a_refusal(at, junk, dropped):
    with contextlib.suppress(Unusable):
        cues = read_subtitles((CAPTIONS[:at] + junk + CAPTIONS[at + dropped :]).encode()).cues
        assert all(0 <= cue.start <= cue.end and cue.text for cue in cues)


@pytest.mark.parametrize(
    ("line", "text"),
    [
        (r"<s>one</s>\Ntwo\hthree", "one two three"),
        (r"{b}one{/b}<br/>{y:i}two\nthree", "one two three"),
        ('<span style="color: red"><em>one</em></span>&lrm; <lang en>two</lang>', "one two"),
        ("<ruby>漢<rt>kan</rt>字<rt>ji</ruby>", "漢字"),
        (r"{\p1}m 0 0 l 10 10{\p0}{\c&H00FF00&}one", "one"),
        (r"see C:\home\New\notes or \\host\new, {a: b} and \n", r"see C:\home\New\notes or \\host\new, {a: b} and \n"),
    ],
)
def test_markup_goes_and_words_that_look_like_it_stay(line, text):
    assert cues_of("Well.", "So.", line)[-1].text == text


def test_a_terminals_colours_reach_neither_words_nor_names():
    assert cues_of("\x1b[1;31mBüro\x1b[0m: \x1b[38;5;71mGrüße\x1b[0m\x1b[K") == [Cue(0, 1, "Büro", "Grüße")]


def test_rolling_lines_count_once_whatever_their_markup_unless_another_says_them():
    lines = ["one", "<c.colorE5E5E5>one</c>\ntwo", "one\n<i>two</i>\nthree", "<v Guest>three\nfour"]
    assert [cue.text for cue in cues_of(*lines)] == ["one", "two", "three", "three four"]


MARKS = ["<s>", "</s>", "<c.red>", "</c>", r"{\an8}", r"\N", r"\h", "<00:01.000>", "\x1b[31m", "<br>", "&nbsp;", ""]


@given(st.lists(st.tuples(st.sampled_from(["yes", "R&D", "a<b", "{x}", "你好"]), st.sampled_from(MARKS)), min_size=1))
def test_any_markup_between_words_leaves_the_words(parts):
    (cue,) = cues_of("".join(f"{word} {mark}" for word, mark in parts))
    assert cue.text == " ".join(word for word, _mark in parts)
