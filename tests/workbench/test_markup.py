from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kandev.workbench.markup import TAGS, render_markdown
from kandev.workbench.templatetags.conversation import arguments, as_on_terminal, patch

PIECES = [*"<>[]()!`*_#|\\\"' \n&;-:", "```", "script", "<img src=x onerror=a>", "javascript:a", "http://a.test/", "py"]


class Inert(HTMLParser):
    def handle_starttag(self, tag, attributes):
        assert tag in TAGS.split()
        assert dict(attributes).keys() <= {"class", "href", "rel", "start", "target"}
        assert dict(attributes).get("href", "http:").startswith(("http:", "https:", "mailto:"))


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=40).map("".join))
def test_no_text_can_run_or_load_anything(text):
    Inert().feed(render_markdown(text))


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("a <b>b</b>", "<p>a &lt;b&gt;b&lt;/b&gt;</p>"),
        ("# Title", '<p class="heading">Title</p>'),
        ("See https://a.test/?a=1&b=2.", 'href="https://a.test/?a=1&amp;b=2"'),
        ("![chart](https://a.test/c.png)", ">chart</a>"),
        ("```python\ndef f(): ...\n```", '<span class="k">def</span>'),
        ("```no-such-language\n<a>\n```", "<code>&lt;a&gt;\n</code>"),
        ("|a|\n|-:|\n|b|", "<td>b</td>"),
    ],
)
def test_markdown_is_rendered(text, html):
    assert html in render_markdown(text)


def test_an_address_as_the_text_of_a_link_makes_one_link():
    assert render_markdown("[https://a.test](https://b.test)").count("<a ") == 1


@pytest.mark.parametrize("piece", ["[", "![", "[a](", "_a*", "-\n"])
def test_what_would_take_seconds_to_parse_stays_text(piece):
    text = piece * (59_000 // len(piece))
    assert render_markdown(text) == f"<pre>{text}</pre>"


def test_the_longest_ordinary_answer_is_rendered():
    item = "- **Fix** the `parser` in [a file](https://a.test/b), so that it takes every *odd* line too.\n"
    assert render_markdown(item * (60_000 // len(item))).startswith("<ul>")


def test_a_table_of_mostly_missing_cells_stays_text():
    text = "|a" * 300 + "\n" + "|-" * 300 + "\n|" * 300
    assert render_markdown(text) == f"<pre>{text}</pre>"


def test_output_looks_as_it_would_on_a_terminal():
    assert as_on_terminal("\x1b[1;32mok\x1b[0m\r\n10%\r50%\r100%\r\n") == "ok\n100%"


def test_a_tools_input_is_shown_by_name_where_it_has_names():
    assert arguments('{"command": "a\\nb", "flags": ["é"]}') == [("command", "a\nb"), ("flags", '["é"]')]
    assert arguments('{"command": "cut sh…') == arguments("[1]") == []


def test_a_patch_keeps_lines_that_look_like_its_own_heading():
    assert patch({"old_text": "-- a\nb\n", "new_text": "++ a\nb\n"}) == ["--- a", "+++ a", " b"]
