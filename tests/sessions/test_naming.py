"""Names and tags."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kandev.core.errors import Invalid
from kandev_sessions.models import Share
from kandev_sessions.tags import replace_tags, tags_on
from kandev_sessions.titles import clean_description, clean_title
from tests.support.races import Racer
from tests.support.sessions import conversation, recording

pytestmark = pytest.mark.both_databases


def put(client, url, body):
    return client.put(url, json.dumps(body), content_type="application/json")


@pytest.mark.parametrize("make", [recording, conversation])
def test_put_replaces_the_pair_and_answers_with_what_was_stored(api, member, make):
    client, base = api(member), f"/api/sessions/{make(member).pk}"
    url, stored = f"{base}/name", {"title": "Sprint 34", "description": "One\n\n  two\nthree"}
    assert client.get(url).json() == {"title": None, "description": None}
    assert (
        put(client, url, {"title": " Sprint\r\n\t34 ", "description": "\nOne\r\n\r\n  two\rthree ", "x": 1}).json()
        == stored
    )
    assert client.get(url).json() == stored
    assert client.get(base).json().items() >= stored.items()
    assert put(client, url, {"title": "Only"}).json() == {"title": "Only", "description": None}
    for empty in ({}, {"title": " \n", "description": ""}, {"title": None}):
        assert put(client, url, empty).json() == {"title": None, "description": None}


def test_a_name_is_shared_and_a_tag_is_not(api, member, admin):
    session = recording(member)
    Share.objects.create(session=session, user=admin)
    url = f"/api/sessions/{session.pk}"
    for user in (member, admin):
        put(api(user), f"{url}/name", {"title": f"By {user}"})
        put(api(user), f"{url}/tags", {"tags": [str(user)]})
    seen = api(member).get(url).json()
    assert (seen["title"], seen["tags"]) == ("By admin", ["member"])
    assert api(member).get("/api/tags").json() == {"tags": [{"tag": "member", "sessions": 1}]}


def test_a_refusal_has_a_fixed_reason_and_saves_neither_member(api, member):
    client, url = api(member), f"/api/sessions/{recording(member, title='Kept').pk}/name"
    hidden = [f"XYZ{character}XYZ" for character in "\0\a\x1b\x1f\x7f\ud800\u202e\u2066"]
    bad = [{field: value} for field in ("title", "description") for value in [*hidden, 7, True, ["XYZ"], {"XYZ": 1}]]
    for change in [*bad, {"title": "XYZ" * 67}, {"description": "XYZ" + "x" * 3998}, {"description": "XYZ\tXYZ"}]:
        response = put(client, url, {"title": "New", "description": "New"} | change)
        assert (response.status_code, "XYZ" in response.text) == (400, False), change
    for body in ("", "null", '["XYZ"]', '"XYZ"', "{XYZ"):
        response = client.put(url, body, content_type="application/json")
        assert (response.status_code, "XYZ" in response.text) == (400, False), body
    assert client.get(url).json() == {"title": "Kept", "description": None}


@pytest.mark.parametrize(
    "text", ["👩‍👩‍👧 MiXed Case", "می\u200cخواهم", "Cafe\u0301", "\U000e0fff", "<b>&amp;</b>", "😀" * 200]
)
def test_ordinary_text_is_stored_as_it_was_typed(text):
    assert clean_title(f" {text} ") == clean_description(text) == text


def test_the_bounds_apply_after_trimming_and_line_breaks_count_once():
    assert len(clean_description(" " + "x\r\n" * 1999 + "xx ")) == 4000


@given(st.text())
def test_cleaning_twice_changes_nothing(text):
    for clean in (clean_title, clean_description):
        try:
            once = clean(text)
        except Invalid:
            continue
        assert clean(once) == once


def test_tags_are_folded_sorted_and_bounded(api, member):
    client, url = api(member), f"/api/sessions/{recording(member).pk}/tags"
    stored = {"tags": ["café", "nochmal ansehen"]}
    assert put(client, url, {"tags": [" Nochmal  ansehen", "CAFE\u0301", "café"]}).json() == stored
    for bad in ([" "], ["x" * 49], ["a\0"], [1], "a", [str(n) for n in range(21)]):
        assert put(client, url, {"tags": bad}).status_code == 400
    assert client.get(url).json() == stored


def test_two_replacements_at_once_leave_one_set_and_not_both(member):
    session = recording(member)
    first = Racer(lambda: replace_tags(session, member, ["a"]), "INSERT")
    second = Racer(lambda: replace_tags(session, member, ["b"]))
    second.blocks()
    first.result()
    second.result()
    assert tags_on(session, member) == ["b"]
