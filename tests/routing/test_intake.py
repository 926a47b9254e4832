import json

import pytest
from rest_framework.test import APIClient

from kandev_routing.intake import add_unless_waiting, facts_of
from kandev_routing.models import MediaRequest
from kandev_routing.seerr import get_or_create_secret, receive
from kandev_routing.servers import save_server
from tests.support.fake_arr import PROVIDER_TEXT, seerr_notice
from tests.support.races import Racer

pytestmark = pytest.mark.both_databases

MATRIX = {"media_type": "movie", "title": "The Matrix", "tmdb_id": 603}


def send(body, secret):
    headers = {} if secret is None else {"Authorization": secret}
    return APIClient().post("/api/webhook/request", json.dumps(body), content_type="application/json", headers=headers)


@pytest.fixture
def webhook(transactional_db):
    return lambda body: send(body, get_or_create_secret()).status_code


def test_a_request_is_queued_once_on_approval_without_a_call_to_any_server(webhook, movies, radarr):
    kinds = ["TEST_NOTIFICATION", "MEDIA_PENDING", "MEDIA_APPROVED", "MEDIA_APPROVED", "MEDIA_AUTO_APPROVED"]
    assert [webhook(seerr_notice(kind)) for kind in kinds] == [200, 200, 202, 200, 200]
    assert MediaRequest.objects.get().payload == seerr_notice()
    assert radarr.calls == []


def test_a_series_keeps_its_seasons_requester_and_4k(webhook):
    notice = seerr_notice("MEDIA_AUTO_APPROVED", 7, "Breaking Bad (2008)", "2, 1", media_type="tv", tvdbId=81189)
    assert webhook(notice | {"event": "4K Series Request Automatically Approved"}) == 202
    assert facts_of(MediaRequest.objects.get()) == {
        "media_type": "tv",
        "title": "Breaking Bad",
        "year": 2008,
        "tmdb_id": 603,
        "tvdb_id": 81189,
        "imdb_id": "",
        "seasons": [1, 2],
        "requester": "viewer",
        "is_4k": True,
    }


def test_simultaneous_approvals_queue_one_request(transactional_db):
    first = Racer(lambda: receive(seerr_notice()), pause_at="INSERT")
    second = Racer(lambda: receive(seerr_notice()))
    second.blocks()
    assert [first.result(), second.result()].count(None) == 1
    assert MediaRequest.objects.count() == 1


def test_a_reinstalled_seerr_may_reuse_a_request_id(webhook):
    assert [webhook(seerr_notice(tmdbId=tmdb_id)) for tmdb_id in ("603", "129")] == [202, 202]


def test_a_decline_cancels_only_its_own_pending_request(webhook, post_classify, movies):
    for request_id in (1, 2, 3):
        webhook(seerr_notice(request_id=request_id))
    post_classify(MediaRequest.objects.first(), movies)
    assert [webhook(seerr_notice("MEDIA_DECLINED", request_id)) for request_id in (1, 2, 9)] == [200] * 3
    assert [request.status for request in MediaRequest.objects.all()] == ["completed", "cancelled", "pending"]


def test_an_approval_that_cannot_be_read_says_so(webhook):
    assert webhook({"notification_type": "TEST_NOTIFICATION", "media": None, "request": None}) == 200
    assert webhook(seerr_notice() | {"media": None}) == webhook([]) == 400
    assert not MediaRequest.objects.exists()


def test_text_that_no_database_takes_does_not_lose_the_request(webhook):
    assert webhook(seerr_notice(subject="A\0B \ud800") | {"\0": float("nan")}) == 202
    assert MediaRequest.objects.get().title == "A\ufffdB \ufffd"


def test_only_the_current_secret_opens_the_webhook(api, admin):
    assert send(seerr_notice(), "").status_code == 401
    shown = api(admin).get("/api/routing/webhook").json()
    assert shown["url"] == "http://testserver/api/webhook/request"
    for wrong in (None, "", "é", f"Bearer {shown['secret']}"):
        assert send(seerr_notice(), wrong).status_code == 401
    rotated = api(admin).post("/api/routing/webhook/rotate").json()
    assert send(seerr_notice(), shown["secret"]).status_code == 401
    assert send(seerr_notice(), rotated["secret"]).status_code == 202


def test_a_task_is_added_corrected_cancelled_and_deleted(rest):
    created = rest.post("/api/queue/tasks", MATRIX | {"imdb_id": None, "year": None})
    assert (created.status_code, created.json()["status"]) == (201, "pending")
    route = f"/api/queue/tasks/{created.json()['id']}"
    assert rest.patch(route, {"year": 1999}).json()["year"] == 1999
    assert rest.get("/api/queue/tasks?status=pending").json()["tasks"] == [rest.get(route).json()]
    assert rest.post(f"{route}/cancel").json()["status"] == "cancelled"
    assert rest.patch(route, {"year": 2000}).status_code == 409
    assert rest.get("/api/queue/tasks?status=pending").json() == {"tasks": [], "total": 0, "limit": 20, "offset": 0}
    assert rest.get("/api/queue/tasks?status=lost").status_code == 400
    assert rest.delete(route).status_code == 204
    assert rest.get(route).json()["code"] == "task_not_found"


def test_a_dismissal_or_a_decline_can_be_undone(rest, webhook):
    webhook(seerr_notice())
    webhook(seerr_notice("MEDIA_DECLINED"))
    (task,) = rest.get("/api/queue/tasks?status=cancelled").json()["tasks"]
    assert task["is_declined"]
    route = f"/api/queue/tasks/{task['id']}"
    assert [rest.post(f"{route}/restore").status_code for _ in range(2)] == [200, 409]
    webhook(seerr_notice("MEDIA_DECLINED"))
    assert rest.get(route).json()["status"] == "pending"


def test_an_approval_after_a_decline_queues_the_request_as_it_is_now(rest, webhook):
    def notify(kind, seasons):
        return webhook(seerr_notice(f"MEDIA_{kind}", media_type="tv", seasons=seasons))

    steps = [("APPROVED", "1, 2"), ("DECLINED", "1, 2"), ("APPROVED", "2"), ("APPROVED", "2")]
    assert [notify(*step) for step in steps] == [202, 200, 202, 200]
    assert MediaRequest.objects.values_list("status", "seasons", "is_declined").get() == ("pending", [2], False)
    notify("DECLINED", "2")
    route = f"/api/queue/tasks/{MediaRequest.objects.get(status='cancelled').pk}"
    rest.post(f"{route}/restore")
    rest.post(f"{route}/cancel")
    assert (notify("APPROVED", "2"), rest.get(route).json()["status"]) == (200, "cancelled")


def test_two_people_who_add_one_title_make_one_request(movies):
    first = Racer(lambda: add_unless_waiting(**MATRIX), pause_at="INSERT INTO .kandev_routing_mediarequest")
    second = Racer(lambda: add_unless_waiting(**MATRIX))
    second.blocks()
    assert [first.result()[1], second.result()[1]] == [True, False]


def test_other_seasons_or_4k_are_another_request(transactional_db):
    wishes = [{"seasons": [1, 2]}, {"seasons": [2]}, {"seasons": [2, 3]}, {}, {}, {"is_4k": True}]
    new = [add_unless_waiting(media_type="tv", title="A", tvdb_id=1, **wish)[1] for wish in wishes]
    assert new == [True, False, True, True, False, True]


def test_search_passes_over_a_server_that_is_down_and_names_those_that_fail(rest, movies, radarr, library_on, fake):
    newer = fake("radarr")
    save_server(library_on(newer).server, name="Cellar")
    radarr.starting = True
    query = {"media_type": "movie", "term": "matrix"}
    assert len(rest.get("/api/routing/lookup", query).json()["titles"]) == 1
    newer.api_key = "changed"
    error = rest.get("/api/routing/lookup", query).json()["error"]
    assert "radarr: The server is starting up" in error
    assert "Cellar: The server refused the API key" in error


def test_a_completed_task_stays(rest, post_classify, matrix, movies):
    post_classify(matrix, movies)
    assert rest.delete(f"/api/queue/tasks/{matrix.pk}").status_code == 409


def test_a_bad_task_is_refused_with_its_cause(rest):
    for fields, status, cause in [
        ({"media_type": "music"}, 400, "media_type"),
        ({"title": " "}, 400, "title"),
        ({"title": "a\0"}, 400, "title"),
        ({"tmdb_id": 2**31}, 400, "tmdb_id"),
        ({"imdb_id": "133093"}, 400, "tt0133093"),
        ({"seasons": [1]}, 400, "Only a series"),
        ({"media_type": "tv", "seasons": [-1]}, 400, "seasons"),
        ({"note": "x" * 2**16}, 413, "64 KiB"),
        ({"note": json.loads("[" * 20 + "]" * 20)}, 413, "16 levels"),
    ]:
        response = rest.post("/api/queue/tasks", MATRIX | fields)
        assert response.status_code == status, fields
        assert cause in response.json()["error"]
    assert not MediaRequest.objects.exists()


def test_search_uses_the_servers_own_lookup(rest, movies, radarr):
    (hit,) = rest.get("/api/routing/lookup", {"media_type": "movie", "term": "matrix"}).json()["titles"]
    assert rest.post("/api/queue/tasks", hit | {"media_type": "movie"}).json()["tmdb_id"] == 603
    rest.get("/api/routing/lookup", {"media_type": "movie", "term": "a&b=c #千"})
    assert radarr.calls[-1].query == {"term": "a&b=c #千"}

    assert "Sonarr" in rest.get("/api/routing/lookup", {"media_type": "tv", "term": "x"}).json()["error"]
    radarr.starting = True
    failed = rest.get("/api/routing/lookup", {"media_type": "movie", "term": "x"})
    assert (failed.status_code, failed.json()["code"]) == (502, "arr_unreachable")
    assert PROVIDER_TEXT not in failed.text
