"""Whatever a server does, classify gives one fixed reason and repeats nothing that the server said."""

import gzip
import logging

import pytest

from kandev_routing.arr.transport import MAX_BODY
from kandev_routing.intake import add_request
from kandev_routing.libraries import save_library
from kandev_routing.models import Classification, Library
from kandev_routing.reasons import Reason
from kandev_routing.servers import save_server
from tests.support.fake_arr import API_KEY, PROVIDER_TEXT, Reply, refusal

HTML = f"<html>{PROVIDER_TEXT} {API_KEY}</html>".encode()
PADDED = b"[" + b" " * MAX_BODY + b"]"


@pytest.fixture
def reason_for(post_classify, rest, caplog):
    """Classifies, checks what holds for every outcome, and returns the reason."""
    caplog.set_level(logging.DEBUG, "kandev_routing")

    def run(request, library):
        response = post_classify(request, library)
        assert response.status_code == 200
        routing = response.json()["routing"]
        reason, arrived = routing["reason"], routing["reason"] in ("routed", "already_in_arr")
        assert routing == {
            "attempted": reason not in ("no_mapping", "missing_arr_id", "config_missing_or_inactive"),
            "routed": arrived,
            "arrType": library.server and library.server.kind,
            "reason": reason,
            "error": None if arrived else Reason(reason).label,
            "recorded": True,
        }
        stored = Classification.objects.values().get(request=request)
        assert stored["routing"] == reason
        everything = f"{response.text} {stored} {rest.get('/api/routing/history').text} {caplog.text}"
        assert PROVIDER_TEXT not in everything
        assert API_KEY not in everything
        return reason

    return run


def series(**fields):
    return add_request(media_type="tv", title="Breaking Bad", **fields)


def test_a_movie_is_read_added_once_and_read_again(reason_for, matrix, library_on, radarr):
    library = library_on(radarr, tags=[2], minimum_availability="inCinemas", search_on_add=False)
    assert reason_for(matrix, library) == "routed"
    assert radarr.methods == ["GET", "POST", "GET"]
    assert radarr.calls[0].query == radarr.calls[2].query == {"tmdbId": "603"}
    assert radarr.posts[0].body == {
        "tmdbId": 603,
        "title": "The Matrix",
        "qualityProfileId": 4,
        "rootFolderPath": "/movies",
        "monitored": True,
        "tags": [2],
        "minimumAvailability": "inCinemas",
        "addOptions": {"searchForMovie": False, "monitor": "movieOnly"},
    }


def test_a_bad_key_stops_before_the_add(reason_for, matrix, movies, radarr):
    radarr.api_key = "another"
    assert reason_for(matrix, movies) == "arr_unauthorized"
    assert radarr.methods == ["GET"]


def test_a_missing_url_base_is_not_followed(reason_for, matrix, library_on, fake):
    radarr = fake("radarr", url_base="/radarr")
    library = library_on(radarr)
    save_server(library.server, url=radarr.origin)
    assert reason_for(matrix, library) == "arr_unreachable"
    assert radarr.methods == ["GET"]


def test_a_server_that_is_starting_up_is_not_asked_twice(reason_for, matrix, movies, radarr):
    radarr.starting = True
    assert reason_for(matrix, movies) == "arr_unreachable"
    assert radarr.methods == ["GET"]


def test_a_server_that_is_down_is_unreachable(reason_for, matrix, movies, radarr):
    radarr.close()
    assert reason_for(matrix, movies) == "arr_unreachable"


@pytest.mark.parametrize(
    "reply",
    [
        pytest.param(Reply(200, HTML, {"Content-Type": "text/html"}), id="HTML"),
        pytest.param(Reply(200, PADDED), id="huge"),
        pytest.param(Reply(200, gzip.compress(PADDED), {"Content-Encoding": "gzip"}), id="huge once unpacked"),
        pytest.param(Reply(200, b"[" * 100_000), id="deep"),
        pytest.param(Reply(200, b"[]", {"Content-Length": 99}), id="cut short"),
        pytest.param(Reply(200, [], trickle="body"), id="trickling body"),
        pytest.param(Reply(200, [], trickle="headers"), id="trickling headers"),
        pytest.param(Reply(404, []), id="404"),
        pytest.param(Reply(200, {"message": PROVIDER_TEXT}), id="no array"),
        pytest.param(Reply(200, [{"id": 1, "tmdbId": 604, "path": "/movies/x"}]), id="another title"),
        pytest.param(Reply(200, [{"tmdbId": 603, "path": "/movies/x"}]), id="no id"),
        pytest.param(Reply(200, [{"id": True, "tmdbId": 603, "path": "/movies/x"}]), id="true for an id"),
        pytest.param(Reply(200, [{"id": 1, "tmdbId": 603}]), id="no path"),
    ],
)
def test_a_first_read_that_is_unusable_stops_before_the_add(reason_for, matrix, movies, radarr, short_deadline, reply):
    if reply.trickle:
        short_deadline("GET")
    radarr.script("GET", "movie", reply)
    assert reason_for(matrix, movies) == "arr_unreachable"
    assert radarr.methods == ["GET"]


@pytest.mark.parametrize(
    ("reply", "took_effect", "reason"),
    [
        pytest.param(Reply(201, {"id": 7, "tmdbId": 603, "path": "/movies/x"}), False, "arr_add_failed", id="hollow"),
        pytest.param(Reply(500, HTML), False, "arr_add_failed", id="500 before"),
        pytest.param(Reply(500, HTML), True, "routed", id="500 after"),
        pytest.param(Reply(408), True, "routed", id="408 after"),
        pytest.param(Reply(201, PADDED), True, "routed", id="huge answer"),
        pytest.param(refusal("MovieExistsValidator"), True, "already_in_arr", id="duplicate"),
        pytest.param(Reply(409, {"message": PROVIDER_TEXT}), True, "already_in_arr", id="duplicate in a race"),
        pytest.param(refusal("MovieExistsValidator"), False, "arr_add_failed", id="duplicate of nothing"),
    ],
)
def test_only_the_second_read_confirms(reason_for, matrix, movies, radarr, reply, took_effect, reason):
    radarr.script("POST", "movie", reply, after_effect=took_effect)
    assert reason_for(matrix, movies) == reason
    assert radarr.methods == ["GET", "POST", "GET"]


@pytest.mark.parametrize(("took_effect", "reason"), [(True, "routed"), (False, "still_working")])
def test_an_add_that_times_out_is_read_and_not_resent(
    reason_for, matrix, movies, radarr, short_deadline, took_effect, reason
):
    short_deadline("POST")
    radarr.hold("POST", "movie", after_effect=took_effect)
    assert reason_for(matrix, movies) == reason
    assert radarr.methods == ["GET", "POST", "GET"]


def test_an_add_that_cannot_be_read_back_is_not_called_routed(reason_for, matrix, movies, radarr):
    radarr.script("GET", "movie", None, Reply(503))
    assert reason_for(matrix, movies) == "arr_unreachable"
    assert radarr.methods == ["GET", "POST", "GET"]


def test_a_taken_folder_is_final_and_no_duplicate(reason_for, matrix, movies, radarr):
    radarr.has(129, "/movies/The Matrix (1999)")
    assert reason_for(matrix, movies) == "arr_add_failed"
    assert radarr.methods == ["GET", "POST"]


def test_a_key_refused_at_the_add_is_final(reason_for, matrix, movies, radarr):
    radarr.script("POST", "movie", Reply(401))
    assert reason_for(matrix, movies) == "arr_unauthorized"
    assert radarr.methods == ["GET", "POST"]


@pytest.mark.parametrize(
    ("path", "reason"), [("/movies/The Matrix", "already_in_arr"), ("/movies-4k/The Matrix", "wrong_folder")]
)
def test_a_title_that_is_there_is_verified_and_left_alone(reason_for, matrix, movies, radarr, path, reason):
    radarr.has(603, path)
    assert reason_for(matrix, movies) == reason
    assert radarr.methods == ["GET"]


def test_a_duplicate_in_a_look_alike_root_is_the_wrong_folder(reason_for, matrix, movies, radarr):
    radarr.has(603, "/movies-4k/The Matrix")
    radarr.script("GET", "movie", Reply(200, []))
    assert reason_for(matrix, movies) == "wrong_folder"
    assert radarr.methods == ["GET", "POST", "GET"]


@pytest.mark.parametrize("root", ["D:\\Movies\\", "\\\\nas\\media\\Movies"])
def test_windows_paths_are_understood(reason_for, matrix, library_on, fake, root):
    radarr = fake("radarr", roots=[root])
    library = library_on(radarr)
    assert reason_for(matrix, library) == "routed"
    radarr.has(129, root.rstrip("\\") + " 4K\\Spirited Away")
    assert reason_for(add_request(media_type="movie", title="Spirited Away", tmdb_id=129), library) == "wrong_folder"


def test_a_library_without_a_server_saves_the_choice_alone(reason_for, matrix):
    assert reason_for(matrix, save_library(Library(), name="Shelf", media_type="movie")) == "no_mapping"


def test_a_server_that_is_switched_off_is_not_called(reason_for, matrix, movies, radarr):
    save_server(movies.server, is_active=False)
    assert reason_for(matrix, movies) == "config_missing_or_inactive"
    assert radarr.calls == []


def test_a_movie_is_found_by_its_imdb_id_but_never_by_its_name(reason_for, movies, radarr):
    assert reason_for(add_request(media_type="movie", title="The Matrix"), movies) == "missing_arr_id"
    assert radarr.calls == []
    assert reason_for(add_request(media_type="movie", title="?", imdb_id="tt0133093"), movies) == "routed"
    assert list(radarr.titles) == [603]


def test_a_whole_series_is_added_with_the_librarys_options(reason_for, library_on, sonarr):
    library = library_on(sonarr, monitor="firstSeason", series_type="anime")
    assert reason_for(series(tvdb_id=81189), library) == "routed"
    assert [call.body for call in sonarr.posts] == [
        {
            "tvdbId": 81189,
            "title": "Breaking Bad",
            "qualityProfileId": 4,
            "rootFolderPath": "/tv",
            "monitored": True,
            "tags": [],
            "seriesType": "anime",
            "seasonFolder": True,
            "seasons": [{"seasonNumber": number, "monitored": number > 0} for number in range(6)],
            "monitorNewItems": "none",
            "addOptions": {"monitor": "firstSeason", "searchForMissingEpisodes": True},
        }
    ]


def test_chosen_seasons_alone_are_monitored(reason_for, shows, sonarr):
    assert reason_for(series(tvdb_id=81189, seasons=[4, 2]), shows) == "routed"
    assert "monitor" not in sonarr.posts[0].body["addOptions"]
    flags = [season["monitored"] for season in sonarr.titles[81189]["seasons"]]
    assert flags == [False, False, True, False, True, False]
    assert sonarr.titles[81189]["monitorNewItems"] == "none"


def test_a_library_that_wants_everything_gets_future_seasons_too(reason_for, shows, sonarr):
    assert reason_for(series(tvdb_id=81189), shows) == "routed"
    assert sonarr.titles[81189]["monitorNewItems"] == "all"


@pytest.mark.parametrize(
    ("fields", "seasons", "reason"),
    [
        ({}, [1, 2], "already_in_arr"),
        ({}, [0, 1], "seasons_not_monitored"),
        ({"monitored": False}, [1], "seasons_not_monitored"),
    ],
)
def test_a_series_that_is_there_must_monitor_the_chosen_seasons(
    reason_for, library_on, sonarr, fields, seasons, reason
):
    sonarr.has(81189, "/tv/Breaking Bad", **fields)
    shows = library_on(sonarr, monitor_existing=False)
    assert reason_for(series(tvdb_id=81189, seasons=seasons), shows) == reason
    assert sonarr.methods == ["GET"]


def test_a_season_that_sonarr_does_not_know_is_no_success(reason_for, shows):
    assert reason_for(series(tvdb_id=81189, seasons=[1, 9]), shows) == "season_not_listed"


@pytest.mark.parametrize(
    ("ids", "reason"),
    [
        ({}, "missing_tvdb_id"),
        ({"tmdb_id": 7}, "missing_tvdb_id"),
        ({"tvdb_id": 7}, "lookup_no_series"),
        ({"tmdb_id": 1396}, "routed"),
        ({"tmdb_id": 7, "imdb_id": "tt0903747"}, "routed"),
    ],
)
def test_a_series_without_a_tvdb_id_is_looked_up_by_its_other_ids(reason_for, shows, sonarr, ids, reason):
    assert reason_for(series(**ids), shows) == reason
    assert len(sonarr.posts) == (reason == "routed")


def test_sonarr_3_gets_a_language_profile_and_its_guesses_are_ignored(reason_for, library_on, fake):
    sonarr = fake("sonarr", version="3.0.10.1567")
    library = library_on(sonarr)
    assert reason_for(series(tmdb_id=1396), library) == "missing_tvdb_id"
    assert reason_for(series(tvdb_id=81189), library) == "routed"
    assert [call.body["languageProfileId"] for call in sonarr.posts] == [2]


def test_a_bug_in_the_adapter_still_reports_the_saved_choice(reason_for, matrix, movies, monkeypatch):
    def broken(request):
        raise RuntimeError(f"{PROVIDER_TEXT} {API_KEY}")

    monkeypatch.setattr("kandev_routing.arr.client.exchange", broken)
    assert reason_for(matrix, movies) == "unexpected_error"
