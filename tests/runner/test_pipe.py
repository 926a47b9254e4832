"""The parser of an agent's output."""

import json

from hypothesis import given
from hypothesis import strategies as st

from kandev_runner.pipe import parse_line

awkward = st.text(st.sampled_from("a\0\ud83d\n😀"))
plain = st.text(st.characters(codec="utf-8", exclude_characters="\0"))


def values(text, numbers):
    leaves = st.none() | st.booleans() | st.integers() | numbers | text
    return st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(text, inner), max_leaves=8)


def line_of(params):
    return json.dumps({"jsonrpc": "2.0", "params": params}).encode()


@given(values(plain, st.floats(allow_nan=False, allow_infinity=False)))
def test_a_clean_message_comes_through_unchanged(params):
    assert parse_line(line_of(params) + b"\r\n") == {"jsonrpc": "2.0", "params": params}


@given(values(awkward, st.floats()))
def test_any_message_can_be_stored(params):
    message = parse_line(line_of(params))
    assert message["jsonrpc"] == "2.0"
    assert b"\\u0000" not in json.dumps(message, allow_nan=False, ensure_ascii=False).encode()


@given(st.binary() | values(plain, st.floats()).map(lambda value: json.dumps(value).encode()))
def test_anything_else_is_passed_over(line):
    assert parse_line(line) is None


junk = st.sampled_from(
    ["", "\x1b]0;title\x07", "progress 50%... ", "\r\x1b[K", "\ufeff", '{"id": 1} ', '{"cut', "[", "é"]
)


@given(st.lists(junk, max_size=5), values(plain, st.floats(allow_nan=False, allow_infinity=False)), junk)
def test_a_message_is_found_beside_what_was_printed_with_no_line_break(before, params, after):
    line = "".join(before).encode() + line_of(params) + after.encode()
    assert parse_line(line) == {"jsonrpc": "2.0", "params": params}


def test_a_message_inside_a_line_of_a_log_is_none():
    assert parse_line(b'{"level": "debug", "sent": %s}' % line_of(1)) is None
