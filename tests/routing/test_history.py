from datetime import timedelta

import pytest
from django.utils import timezone

from kandev_routing.attention import needing_attention
from kandev_routing.automation import apply_rules, claim_request
from kandev_routing.classification import classify, classify_later, save_choice
from kandev_routing.history import record_check, reprocess
from kandev_routing.intake import add_request
from kandev_routing.libraries import delete_library, save_library
from kandev_routing.models import Classification, MediaRequest, Server
from kandev_routing.sender import claim_work, send_claimed
from kandev_routing.servers import delete_server, save_server
from tests.support.fake_arr import Reply
from tests.support.forms import browser_of
from tests.support.races import Racer

pytestmark = pytest.mark.both_databases


@pytest.fixture
def unconfirmed(matrix, movies, operator):
    return save_choice(matrix.pk, movies.pk, operator)[0]


def states(rest):
    listed = {
        state: [entry["state"] for entry in rest.get(f"/api/routing/history?state={state}").json()["history"]]
        for state in ("routed", "failed", "unconfirmed")
    }
    assert all(set(found) <= {state} for state, found in listed.items())
    return [state for found in listed.values() for state in found]


def test_history_lists_who_chose_what_and_when(rest, unconfirmed, matrix, movies):
    page = rest.get("/api/routing/history").json()
    (entry,) = page.pop("history")
    assert page == {"total": 1, "limit": 20, "offset": 0}
    assert entry == rest.get(f"/api/routing/history/{unconfirmed.pk}").json()
    assert {
        "task_id": matrix.pk,
        "library_id": movies.pk,
        "operator": "member",
        "method": "manual_classification",
        "routing": "manual_routing_pending",
        "state": "unconfirmed",
        "recorded_at": unconfirmed.recorded_at.isoformat(),
    }.items() <= entry.items()


@pytest.mark.parametrize(
    ("path", "starting", "reason", "state"),
    [
        ("/movies/x", False, "already_in_arr", "routed"),
        ("/kids/x", False, "wrong_folder", "failed"),
        (None, False, "not_in_arr", "failed"),
        ("/movies/x", True, "arr_unreachable", "unconfirmed"),
    ],
)
def test_a_check_is_one_read_kept_beside_the_record(rest, unconfirmed, radarr, path, starting, reason, state):
    if path:
        radarr.has(603, path)
    radarr.starting = starting
    before = Classification.objects.values().get()
    seen = rest.post(f"/api/routing/history/{unconfirmed.pk}/check").json()
    assert (seen["reason"], seen["routed"]) == (reason, state == "routed")
    assert radarr.methods == ["GET"]
    assert Classification.objects.values().get() == before
    assert rest.get(f"/api/routing/history/{unconfirmed.pk}").json()["last_check"] == seen
    assert states(rest) == [state]


def test_a_check_asks_the_server_and_folder_that_were_used(rest, unconfirmed, movies, radarr, fake):
    other = fake("radarr")
    server = save_server(Server(), name="Other", kind="radarr", url=other.url, api_key=other.api_key)
    save_library(movies, server=server, root_folder_path="/kids")
    radarr.has(603, "/movies/x")
    assert rest.post(f"/api/routing/history/{unconfirmed.pk}/check").json()["routed"]


def test_a_check_reuses_the_id_that_a_lookup_supplied(shows, sonarr, operator):
    classify(add_request(media_type="tv", title="Breaking Bad", tmdb_id=1396).pk, shows.pk, operator)
    sonarr.calls.clear()
    assert record_check(Classification.objects.get(), operator).routed
    assert [call.query for call in sonarr.calls] == [{"tvdbId": "81189"}]


def test_history_outlives_its_library_and_server(rest, unconfirmed, movies):
    delete_library(movies)
    delete_server(movies.server)
    assert rest.post(f"/api/routing/history/{unconfirmed.pk}/check").json()["reason"] == "config_missing_or_inactive"
    assert rest.get("/api/routing/history").json()["history"][0]["library_name"] == "Movies"


def test_a_check_during_the_add_does_not_outrank_its_outcome(rest, matrix, movies, operator, radarr):
    gate = radarr.hold("POST", "movie")
    racer = Racer(lambda: classify(matrix.pk, movies.pk, operator))
    gate.wait_for()
    assert record_check(Classification.objects.get(), operator).reason == "still_working"
    assert (states(rest), attention(operator)) == (["unconfirmed"], [])
    gate.open()
    assert racer.result().recorded
    assert "may still be working" not in browser_of(operator).get("/routing/history").text
    assert states(rest) == ["routed"]


def test_an_unanswered_add_says_so_and_is_not_called_failed_while_it_may_yet_land(
    rest, post_classify, matrix, movies, radarr
):
    radarr.script("POST", "movie", Reply(504))
    answer = post_classify(matrix, movies).json()
    assert "may still be working" in answer["routing"]["error"]
    assert "may still be working" in Classification.objects.with_latest_reason().get().latest_explanation
    route = f"/api/routing/history/{answer['classificationId']}/check"
    assert (rest.post(route).json()["reason"], states(rest)) == ("still_working", ["unconfirmed"])
    Classification.objects.update(busy_until=timezone.now())
    assert (rest.post(route).json()["reason"], states(rest)) == ("not_in_arr", ["failed"])


@pytest.mark.parametrize(
    "correction", [{"tmdb_id": 129}, {"imdb_id": "tt0245429"}, {"tmdb_id": 603, "imdb_id": "tt0245429"}]
)
def test_a_corrected_id_decides_the_title_and_its_name(rest, unconfirmed, movies, radarr, operator, correction):
    route = f"/api/routing/history/{unconfirmed.pk}"
    assert rest.get(f"{route}/resolve", correction).json()["title"]["title"] == "Spirited Away"
    assert rest.get(f"{route}/resolve", {"tmdb_id": 7}).json() == {"title": None}
    again = rest.post(f"{route}/reprocess", correction).json()["id"]
    apply_rules(claim_request())
    assert classify(again, movies.pk, operator).message == "Spirited Away (2001): saved and routed to Movies."
    assert list(radarr.titles) == [129]


def test_reprocessing_twice_makes_one_request_which_the_record_names(rest, unconfirmed):
    first = Racer(lambda: reprocess(unconfirmed), pause_at="INSERT INTO .kandev_routing_mediarequest")
    second = Racer(lambda: reprocess(unconfirmed, tmdb_id=129))
    second.blocks()
    assert first.result() == second.result()
    waiting = MediaRequest.objects.get(status="pending")
    assert waiting.tmdb_id == 129
    assert rest.get(f"/api/routing/history/{unconfirmed.pk}").json()["reprocessed_as"] == [waiting.pk]


def test_no_title_is_reprocessed_while_an_add_of_it_may_yet_land(rest, matrix, movies, radarr, operator):
    radarr.script("POST", "movie", Reply(400), Reply(504))
    failed = classify(matrix.pk, movies.pk, operator).classification
    later = classify_later(reprocess(failed).pk, movies.pk, operator).classification

    def answers():
        return [rest.post(f"/api/routing/history/{past.pk}/reprocess").status_code for past in (later, failed)]

    browser, page = browser_of(operator), f"/routing/history/{later.pk}"
    assert answers() == [409, 409]
    assert "once the server has finished" in browser.get(page).text
    assert browser.post(page, {"tmdb_id": 603}).status_code == 409
    send_claimed(claim_work([]))
    assert answers() == [409, 409]
    Classification.objects.update(busy_until=timezone.now())
    assert answers() == [201, 201]


def test_reprocess_takes_over_a_request_that_already_waits_for_the_title(unconfirmed):
    waiting = add_request(media_type="movie", title="The Matrix", tmdb_id=603)
    assert reprocess(unconfirmed) == waiting == unconfirmed.successor


def test_reprocess_queues_a_corrected_copy_and_leaves_the_past_alone(rest, post_classify, shows, sonarr):
    sent = {"media_type": "tv", "title": "Breaking Bad", "seasons": [2], "routing": "routed"}
    first = MediaRequest.objects.get(pk=rest.post("/api/queue/tasks", sent).json()["id"])
    past = post_classify(first, shows).json()["classificationId"]
    before = Classification.objects.values().get(), MediaRequest.objects.values().get()

    assert rest.post(f"/api/routing/history/{past}/reprocess", {"imdb_id": "903747"}).status_code == 400
    response = rest.post(f"/api/routing/history/{past}/reprocess", {"tvdb_id": 81189})
    again = response.json()
    assert (response.status_code, again["status"], again["tvdb_id"], again["seasons"]) == (201, "pending", 81189, [2])
    assert "routing" not in again["payload"]
    assert sonarr.calls == []
    assert post_classify(MediaRequest(pk=again["id"]), shows).json()["routing"]["routed"]
    assert (Classification.objects.values().get(pk=past), MediaRequest.objects.values().get(pk=first.pk)) == before


@pytest.mark.parametrize(
    ("add", "second_read", "state"),
    [
        pytest.param(None, Reply(503), "unconfirmed", id="not read back"),
        pytest.param(Reply(504), None, "unconfirmed", id="a proxy gave up"),
        pytest.param(Reply(500), None, "failed", id="answered, and not there"),
    ],
)
def test_an_add_that_may_have_worked_is_not_called_failed(
    rest, post_classify, matrix, movies, radarr, add, second_read, state
):
    radarr.script("POST", "movie", add)
    radarr.script("GET", "movie", None, second_read)
    answer = post_classify(matrix, movies).json()
    assert (answer["state"], answer["routing"]["routed"], answer["routing"]["recorded"]) == (state, False, True)
    assert states(rest) == [state]
    radarr.has(603, "/movies/x")
    rest.post(f"/api/routing/history/{answer['classificationId']}/check")
    assert states(rest) == ["routed"]


def attention(user):
    return [(item.title, item.reason) for item in needing_attention(user)]


@pytest.mark.parametrize("remedy", [record_check, lambda past, operator: reprocess(past)])
def test_what_needs_a_person_is_shown_to_operators_until_it_is_dealt_with(
    unconfirmed, operator, stranger, radarr, remedy
):
    add_request(media_type="movie", title="Waiting")
    assert attention(operator) == [
        ("1 media request", "Waiting for a library"),
        ("The Matrix (1999)", "Routing is unconfirmed"),
    ]
    assert attention(stranger) == []
    radarr.has(603, "/movies/x")
    remedy(unconfirmed, operator)
    assert len(attention(operator)) == 1


def test_a_failure_needs_a_person_for_a_week_and_a_doubt_for_longer(unconfirmed, movies, operator):
    classify(add_request(media_type="movie", title="No id").pk, movies.pk, operator)
    assert attention(operator)[0] == ("No id", "Routing failed")
    Classification.objects.update(recorded_at=timezone.now() - timedelta(days=8))
    assert attention(operator) == [("The Matrix (1999)", "Routing is unconfirmed")]
