"""The connection to Seerr, and the stand-in that Seerr takes for Radarr and Sonarr."""

from datetime import timedelta

import pytest
from django.utils import timezone

from kandev_routing.automation import apply_rules, claim_request
from kandev_routing.intake import delete_request, facts_of
from kandev_routing.models import MediaRequest, Rule, SeerrConnection
from kandev_routing.rules import save_rule
from kandev_routing.seerr import get_or_create_secret, receive, rotate_secret
from kandev_routing.seerr_api import PAGE
from kandev_routing.seerr_connection import catch_up, claim_connection, save_connection
from kandev_routing.stand_in import key_for
from tests.support.fake_arr import API_KEY, Reply, seerr_notice
from tests.support.fake_seerr import DECLINED, FAILED, FakeSeerr
from tests.support.forms import Tab, browser_of
from tests.support.races import Racer


@pytest.fixture
def seerr():
    with FakeSeerr() as fake:
        yield fake


@pytest.fixture
def connected(seerr, transactional_db):
    return save_connection(url=seerr.url, api_key=API_KEY)


def read_seerr():
    SeerrConnection.objects.update(due_at=timezone.now())
    catch_up(claim_connection())
    return {int(each.seerr_key.split(":")[0]): each.status for each in MediaRequest.objects.all()}


def test_a_connection_must_work_and_its_key_never_comes_back(api, admin, seerr):
    manage, route = api(admin), "/api/routing/seerr"
    assert "API key" in manage.put(route, {"url": seerr.url, "api_key": "wrong"}).json()["error"]
    assert manage.get(route).status_code == 404
    saved = manage.put(route, {"url": f"{seerr.url}/api/v1/", "api_key": API_KEY}).json()
    assert saved == manage.get(route).json() == {"url": seerr.url, "caught_up_to": None}
    manage.delete(route)
    assert manage.get("/api/routing/health").json()["seerr"] is None


def test_missed_requests_are_picked_up_once_each(connected, seerr):
    seerr.ask(1, at=timezone.now() - timedelta(hours=1))
    seerr.ask(2)
    receive(seerr_notice(request_id=2))
    seerr.ask(3, status=1)
    seerr.ask(4, status=FAILED)
    seerr.ask(5, media={"status": 5})
    seerr.ask(6, tmdb_id=7)
    seerr.ask(7, 1396, type="tv", is4k=True, media={"tvdbId": 81189, "status": 5}, seasons=[{"seasonNumber": 2}])
    assert read_seerr() == read_seerr() == dict.fromkeys((2, 4, 6, 7), "pending")
    assert facts_of(MediaRequest.objects.last()) == {
        "media_type": "tv",
        "title": "Breaking Bad",
        "year": 2008,
        "tmdb_id": 1396,
        "tvdb_id": 81189,
        "imdb_id": "",
        "seasons": [2],
        "requester": "viewer",
        "is_4k": True,
    }
    assert receive(seerr_notice(request_id=4)) is None

    delete_request(MediaRequest.objects.last().pk)
    seerr.ask(3)
    seerr.ask(4, status=DECLINED)
    assert read_seerr() == {2: "pending", 3: "pending", 4: "cancelled", 6: "pending"}
    assert set(seerr.methods) == {"GET"}


def test_a_missed_approval_undoes_a_decline_but_an_outdated_list_does_not(connected, seerr):
    receive(seerr_notice())
    seerr.ask(1)
    reading = Racer(read_seerr, pause_at="AS .a. FROM .kandev_routing_mediarequest")
    receive(seerr_notice("MEDIA_DECLINED"))
    assert reading.result() == {1: "cancelled"}
    seerr.ask(1)
    assert read_seerr() == {1: "pending"}


def test_a_long_outage_is_read_page_by_page_and_a_failure_loses_nothing(connected, seerr):
    receive(seerr_notice(request_id=1))
    for number in range(1, PAGE + 3):
        seerr.ask(number)
    seerr.script("GET", "request", None, Reply(503))
    assert len(read_seerr()) == 1
    seerr.script("GET", "movie/603", None, Reply(503))
    assert len(read_seerr()) == 2
    assert list(read_seerr()) == list(range(1, PAGE + 3))


def test_what_was_missed_before_connecting_is_left_to_a_person(seerr, movies, radarr):
    receive(seerr_notice(request_id=1))
    save_rule(Rule(), name="All", library=movies, is_automatic=True)
    seerr.ask(2)
    save_connection(url=seerr.url, api_key=API_KEY)
    seerr.ask(3, 129)
    read_seerr()
    while request := claim_request():
        apply_rules(request)
    assert read_seerr() == {1: "pending", 2: "pending", 3: "completed"}


def test_one_runner_reads_at_a_time(connected):
    slow = Racer(claim_connection, pause_at="^UPDATE")
    assert claim_connection() == connected
    assert slow.result() is None


def test_health_names_each_way_around_kandev(rest, connected, seerr):
    def problems():
        response = rest.get("/api/routing/health")
        assert API_KEY not in response.text
        return " ".join(response.json()["seerr"]["problems"])

    assert "webhook is off" in problems()
    options = {"webhookUrl": "http://kandev:8000/api/webhook/request", "authHeader": get_or_create_secret()}
    webhook = seerr.settings["notifications/webhook"] = {"enabled": True, "types": 4 | 8 | 64 | 128, "options": options}
    seerr.settings["radarr"] = [{"name": "Kandev", "isDefault": True, "is4k": True, "baseUrl": "/api/stand-in/radarr"}]
    assert problems() == ""
    seerr.settings["radarr"].append({"name": "Attic", "isDefault": False, "apiKey": API_KEY})
    seerr.settings["sonarr"].append({"name": "Cellar", "isDefault": True, "baseUrl": "/sonarr"})
    webhook["types"] = 4 | 64
    rotate_secret()
    for cause in ("advanced requesters to “Attic”", "requests to “Cellar”", "authorization", "automatically approved"):
        assert cause in problems()
    seerr.close()
    assert "No complete answer" in problems()


def test_the_stand_in_answers_what_seerr_asks_and_adds_nothing(client, movies, shows, radarr, sonarr):
    key = key_for(get_or_create_secret())

    def ask(method, route, apikey=key, **query):
        return client.generic(
            method, f"/api/stand-in/{route.replace('/', '/api/v3/', 1)}", query_params={"apikey": apikey, **query}
        )

    for kind in ("radarr", "sonarr"):
        status = ask("GET", f"{kind}/system/status").json()
        assert (status["urlBase"], status["version"][0]) == (f"/api/stand-in/{kind}", "4")
        assert [len(ask("GET", f"{kind}/{route}").json()) for route in ("qualityProfile", "rootfolder", "tag")] == [
            1,
            1,
            0,
        ]
    assert "id" not in ask("GET", "radarr/movie/lookup", term="tmdb:603").json()[0]
    assert ask("GET", "sonarr/series/lookup", term="tvdb:81189").json()[0]["seasons"] == []
    assert ask("POST", "radarr/movie").json()["id"] == ask("POST", "sonarr/series").json()["id"] == 1
    assert (radarr.calls, sonarr.calls, MediaRequest.objects.count()) == ([], [], 0)

    assert ask("GET", "sonarr/series/lookup", term="Breaking").json()[0]["tvdbId"] == 81189
    assert [ask("GET", "radarr/movie").status_code, ask("DELETE", "radarr/movie/1").status_code] == [404, 405]
    assert {ask("GET", "radarr/tag", wrong).status_code for wrong in ("", get_or_create_secret())} == {401}


def test_the_page_keeps_a_typed_key_over_a_wrong_address(admin, seerr):
    tab = Tab(browser_of(admin), "/routing/seerr")
    refused = tab.save(url=f"{seerr.url}/elsewhere", api_key=API_KEY)
    assert "Seerr&#x27;s API" in refused.text
    assert API_KEY not in refused.text
    assert "webhook is off" in tab.client.get(tab.save(url=seerr.url).url).text
    assert Tab(tab.client, "/routing/seerr").save().status_code == 302
    assert SeerrConnection.objects.get().api_key == API_KEY
