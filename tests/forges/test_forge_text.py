import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kandev_forges.forge_text import BREAK, inert, quoted
from kandev_forges.replies import parse_replies
from kandev_forges.secret_masking import credentials, without_secrets
from kandev_tasks.models import AgentProfile

PIECES = [
    "@",
    "#",
    "!",
    "/",
    "&",
    "<",
    "[",
    "`",
    ">",
    "\n",
    "\r",
    " ",
    "1",
    "a",
    "GH-",
    "Closes ",
    "fix",
    ";",
    "\u2028",
]
WORDS = st.lists(st.sampled_from(PIECES), max_size=20).map("".join)


@pytest.mark.parametrize(
    "marked",
    [
        "Thanks @|ana and (@|team/core), mail ana@example.org",
        "C|loses #|12, f|ixes: team/app#|3 and **R|esolved** !|4",
        "C|losing issue https://forge.example/team/app/-/issues/7 and I|mplements ABC-12",
        "See GH-|5. The prefix is fixed, and so is py3.",
        "|/merge",
        "&|#|64;ana &|commat;ana <|!-- <|b> a < b !|[pixel](https://example.org/p)",
    ],
)
def test_an_agents_words_are_broken_where_a_forge_would_act(marked):
    assert quoted(marked.replace("|", "")) == f"> {marked}".replace("|", BREAK)


@given(WORDS)
def test_quoted_words_read_the_same_and_leave_nothing_to_act_on(text):
    lines = quoted(text).split("\n")
    assert all(line == ">" or line.startswith("> ") for line in lines)
    words = "\n".join(line[2:] for line in lines)
    assert words.replace(BREAK, "").split() == text.split()
    assert not re.search(r"(?m)(?<![a-z0-9])@[^\s\u200b]|[#!]\d|\bGH-\d|^ */|<[a-z!]|!\[|\r", words)


@given(WORDS)
def test_a_message_that_was_made_inert_is_not_rewritten_again(text):
    assert (inert(inert(text)), inert(text).replace(BREAK, "")) == (inert(text), text)


def test_an_ordinary_commit_message_is_left_alone():
    message = "Fix py3 & <b>\n\nAs in #12.\n\nCo-authored-by: Agent <agent@example.org>"
    assert inert(message) == message


@pytest.mark.parametrize(
    ("answers", "replies"),
    [
        (
            ["Done.\nReply to comment 3: Renamed.\n\nIt is `b`.\nReply to comment 4: No."],
            {3: "Renamed.\n\nIt is `b`.", 4: "No."},
        ),
        (["- **Reply to comment 3:** Yes\n2. **Reply to Comment #4 (app.py)**: No"], {3: "Yes", 4: "No"}),
        (["### Reply to comment 3\nYes"], {3: "Yes"}),
        (["Reply to comment 3: First", "Reply to comment 3: Second", "Reply to comment 3:"], {3: "Second"}),
        (['Begin each with "Reply to comment N:", as in Reply to comment 3: this'], {}),
    ],
)
def test_replies_are_found_in_the_agents_answers(answers, replies):
    assert parse_replies(answers) == replies


@given(st.dictionaries(st.integers(1, 10**9), WORDS.map(lambda text: f"a{text}a"), max_size=4))
def test_replies_in_the_form_that_was_asked_for_come_back_whole(replies):
    assert parse_replies(["\n".join(f"Reply to comment {key}: {text}" for key, text in replies.items())]) == replies


def test_each_kind_of_secret_is_masked(db, settings, monkeypatch, tmp_path):
    login = tmp_path / ".codex/auth.json"
    login.parent.mkdir()
    login.write_text('{"tokens": {"access_token": "of-a-login", "kind": "subscription"}}')
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SOME_API_KEY", "of-the-server")
    env = {"MODE": "production", "DB": "postgres://me:in-an-address@db", "CONFIG": '{"a": {"apiKey": "in-a-setting"}}'}
    AgentProfile.objects.create(name="Agent", env=env | {"DEBUG": "true"})
    text = f"of-a-login of-the-server production in-an-address in-a-setting {settings.SECRET_KEY} true subscription"
    assert without_secrets(text) == "••• " * 6 + "true subscription"
    assert "production" not in credentials()
