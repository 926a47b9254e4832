import pytest
from hypothesis import given
from hypothesis import strategies as st

from kandev_programs.scrollback import Scrollback

PIECES = ["\x1b[?1h", "\x1b[?1l", "\x1b[?1;2004h", "\x1bc", "\x1b[31m", "\r\n", "é中😀", "x" * 40, "中" * 400]


def has_cursor_keys(output):
    return max(output.rfind(b"[?1h"), output.rfind(b"[?1;2004h")) > max(output.rfind(b"[?1l"), output.rfind(b"\x1bc"))


@given(st.lists(st.sampled_from(PIECES), max_size=60), st.integers(1, 500))
def test_a_replay_is_bounded_begins_whole_and_leaves_the_modes_as_they_were(pieces, step):
    output, scrollback = "".join(pieces).encode(), Scrollback(2000)
    for start in range(0, len(output), step):
        scrollback.add(output[start : start + step])
        assert len(scrollback.kept) <= 2000
    assert scrollback.end == len(output)
    assert output.endswith(scrollback.since(scrollback.start))
    assert has_cursor_keys(scrollback.replay()) == has_cursor_keys(output)
    assert set(scrollback.text()) <= set("\né中😀x")


@given(st.lists(st.binary(max_size=200)))
def test_any_bytes_make_a_log_without_control_characters(pieces):
    scrollback = Scrollback(100)
    for piece in pieces:
        scrollback.add(piece)
    assert all(character >= " " or character in "\n\t" for character in scrollback.text())


@pytest.mark.parametrize(
    ("output", "text"),
    [
        (b"\x1b[1;32mready\x1b[0m\r\n", "ready\n"),
        (b"10%\r55%\r100%\r\ndone", "100%\ndone"),
        (b"\x1b]0;title\x07\x1b]8;;http://a\x1b\\link\x1b]8;;\x1b\\", "link"),
        (b"\x1b]unended\r\nnext", "next"),
        (b"\r\n\r\na" + b"\r\n" * 40 + b"b", "a\n\nb"),
        (b"\x1b(Bcaf\xc3\xa9 \xff\0", "café \ufffd"),
    ],
)
def test_the_log_is_what_a_person_would_read(output, text):
    scrollback = Scrollback(100)
    scrollback.add(output)
    assert scrollback.text() == text
