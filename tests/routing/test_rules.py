import pytest
from django.utils import timezone

from kandev_routing.automation import apply_rules, claim_request
from kandev_routing.classification import classify
from kandev_routing.history import reprocess
from kandev_routing.holdings import claim_server, refresh_holdings
from kandev_routing.intake import add_request, cancel_request, correct_request, restore_request
from kandev_routing.libraries import save_library
from kandev_routing.models import Classification, MediaRequest, Rule
from kandev_routing.rules import conditions_met, save_rule
from kandev_routing.servers import save_server
from tests.support.fake_arr import MADE_UP_IDS, Reply
from tests.support.races import Racer

pytestmark = pytest.mark.both_databases

DETAILS = {"genres": ["Animation", "Family"], "certification": "PG", "language": "Japanese", "year": 2001}
DETAILS |= {"studio": "Studio Ghibli", "runtime": 125}


@pytest.fixture
def kids(library_on, radarr):
    return library_on(radarr, "Kids", root_folder_path="/kids")


def rule(library, **fields):
    return save_rule(Rule(), name=f"To {library}", library=library, **fields)


def spirited_away():
    return add_request(media_type="movie", title="Spirited Away", tmdb_id=129)


def run_rules():
    while request := claim_request():
        apply_rules(request)


def expire_leases():
    MediaRequest.objects.exclude(rules_due_at=None).update(rules_due_at=timezone.now())


@pytest.mark.parametrize(
    ("conditions", "met"),
    [
        ({}, []),
        ({"genres": ["family", "Horror"]}, ["Genre: Family"]),
        ({"genres": ["Horror"]}, None),
        ({"certifications": ["PG-13"]}, None),
        ({"certifications": ["G", "pg"], "languages": ["japanese"]}, ["Certification: PG", "Language: Japanese"]),
        ({"genres": ["Family"], "languages": ["English"]}, None),
        ({"year_from": 2001, "year_to": 2001}, ["Year: 2001"]),
        ({"year_from": 2002}, None),
        ({"year_to": 2000}, None),
        ({"requesters": ["VIEWER"]}, ["Requester: viewer"]),
        ({"requesters": ["an"]}, None),
        ({"is_4k": False}, ["Not 4K"]),
        ({"is_4k": True}, None),
        ({"studios": ["studio ghibli"], "runtime_from": 125}, ["Studio: Studio Ghibli", "Runtime: 125 min"]),
        ({"runtime_to": 124}, None),
        ({"networks": ["HBO"]}, None),
        ({"genres": ["Animation"], "not_genres": ["Horror", "War"]}, ["Genre: Animation", "Genre: not Horror, War"]),
        ({"genres": ["Animation"], "not_genres": ["family"]}, None),
        ({"not_requesters": ["Viewer"]}, None),
        ({"not_networks": ["HBO"]}, None),
    ],
)
def test_a_rule_needs_every_condition_and_any_of_its_values(conditions, met):
    assert conditions_met(Rule(**conditions), MediaRequest(requester="viewer", details=DETAILS)) == met


@pytest.mark.parametrize("details", [None, {}, {"genres": [], "certification": "", "language": "", "year": None}])
def test_missing_details_never_match(details):
    for conditions in [
        {"year_to": 2999},
        {"runtime_to": 999},
        {"not_certifications": ["R"]},
        *({name: [""]} for name in ("genres", "certifications", "languages")),
    ]:
        assert conditions_met(Rule(**conditions), MediaRequest(details=details)) is None


def test_the_first_rule_in_force_suggests_and_says_why(api, admin, rest, movies, kids, shows, radarr):
    manage = api(admin)
    rule(shows)
    rule(movies, is_active=False)
    family = manage.post("/api/routing/rules", {"name": "Family", "library_id": kids.pk, "genres": ["Family"]}).json()
    others = rule(movies)
    request = spirited_away()
    run_rules()

    def suggestion():
        return rest.get(f"/api/queue/tasks/{request.pk}").json()["suggestion"]

    assert suggestion() == {"library_id": kids.pk, "rule_id": family["id"], "why": "Genre: Family"}
    assert manage.patch(f"/api/routing/rules/{others.pk}", {"position": 0}).json()["position"] == 0
    assert suggestion()["library_id"] == movies.pk
    save_library(movies, is_active=False)
    assert suggestion()["library_id"] == kids.pk
    assert [call.route for call in radarr.calls] == ["movie/lookup", "movie"]


def test_years_in_the_wrong_order_are_refused(api, admin, movies):
    body = {"name": "Never", "library_id": movies.pk, "year_from": 2001, "year_to": 1999}
    assert "first year" in api(admin).post("/api/routing/rules", body).json()["error"]


def test_an_automatic_rule_routes_once_even_if_that_fails(kids, radarr):
    rule(kids, genres=["Family"], is_automatic=True)
    spirited_away()
    radarr.script("POST", "movie", Reply(500))
    run_rules()
    expire_leases()
    run_rules()
    past = Classification.objects.get()
    assert (past.method, past.rule_name, past.operator, past.routing) == ("rule", "To Kids", None, "arr_add_failed")
    assert len(radarr.posts) == 1


def test_a_failed_lookup_does_not_hand_the_request_to_a_later_rule(movies, kids, radarr):
    rule(kids, genres=["Family"], is_automatic=True)
    rule(movies, is_automatic=True)
    spirited_away()
    radarr.script("GET", "movie/lookup", Reply(503))
    run_rules()
    assert radarr.methods == ["GET"]
    expire_leases()
    run_rules()
    assert radarr.titles[129]["path"].startswith("/kids/")


def test_the_backlog_and_reprocessed_titles_wait_for_a_person(movies, matrix, operator):
    rule(movies, is_automatic=True)
    run_rules()
    reprocess(classify(matrix.pk, movies.pk, operator).classification)
    run_rules()
    assert Classification.objects.get().method == "manual_classification"


@pytest.mark.parametrize("part", ["library", "server"])
def test_turning_something_back_on_does_not_route_what_piled_up(kids, radarr, part):
    rule(kids, genres=["Family"], is_automatic=True)

    def switch(on):
        save_library(kids, is_active=on) if part == "library" else save_server(kids.server, is_active=on)

    switch(False)
    spirited_away()
    run_rules()
    switch(True)
    expire_leases()
    run_rules()
    assert radarr.posts == []
    new = spirited_away()
    run_rules()
    assert Classification.objects.get().request == new


def test_a_restored_request_waits_for_a_person(movies, radarr, operator):
    rule(movies, is_automatic=True)
    restore_request(cancel_request(spirited_away().pk, operator).pk)
    run_rules()
    assert MediaRequest.objects.get().status == "pending"


def test_a_preview_counts_past_requests_and_saves_nothing(api, admin, movies, kids, matrix, radarr):
    for request, library in ((matrix, movies), (spirited_away(), kids)):
        classify(request.pk, library.pk, admin)
    # They were filed before any lookup, so the details come from the server's list.
    refresh_holdings(claim_server())

    def preview(**conditions):
        found = api(admin).post("/api/routing/rules/preview", {"library_id": kids.pk, **conditions}).json()
        return found["matched"], found["taken_earlier"], found["agreed"], [each["title"] for each in found["examples"]]

    assert preview(runtime_from=120) == (2, 0, 1, ["The Matrix", "Spirited Away"])
    assert preview(not_certifications=["R"]) == (1, 0, 1, ["Spirited Away"])
    earlier = rule(movies, genres=["Action"])
    assert preview(runtime_from=120) == (2, 1, 1, ["Spirited Away"])
    assert Rule.objects.get() == earlier


def test_with_one_library_and_no_rules_no_server_is_asked(movies, matrix, radarr):
    run_rules()
    assert radarr.calls == []


def test_two_runners_never_claim_the_same_request(movies, matrix):
    rule(movies)
    other = spirited_away()
    slow = Racer(claim_request, pause_at="^UPDATE")
    assert claim_request() == matrix
    assert slow.result() == other
    assert claim_request() is None


def test_a_request_is_claimed_again_only_after_a_crash(movies, matrix):
    rule(movies)
    assert claim_request() == matrix
    expire_leases()
    run_rules()
    assert MediaRequest.objects.get().details["certification"] == "R"
    expire_leases()
    assert claim_request() is None


def test_a_correction_voids_the_lookup_that_was_under_way(kids, radarr):
    rule(kids, genres=["Family"], is_automatic=True)
    request = spirited_away()
    gate = radarr.hold("GET", "movie/lookup")
    runner = Racer(lambda: apply_rules(claim_request()))
    gate.wait_for()
    correct_request(request.pk, tmdb_id=603)
    gate.open()
    runner.result()
    run_rules()
    assert MediaRequest.objects.get().details["certification"] == "R"
    assert radarr.posts == []


def test_a_person_who_is_quicker_than_the_rule_wins(movies, kids, operator, radarr):
    rule(kids, is_automatic=True)
    request = spirited_away()
    claimed = claim_request()
    classify(request.pk, movies.pk, operator)
    apply_rules(claimed)
    assert Classification.objects.get().library == movies
    assert len(radarr.posts) == 1


def test_several_runners_look_up_and_route_each_request_once(movies, radarr):
    rule(movies, languages=["English"], is_automatic=True)
    ids = [MADE_UP_IDS + number for number in range(12)]
    for tmdb_id in ids:
        add_request(media_type="movie", title="New", tmdb_id=tmdb_id)
    gate = radarr.hold("GET", "movie/lookup")
    runners = [Racer(run_rules) for _ in range(4)]
    gate.wait_for(4)
    gate.open()
    for runner in runners:
        runner.result()
    assert len(gate.held) == len(ids)
    assert sorted(call.body["tmdbId"] for call in radarr.posts) == ids
