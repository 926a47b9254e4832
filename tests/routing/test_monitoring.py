"""Titles that the server already has: routed means that they will be fetched."""

import pytest
from django.utils import timezone

from kandev.core import events
from kandev_routing.attention import needing_attention
from kandev_routing.classification import classify
from kandev_routing.errors import NothingToMonitor
from kandev_routing.history import record_check
from kandev_routing.intake import add_request
from kandev_routing.models import Classification
from kandev_routing.monitors import monitor, monitor_later
from kandev_routing.sender import claim_work, send_claimed
from tests.support.fake_arr import Reply
from tests.support.races import Racer

SERIES, PATH = 81189, "/tv/Breaking Bad"


@pytest.fixture
def library_on(library_on):
    """Most of these tests press Monitor themselves."""
    return lambda arr, name="Library", **fields: library_on(arr, name, **{"monitor_existing": False} | fields)


@pytest.fixture
def unmonitored(matrix, movies, radarr, operator):
    radarr.has(603, "/movies/The Matrix", monitored=False)
    return classify(matrix.pk, movies.pk, operator).classification


@pytest.fixture
def ask_for(operator):
    def ask(library, *seasons):
        request = add_request(media_type="tv", title="Breaking Bad", tvdb_id=SERIES, seasons=seasons)
        return classify(request.pk, library.pk, operator)

    return ask


def standing():
    past = Classification.objects.with_latest_reason().first()
    return past.state, past.latest_reason


def episodes_on(sonarr):
    return [each["seasonNumber"] for each in sonarr.episodes[SERIES] if each["monitored"]]


@pytest.mark.parametrize(
    ("fields", "wanted", "reason"),
    [
        ({}, "movieOnly", "not_monitored"),
        ({"hasFile": True}, "movieOnly", "already_in_arr"),
        ({"movieFileId": 7}, "movieOnly", "already_in_arr"),
        ({}, "none", "left_unmonitored"),
        ({"hasFile": True}, "none", "already_in_arr"),
    ],
)
def test_an_unmonitored_movie_is_not_routed(matrix, library_on, radarr, operator, fields, wanted, reason):
    radarr.has(603, "/movies/The Matrix", monitored=False, **fields)
    routing = classify(matrix.pk, library_on(radarr, monitor=wanted).pk, operator)
    assert (routing.reason, record_check(routing.classification, operator).reason) == (reason, reason)
    assert radarr.writes == []


@pytest.mark.parametrize(
    ("fields", "on_disk", "wanted", "seasons", "reason"),
    [
        ({"monitored": False}, False, "all", (), "not_monitored"),
        ({"monitored": False}, False, "none", (), "left_unmonitored"),
        ({"monitors": []}, False, "none", (), "left_unmonitored"),
        ({"monitored": False}, False, "none", (1,), "seasons_not_monitored"),
        ({"monitored": False}, True, "all", (), "not_monitored"),
        ({"monitored": False, "ended": True}, True, "all", (), "already_in_arr"),
        ({"monitored": False, "monitors": []}, True, "all", (2,), "already_in_arr"),
        ({"monitors": [1]}, False, "all", (), "seasons_not_monitored"),
        ({"monitors": [1]}, False, "firstSeason", (), "already_in_arr"),
        ({"monitors": [1]}, False, "latestSeason", (), "seasons_not_monitored"),
        ({"monitors": [1]}, False, "all", (1, 9), "season_not_listed"),
    ],
)
def test_a_series_must_monitor_what_it_lacks(ask_for, library_on, sonarr, fields, on_disk, wanted, seasons, reason):
    sonarr.has(SERIES, PATH, **fields)
    for episode in sonarr.episodes[SERIES]:
        episode["hasFile"] = on_disk
    assert ask_for(library_on(sonarr, monitor=wanted), *seasons).reason == reason
    assert sonarr.writes == []


def test_monitor_turns_a_movie_on_and_searches_once(rest, unmonitored, radarr):
    before, route = dict(radarr.titles[603]), f"/api/routing/history/{unmonitored.pk}"
    seen = rest.post(f"{route}/monitor").json()
    assert (seen["action"], seen["reason"], seen["routed"]) == ("monitor", "monitored", True)
    assert rest.post(f"{route}/monitor").status_code == 409
    assert radarr.writes == [
        ("movie/editor", {"movieIds": [1], "monitored": True}),
        ("command", {"name": "MoviesSearch", "movieIds": [1]}),
    ]
    assert radarr.titles[603] == before | {"monitored": True}
    entry = rest.get(route).json()
    assert (entry["state"], entry["routing"], entry["last_check"]) == ("routed", "not_monitored", seen)


def test_an_unreleased_movie_is_monitored_without_a_search(unmonitored, radarr, operator):
    radarr.titles[603]["isAvailable"] = False
    assert monitor(unmonitored, operator).reason == "monitored"
    assert [route for route, _ in radarr.writes] == ["movie/editor"]


def test_a_library_that_monitors_nothing_is_neither_routed_nor_trouble(
    matrix, library_on, radarr, operator, monkeypatch
):
    told = []
    monkeypatch.setattr(events, "listeners", [told.append])
    routing = classify(matrix.pk, library_on(radarr, monitor="none", monitor_existing=True).pk, operator)
    assert (routing.routed, routing.message) == (
        False,
        "The Matrix (1999): saved to Library, which does not monitor it.",
    )
    assert (radarr.titles[603]["monitored"], told, needing_attention(operator)) == (False, [], [])
    assert monitor(routing.classification, operator).reason == "monitored"
    assert record_check(routing.classification, operator).routed


@pytest.mark.parametrize(
    ("seasons", "reason"), [((3,), "monitored"), ((3, 4), "monitored"), ((3, 9), "season_not_listed")]
)
def test_monitor_turns_on_later_seasons_alone(ask_for, shows, sonarr, operator, seasons, reason):
    sonarr.has(SERIES, PATH, monitors=[1])
    assert monitor(ask_for(shows, *seasons).classification, operator).reason == reason
    expected = [1, *(number for number in seasons if number != 9)]
    assert [each["seasonNumber"] for each in sonarr.titles[SERIES]["seasons"] if each["monitored"]] == expected
    assert episodes_on(sonarr) == sorted(expected * 2)
    assert [route for route, _ in sonarr.writes[:2]] == ["seasonpass", "episode/monitor"]
    searches = [{"name": "SeasonSearch", "seriesId": 1, "seasonNumber": number} for number in expected[1:]]
    assert [body for _, body in sonarr.writes[2:]] == searches


def test_a_season_that_is_on_is_not_routed_while_its_episodes_are_off(ask_for, shows, sonarr, operator):
    sonarr.has(SERIES, PATH, monitors=[1])
    watched, deleted = (each for each in sonarr.episodes[SERIES] if each["seasonNumber"] == 1)
    watched |= {"monitored": False, "hasFile": True}
    deleted |= {"monitored": False}
    routing = ask_for(shows, 1)
    assert (routing.reason, monitor(routing.classification, operator).reason) == ("seasons_not_monitored", "monitored")
    assert sonarr.writes[0] == ("episode/monitor", {"episodeIds": [deleted["id"]], "monitored": True})


@pytest.mark.parametrize("search", [True, False])
def test_a_library_can_make_it_part_of_routing(ask_for, library_on, sonarr, search):
    library = library_on(sonarr, monitor_existing=True, search_on_add=search)
    assert [ask_for(library, number).reason for number in (1, 2, 2)] == ["routed", "monitored", "already_in_arr"]
    assert episodes_on(sonarr) == [1, 1, 2, 2]
    assert [route for route, _ in sonarr.writes].count("command") == search


def test_a_title_that_has_moved_or_gone_is_left_alone(unmonitored, radarr, operator):
    radarr.titles[603]["path"] = "/kids/The Matrix"
    assert monitor(unmonitored, operator).reason == "wrong_folder"
    unmonitored.observations.all().delete()
    radarr.titles.clear()
    assert monitor(unmonitored, operator).reason == "not_in_arr"
    assert radarr.writes == []


@pytest.mark.parametrize(
    ("call", "replies", "state", "reason", "writes"),
    [
        ("GET movie", [Reply(503)], "failed", "not_monitored", 0),
        ("PUT movie/editor", [Reply(400)], "failed", "monitor_refused", 1),
        ("PUT movie/editor", [Reply(202)], "failed", "monitor_refused", 1),
        ("PUT movie/editor", [Reply(504)], "unconfirmed", "still_working", 1),
        ("GET movie", [None, Reply(503)], "unconfirmed", "unexpected_error", 1),
        ("POST command", [Reply(500)], "failed", "search_not_started", 2),
    ],
)
def test_only_the_read_confirms_and_nothing_is_sent_again(
    unmonitored, radarr, operator, monkeypatch, call, replies, state, reason, writes
):
    told = []
    monkeypatch.setattr(events, "listeners", [told.append])
    radarr.script(*call.split(), *replies)
    monitor(unmonitored, operator)
    assert (standing(), len(radarr.writes)) == ((state, reason), writes)
    assert [each.event for each in told] == ["routing_failed"]


def test_two_presses_make_one_attempt(unmonitored, radarr, operator):
    first = Racer(lambda: monitor(unmonitored, operator), pause_at="UPDATE .kandev_routing_classification")
    second = Racer(lambda: monitor(unmonitored, operator))
    blocked = second.blocks()
    assert first.result().routed
    with pytest.raises(NothingToMonitor):
        second.result()
    assert blocked
    assert len(radarr.writes) == 2


def test_an_attempt_that_was_cut_off_is_unconfirmed_until_a_later_check(unmonitored, radarr, operator):
    monitor_later(unmonitored, operator)
    assert claim_work([]) == unmonitored
    assert claim_work([]) is None
    assert record_check(Classification.objects.get(), operator).reason == "still_working"
    assert standing() == ("unconfirmed", "manual_routing_pending")
    Classification.objects.update(busy_until=timezone.now())
    assert record_check(Classification.objects.get(), operator).reason == "not_monitored"
    assert radarr.writes == []
    monitor_later(unmonitored, operator)
    send_claimed(claim_work([]))
    assert standing() == ("routed", "monitored")
