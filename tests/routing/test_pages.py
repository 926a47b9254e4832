"""What the pages do with unusual input. tests/browser/test_routing.py walks through them."""

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from kandev_routing.classification import classify
from kandev_routing.intake import add_request, cancel_request
from kandev_routing.libraries import delete_library, save_library
from kandev_routing.models import Library, MediaRequest, Rule, Server
from kandev_routing.rules import save_rule
from kandev_routing.views.queue import SHOWN
from tests.support.fake_arr import API_KEY
from tests.support.forms import Tab

HOSTILE = '<img src=x onerror="alert(1)">'


def signed_in_as(user):
    client = Client()
    client.force_login(user)
    return client


@pytest.fixture
def site(admin):
    return signed_in_as(admin)


def test_each_page_needs_its_permission(operator, stranger):
    for_operators = [
        *("GET ", "GET /search", "POST /add", "GET /rules", "GET /health"),
        *("GET /history", "GET /history/1", "POST /history/1", "POST /history/1/check"),
        *("POST /history/1/monitor", "GET /history/1/row", "GET /dismissed", "POST /dismissed/1/restore"),
    ]
    for_admins = [
        *("GET /setup", "POST /setup/rotate", "POST /servers/new/test", "POST /rules/1/move/0"),
        *("POST /rules/new/preview", "POST /seerr", "POST /seerr/delete"),
        *(f"POST /{kind}/{end}" for kind in ("servers", "libraries", "rules") for end in ("new", "1", "1/delete")),
    ]
    clients = [Client(), signed_in_as(stranger), signed_in_as(operator)]
    for line in for_operators + for_admins:
        method, path = line.split(" ")
        statuses = [each.generic(method, f"/routing{path}").status_code for each in clients]
        assert statuses[:2] == [302, 403], line
        assert (statuses[2] == 403) == (line in for_admins), line


def test_every_page_keeps_text_as_text_and_hides_the_key(site, admin, library_on, radarr):
    radarr.roots[0], radarr.profiles[1]["name"] = f"/{HOSTILE}", HOSTILE
    radarr.catalogue[0] = radarr.catalogue[0] | {"title": HOSTILE, "overview": HOSTILE}
    library = library_on(radarr, HOSTILE)
    Server.objects.update(name=HOSTILE)
    rule = save_rule(Rule(), name=HOSTILE, library=library, requesters=[HOSTILE])
    done, _ = (add_request(media_type="movie", title=HOSTILE, tmdb_id=603, requester=HOSTILE) for _ in range(2))
    past = classify(done.pk, library.pk, rule).classification
    cancel_request(add_request(media_type="movie", title=HOSTILE).pk, admin)
    for path in (
        *(f"?with={done.pk}", "/dismissed"),
        *("", "/search?media_type=movie&term=img", "/history", f"/history/{past.pk}", "/rules", f"/rules/{rule.pk}"),
        *("/health", "/setup", f"/servers/{library.server_id}", f"/libraries/{library.pk}"),
    ):
        text = site.get(f"/routing{path}").text
        assert "&lt;img src=x" in text, path
        assert "<img src=x" not in text, path
        assert API_KEY not in text, path


def test_a_server_is_tested_unsaved_and_keeps_its_key_when_none_is_typed(site, movies, radarr):
    path, form = f"/routing/servers/{movies.server_id}", {"name": "Renamed", "url": radarr.url, "is_active": "on"}
    assert "Connected" in site.post(f"{path}/test", form).text
    assert "refused the API key" in site.post(f"{path}/test", form | {"api_key": "other"}).text
    assert "Address: Give an address" in site.post(f"{path}/test", form | {"url": "radarr"}).text
    assert site.post(path, form).status_code == 302
    assert Server.objects.values_list("name", "api_key").get() == ("Renamed", API_KEY)


def test_a_library_can_be_switched_off_while_its_server_is_down(site, library_on, radarr):
    library = library_on(radarr, tags=[2])
    radarr.starting = True
    path = f"/routing/libraries/{library.pk}"
    assert "starting up" in site.get(path).text
    form = {"name": "Off", "server": library.server_id, "monitor": "none", "minimum_availability": "released"}
    assert site.post(path, form).status_code == 302
    assert Library.objects.values_list("is_active", "root_folder_path", "tags").get() == (False, "/movies", [2])
    assert "starting up" in site.post("/routing/libraries/new", form).text
    assert Library.objects.count() == 1


def test_a_library_needs_no_server(site, movies):
    site.post("/routing/libraries/new", {"name": "Shelf", "server": "", "media_type": "tv"})
    assert Library.objects.values_list("name", "server", "media_type").last() == ("Shelf", None, "tv")


def test_a_library_that_is_switched_off_or_deleted_leaves_the_others_their_keys(
    site, movies, library_on, radarr, matrix
):
    kids = library_on(radarr, "Kids")
    save_library(movies, is_active=False)
    assert site.get("/routing").context["rows"][0].choices == [(2, kids)]
    delete_library(movies)
    new = library_on(radarr, "New")
    assert site.get("/routing").context["rows"][0].choices == [(1, new), (2, kids)]


def test_a_typed_key_outlasts_an_error_and_a_repeat_adds_nothing(site, radarr):
    tab = Tab(site, "/routing/servers/new")
    assert API_KEY not in tab.save(name="Attic", url="radarr", api_key=API_KEY).text
    assert tab.save(url=radarr.url).url == tab.save().url
    assert Server.objects.get().api_key == API_KEY

    tab = Tab(site, "/routing/libraries/new", "/routing/libraries/new")
    assert tab.save(name="Movies", root_folder_path="/movies", quality_profile_id=1).url == tab.save().url
    library = Library.objects.get()
    assert library.monitor_existing

    tab = Tab(site, "/routing/rules/new")
    assert tab.save(name="All", library=library.pk).url == tab.save().url
    route = f"/routing/rules/{Rule.objects.get().pk}"
    tab = Tab(site, route, f"{route}/delete")
    assert tab.save().url == tab.save().url


def test_a_stale_form_changes_only_what_was_changed(site, movies, library_on, fake):
    rule, other = save_rule(Rule(), name="All", library=movies), library_on(fake("radarr", roots=["/new"])).server
    route = f"/routing/libraries/{movies.pk}"
    tabs = [
        Tab(site, f"/routing/servers/{movies.server_id}"),
        Tab(site, route, route),
        Tab(site, f"/routing/rules/{rule.pk}"),
    ]
    Server.objects.filter(pk=movies.server_id).update(is_active=False)
    save_library(movies, server=other, root_folder_path="/new", tags=[2], search_on_add=False)
    save_rule(rule, genres=["Drama"], is_4k=True, is_active=False)
    assert [tab.save(name="Renamed").status_code for tab in tabs] == [302] * 3
    assert not Server.objects.get(name="Renamed").is_active
    kept = Library.objects.filter(name="Renamed").values_list("server", "root_folder_path", "tags", "search_on_add")
    assert kept.get() == (other.pk, "/new", [2], False)
    assert Rule.objects.values_list("name", "genres", "is_4k", "is_active").get() == ("Renamed", ["Drama"], True, False)


def test_what_was_typed_before_choosing_another_server_is_saved(site, movies, library_on, fake):
    other, route = library_on(fake("radarr", roots=["/new"])).server, f"/routing/libraries/{movies.pk}"
    Tab(site, f"{route}?name=Typed&server={other.pk}", route).save(root_folder_path="/new")
    assert Library.objects.get(name="Typed").server == other


def test_changed_ids_are_shown_as_a_title_before_they_are_used(site, admin, matrix, movies, radarr):
    route = f"/routing/history/{classify(matrix.pk, movies.pk, admin).classification.pk}"
    assert "knows no title" in site.post(route, {"tmdb_id": 604}).text
    shown = site.post(route, {"tmdb_id": 603, "imdb_id": "tt0245429"})
    assert "Spirited Away (2001)" in shown.text
    assert site.post(route, {"tmdb_id": 1_000_000, "agreed": shown.context["agreed"]}).status_code == 200
    assert MediaRequest.objects.count() == 1

    agreed = {"tmdb_id": 603, "imdb_id": "tt0245429", "agreed": shown.context["agreed"]}
    site.post(route, agreed)
    again = MediaRequest.objects.get(status="pending")
    assert (str(again), again.tmdb_id) == ("Spirited Away (2001)", 129)
    newer = f"/routing/history/{classify(again.pk, movies.pk, admin).classification.pk}"
    assert f'href="{newer}">Reprocessed as Spirited Away' in site.get(route).text
    assert site.post(route, agreed).url == newer

    radarr.starting = True
    assert "Use the ids unchecked" in site.post(newer, {"tmdb_id": 604}).text


def test_a_rules_failure_is_shown_to_the_person_who_added_the_title(site, movies, radarr):
    rule = save_rule(Rule(), name="All", library=movies)
    radarr.has(603, "/kids/The Matrix")
    queue = site.post("/routing/add", {"media_type": "movie", "title": "The Matrix", "tmdb_id": 603}).url
    classify(MediaRequest.objects.get().pk, movies.pk, rule)
    assert "in another folder" in site.get(queue).text


def test_a_library_that_sends_nothing_is_no_failure(site, admin, matrix):
    shelf = save_library(Library(), name="Shelf", media_type="movie")
    assert classify(matrix.pk, shelf.pk, admin).message == "The Matrix (1999): saved to Shelf, which sends nothing."
    for path in (f"?with={matrix.pk}", "/history", "/health"):
        assert "badge danger" not in site.get(f"/routing{path}").text
    listed = [len(site.get("/routing/history", {"state": state}).context["page"]) for state in ("failed", "saved")]
    assert listed == [0, 1]


def test_a_rules_lists_are_read_as_people_type_them(site, movies):
    form = {
        "name": "Family",
        "library": movies.pk,
        "genres": " Science Fiction,Family; 动画\uff0cFamily, ",
        "studios": 'A24, "Kodansha, Ltd."',
        "is_4k": "false",
    }
    assert "first year" in site.post("/routing/rules/new", form | {"year_from": 2001, "year_to": 1999}).text
    site.post("/routing/rules/new", form)
    rule = Rule.objects.get()
    assert (rule.genres, rule.languages, rule.is_4k) == (["Science Fiction", "Family", "动画"], [], False)
    assert rule.studios == ["A24", "Kodansha, Ltd."]
    assert "Science Fiction, Family, 动画" in site.get(f"/routing/rules/{rule.pk}").text


def test_a_series_is_added_from_a_search_with_its_chosen_seasons(site, shows, sonarr):
    def search():
        return site.get("/routing/search", {"media_type": "tv", "term": "breaking"}).text

    assert "Already waiting" not in search()
    hit = {"media_type": "tv", "title": "Breaking Bad", "tvdb_id": 81189}
    assert site.post("/routing/add", hit | {"seasons": ["x"]}).status_code == 400
    site.post("/routing/add", hit | {"seasons": [2, 0]})
    assert MediaRequest.objects.values_list("seasons", "requester").get() == ([0, 2], "admin")
    assert "Already waiting" in search()
    sonarr.starting = True
    assert "starting up" in search()


def test_a_request_added_to_a_long_queue_is_still_shown(site, movies):
    MediaRequest.objects.bulk_create(MediaRequest(media_type="movie", title="Old") for _ in range(SHOWN))
    shown = site.post("/routing/add", {"media_type": "movie", "title": "New"}, follow=True)
    assert [row.request.title for row in shown.context["rows"]] == ["New"]
    assert site.get("/routing").context["later"] == shown.context["start"]


def test_history_is_filtered_by_outcome_and_by_title_in_any_case(site, admin, movies):
    for title, tmdb_id in (("Élite", None), ("Élan", 603), ("Other", None)):
        classify(add_request(media_type="movie", title=title, tmdb_id=tmdb_id).pk, movies.pk, admin)

    def titles(**query):
        return [past.request.title for past in site.get("/routing/history", query).context["page"]]

    assert titles(q="éL") == ["Élan", "Élite"]
    assert titles(q="éL", state="failed", page="9") == ["Élite"]
    assert titles(q="\0", state="lost") == []


def test_longer_lists_take_no_more_queries(site, admin, movies):
    def queries():
        rule = save_rule(Rule(), name="All", library=movies)
        for by in (admin, rule):
            classify(add_request(media_type="movie", title="Done").pk, movies.pk, by)
        add_request(media_type="movie", title="Waiting")
        with CaptureQueriesContext(connection) as captured:
            for path in ("/routing", "/routing/history", "/routing/rules", "/api/queue/tasks", "/api/routing/history"):
                assert site.get(path).status_code == 200
        return len(captured)

    assert queries() == queries()
