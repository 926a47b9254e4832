import pytest
from django.db import connection
from rest_framework.test import APIClient

from kandev_routing.models import Library, Rule, Server
from kandev_routing.rules import save_rule
from kandev_routing.seerr import get_or_create_secret
from tests.support.fake_arr import API_KEY, PROVIDER_TEXT, Reply
from tests.support.forms import Tab


@pytest.fixture
def manage(api, admin):
    return api(admin)


def add_server(manage, arr, **fields):
    body = {"name": "Main", "kind": arr.kind, "url": arr.url, "api_key": API_KEY} | fields
    return manage.post("/api/routing/servers", body)


def test_the_key_never_comes_back(manage, client, admin, radarr):
    created = add_server(manage, radarr, url=f" {radarr.url}/api/v3/ ", api_key=f"{API_KEY}\n")
    pk = created.json()["id"]
    assert created.json() == {"id": pk, "name": "Main", "kind": "radarr", "url": radarr.url, "is_active": True}
    client.force_login(admin)
    for response in (
        manage.patch(f"/api/routing/servers/{pk}", {"name": "Renamed"}),
        manage.get("/api/routing/servers"),
        manage.post(f"/api/routing/servers/{pk}/test"),
        client.get(f"/admin/kandev_routing/server/{pk}/change/"),
    ):
        assert response.status_code == 200
        assert API_KEY not in response.text


def test_a_server_that_could_never_work_is_refused(manage, radarr):
    urls = ["radarr:7878", "ftp://radarr", "http://", "http://a:b", "http://[", "http://a b", "http://a..b"]
    for fields in [*({"url": url} for url in [*urls, "http://me:pw@a", "http://a?apikey=1"]), {"api_key": "a\nb"}]:
        assert add_server(manage, radarr, **fields).status_code == 400, fields
    assert not Server.objects.exists()


def test_the_connection_test_lists_what_a_library_can_choose(manage, fake):
    sonarr = fake("sonarr", version="3.0.10", url_base="/sonarr")
    assert manage.post(f"/api/routing/servers/{add_server(manage, sonarr).json()['id']}/test").json() == {
        "version": "3.0.10",
        "root_folders": [{"path": "/tv", "accessible": True}, {"path": "/anime", "accessible": True}],
        "quality_profiles": sonarr.profiles,
        "language_profiles": [{"id": 2, "name": "English"}, {"id": 3, "name": "Japanese"}],
        "tags": [{"id": 1, "name": "requested"}, {"id": 2, "name": "kids"}],
    }


def test_the_connection_test_names_the_fix(manage, fake):
    radarr = fake("radarr", url_base="/radarr")

    def problem(**fields):
        response = manage.post(f"/api/routing/servers/{add_server(manage, radarr, **fields).json()['id']}/test")
        assert response.status_code == 502
        assert PROVIDER_TEXT not in response.text
        return response.json()["error"]

    assert "API key" in problem(api_key="wrong")
    assert "URL base" in problem(url=radarr.origin)
    assert "Another program" in problem(kind="sonarr")
    radarr.script("GET", "system/status", Reply(200, f"<html>{PROVIDER_TEXT}".encode()))
    assert "not from Radarr" in problem()
    radarr.starting = True
    assert "starting up" in problem()
    radarr.close()
    assert "running" in problem()


def test_a_library_is_checked_against_the_live_server(manage, radarr):
    body = {"name": "Movies", "media_type": "movie", "root_folder_path": "/movies/", "quality_profile_id": 4}
    body["server_id"] = add_server(manage, radarr).json()["id"]
    radarr.inaccessible.add("/kids")
    for fields, cause in [
        ({"root_folder_path": "/mov"}, "no such root folder"),
        ({"root_folder_path": "/kids"}, "cannot reach"),
        ({"quality_profile_id": 9}, "no such quality profile"),
        ({"tags": [9]}, "tags"),
        ({"media_type": "tv"}, "Sonarr"),
        ({"monitor": "pilot"}, "movieOnly"),
        ({"server_id": 2**70}, "Nothing has this id"),
    ]:
        response = manage.post("/api/routing/libraries", body | fields)
        assert response.status_code == 400
        assert cause in response.json()["error"]
    assert not Library.objects.exists()
    created = manage.post("/api/routing/libraries", body)
    assert (created.status_code, created.json()["root_folder_path"]) == (201, "/movies")


def test_a_library_can_be_switched_off_but_not_moved_while_its_server_is_down(manage, movies, radarr):
    radarr.starting = True
    route = f"/api/routing/libraries/{movies.pk}"
    assert manage.patch(route, {"root_folder_path": "/kids"}).status_code == 400
    assert manage.patch(route, {"is_active": False}).json()["root_folder_path"] == "/movies"


def test_health_repeats_the_check_and_asks_each_server_once(rest, movies, shows, library_on, radarr, sonarr):
    library_on(radarr, "Kids", root_folder_path="/kids")
    radarr.roots.remove("/kids")
    sonarr.api_key = "changed"
    found = {each["name"]: each["problem"] for each in rest.get("/api/routing/health").json()["libraries"]}
    assert found["Movies"] is None
    assert "no such root folder" in found["Kids"]
    assert "API key" in found["Shows"]
    assert [call.route for call in radarr.calls].count("rootfolder") == 1


def test_what_is_in_use_is_not_deleted_or_turned_into_something_else(manage, movies):
    rule = save_rule(Rule(), name="All", library=movies)
    routes = [f"/api/routing/{end}" for end in (f"servers/{movies.server_id}", f"libraries/{movies.pk}")]
    assert manage.patch(routes[0], {"kind": "sonarr"}).status_code == 400
    assert manage.patch(routes[1], {"media_type": "tv", "server_id": None, "monitor": "none"}).status_code == 400
    assert [manage.delete(route).status_code for route in routes] == [409, 409]
    assert [manage.delete(route).status_code for route in [f"/api/routing/rules/{rule.pk}", *routes[::-1]]] == [204] * 3


def test_keys_are_stored_encrypted_and_can_be_entered_again_if_unreadable(rest, client, admin, movies, settings):
    secret = get_or_create_secret()
    with connection.cursor() as cursor:
        cursor.execute("SELECT api_key FROM kandev_routing_server UNION SELECT secret FROM kandev_routing_webhook")
        assert not {API_KEY, secret} & {stored for (stored,) in cursor.fetchall()}
    settings.AUDIO_KEY = "another"
    client.force_login(admin)
    assert "another audio key" in rest.get("/api/routing/health").json()["libraries"][0]["problem"]
    assert "another audio key" in client.get("/routing/setup").text
    Tab(client, "/routing/setup", "/routing/setup/rotate").save()
    Tab(client, f"/routing/servers/{movies.server_id}").save(api_key=API_KEY)
    assert rest.get("/api/routing/health").json()["libraries"][0]["ok"]
    assert get_or_create_secret() != secret


def test_each_route_needs_its_permission(api, rest, stranger):
    for_operators = [
        *("GET queue/tasks", "POST queue/tasks", "POST queue/tasks/1/classify", "POST queue/tasks/1/cancel"),
        *("GET routing/history", "POST routing/history/1/check", "POST routing/history/1/reprocess"),
        *("POST routing/history/1/monitor", "GET routing/history/1/resolve", "POST queue/tasks/1/restore"),
        "POST routing/history/1/refile",
        *("GET routing/lookup", "GET routing/health", "GET routing/libraries", "GET routing/rules"),
    ]
    for_admins = [
        *("GET routing/servers", "POST routing/servers", "POST routing/servers/1/test"),
        *("POST routing/libraries", "PATCH routing/libraries/1", "POST routing/rules", "DELETE routing/rules/1"),
        *("GET routing/webhook", "POST routing/webhook/rotate", "GET routing/seerr", "PUT routing/seerr"),
        *("POST routing/rules/preview", "POST routing/rules/adopt"),
    ]
    outsider = api(stranger)
    for line in for_operators + for_admins:
        method, route = line.split()
        statuses = [each.generic(method, f"/api/{route}").status_code for each in (APIClient(), outsider, rest)]
        assert statuses[:2] == [401, 403], line
        assert (statuses[2] == 403) == (line in for_admins), line
    assert outsider.post("/queue/tasks/1/classify").status_code == 403


def test_the_admin_shows_every_table(client, admin, post_classify, rest, matrix, movies):
    rest.post(f"/api/routing/history/{post_classify(matrix, movies).json()['classificationId']}/check")
    client.force_login(admin)
    for table in ("server", "library", "rule", "mediarequest", "classification", "observation"):
        assert client.get(f"/admin/kandev_routing/{table}/").status_code == 200
