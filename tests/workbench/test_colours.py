import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kandev.core.terminal import plain
from kandev.workbench.colours import render_output

PIECES = [*"a<&\"'\n\r;m[]0138", "\x1b", "\x07", "\x1b[31m", "\x1b[0m", "\x1b[38;5;", "\x1b[K", "\x1b]0;", "²"]


@pytest.mark.parametrize(
    ("output", "words"),
    [
        ("\x1b[1m\x1b[31mFAILED\x1b[0m test_a", "FAILED test_a"),
        ("\x1b]0;title\x07\x1b]8;;http://a\x1b\\link\x1b]8;;\x1b\\", "link"),
        ("\x1b[?25l10%\r\x1b[K100%\r\n\x1b(Bdone\x1b[3", "100%\ndone"),
    ],
)
def test_plain_text_has_no_codes(output, words):
    assert plain(output) == words


@pytest.mark.parametrize(
    ("code", "classes"),
    [
        ("1;31", "ansi-red ansi-bold"),
        ("92", "ansi-green"),
        ("38;5;196", "ansi-red"),
        ("38:2::20:40:250", "ansi-blue"),
        ("48;5;31;33", "ansi-yellow"),
        ("31;39;2", "ansi-faint"),
    ],
)
def test_a_colour_lasts_until_it_is_reset(code, classes):
    span = f'<span class="{classes}">%s</span>'
    assert render_output(f"\x1b[{code}m<a>\nb\x1b[mc") == f"{span % '&lt;a&gt;'}\n{span % 'b'}c"


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_the_page_shows_the_plain_text_and_no_markup_but_its_own(output):
    text = re.sub(r'<span class="[a-z -]+">|</span>', "", render_output(output))
    assert not set(text) & set('<>"\x1b')
    assert html.unescape(text).rstrip() == plain(output).rstrip()
