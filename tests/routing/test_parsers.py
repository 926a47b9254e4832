import contextlib
import json

import pytest
from django.core.exceptions import ValidationError
from hypothesis import given
from hypothesis import strategies as st

from kandev.core.errors import Invalid
from kandev.core.text import UNSTORABLE
from kandev_routing.arr.paths import is_below_root
from kandev_routing.arr.titles import parse_title
from kandev_routing.forms.queue import TypedSeasons
from kandev_routing.forms.setup import WordsField
from kandev_routing.models import MediaRequest
from kandev_routing.payloads import storable_payload
from kandev_routing.seerr import parse_notice
from kandev_routing.seerr_api import parse_request
from kandev_routing.servers import clean_url
from tests.support.fake_arr import CATALOGUES, seerr_notice

TEXT = st.text(st.characters() | st.sampled_from("\0\ud800"), max_size=10)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)
SEGMENT = st.text("ab -é.", min_size=1, max_size=4).filter(lambda name: name.strip(". "))


def damaged(value):
    """The value, with any of its parts replaced by arbitrary JSON."""
    if isinstance(value, dict):
        changes = st.sampled_from(list(value)).flatmap(lambda key: st.tuples(st.just(key), damaged(value[key])))
        return st.lists(changes, max_size=3).map(lambda pairs: value | dict(pairs)) | JSON
    return st.lists(damaged(value[0]), max_size=2) | JSON if value and isinstance(value, list) else JSON


@pytest.mark.parametrize(
    ("path", "root", "below"),
    [
        ("/movies/x", "/movies", True),
        ("/movies/x/", "/movies/", True),
        ("/x", "/", True),
        ("/movies-4k/x", "/movies", False),
        ("/movies/", "/movies", False),
        ("/Movies/x", "/movies", False),
        ("/movies/../tv/x", "/movies", False),
        ("/movies\\x", "/movies", False),
        ("movies/x", "", False),
        ("d:\\movies\\x", "D:\\Movies\\", True),
        ("D:/Movies/x", "D:\\Movies", True),
        ("D:\\x", "D:\\", True),
        ("E:\\Movies\\x", "D:\\Movies", False),
        ("D:\\Movies 4K\\x", "D:\\Movies", False),
        ("D:\\Movies\\..\\x", "D:\\Movies", False),
        ("\\\\NAS\\media\\x", "\\\\nas\\media", True),
        ("\\\\nas\\media2\\x", "\\\\nas\\media", False),
        ("\\\\nas\\media\\", "\\\\nas\\media", False),
        ("/movies/x", "D:\\movies", False),
    ],
)
def test_below_a_root_means_strictly_and_by_segment(path, root, below):
    assert is_below_root(path, root) is below


@given(st.sampled_from([("", "/"), ("C:", "\\"), ("\\\\nas\\share", "\\")]), st.lists(SEGMENT, min_size=1), SEGMENT)
def test_a_child_is_below_its_root_and_a_look_alike_is_not(style, segments, name):
    start, slash = style
    root = slash.join([start, *segments])
    assert is_below_root(root + slash + name, root + slash)
    assert not is_below_root(root + name + slash + name, root)
    assert not is_below_root(root, root)


@given(st.text("ab(1) 千\n", min_size=1).map(str.strip).filter(bool), st.integers(1800, 2999))
def test_a_subject_splits_at_its_last_year(title, year):
    facts = parse_notice(seerr_notice(subject=f"{title} ({year})")).facts
    assert (facts["title"], facts["year"]) == (title, year)


@pytest.mark.parametrize("subject", ["1917", "Blade Runner 2049", "(500) Days of Summer", "(2001)"])
def test_a_subject_needs_no_year(subject):
    facts = parse_notice(seerr_notice(subject=subject)).facts
    assert (facts["title"], facts["year"]) == (subject, None)


@given(damaged(seerr_notice(media_type="tv", seasons="1, 2")).filter(lambda body: isinstance(body, dict)))
def test_any_notice_is_refused_or_makes_a_valid_request(body):
    with contextlib.suppress(Invalid):
        notice = parse_notice(body)
        MediaRequest(seerr_key=notice.key, **notice.facts).clean_fields()
        assert not UNSTORABLE.search(notice.key + notice.facts["title"] + notice.facts["requester"])


@given(damaged(CATALOGUES["sonarr"][0]).filter(lambda item: isinstance(item, dict)))
def test_any_title_from_a_server_can_be_stored(item):
    title = parse_title(item)
    ids = {name: getattr(title, name) for name in ("year", "tmdb_id", "tvdb_id", "imdb_id")}
    MediaRequest(media_type="tv", title="x", **ids).clean_fields()
    assert not UNSTORABLE.search("".join([title.title, title.certification, title.language, *title.genres]))


LISTED = {"id": 1, "status": 2, "type": "tv", "updatedAt": "2026-01-02T03:04:05.000Z", "seasons": [{"seasonNumber": 1}]}
LISTED |= {"media": {"tmdbId": 1396, "tvdbId": 81189, "status": 3}, "requestedBy": {"displayName": "viewer"}}


@given(damaged(LISTED))
def test_any_item_of_seerrs_list_is_passed_over_or_makes_a_valid_request(item):
    if request := parse_request(item):
        MediaRequest(seerr_key=request.key, title="x", **request.facts).clean_fields()
        assert request.changed_at.tzinfo


@given(st.lists(st.text("ab ,;\uff0c千", min_size=1).map(str.strip).filter(bool), unique=True))
def test_a_rules_list_comes_back_from_its_form_as_it_was(words):
    assert WordsField().clean(WordsField().prepare_value(words)) == words


@given(st.text("012-, \N{EN DASH}x\uff13", max_size=12))
def test_any_typed_seasons_are_refused_or_stay_as_they_are_once_clean(typed):
    field = TypedSeasons(required=False)
    with contextlib.suppress(ValidationError):
        seasons = field.clean(typed)
        assert field.clean(field.prepare_value(seasons)) == seasons
    assert field.clean("1, 3 - 5") == [1, 3, 4, 5]


@given(st.dictionaries(TEXT, JSON))
def test_any_payload_becomes_json_that_postgresql_takes(payload):
    copy = storable_payload(payload)
    assert b"\\u0000" not in json.dumps(copy, allow_nan=False, ensure_ascii=False).replace("\\\\", "").encode()
    assert storable_payload(copy) == copy


@given(st.sampled_from(["http://", "HTTPS://", ""]), st.text("a1:/@?#[]. é", max_size=12))
def test_any_address_is_refused_or_stays_as_it_is_once_clean(scheme, rest):
    with contextlib.suppress(Invalid):
        url = clean_url(scheme + rest)
        assert url.startswith(("http://", "https://"))
        assert clean_url(url) == url
