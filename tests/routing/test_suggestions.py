"""Suggestions that are learned. tests/benchmarks/suggestions.py measures them."""

import itertools
from random import Random

import pytest

from kandev_routing.arr import transport
from kandev_routing.automation import apply_rules, claim_request
from kandev_routing.classification import classify
from kandev_routing.history import record_check
from kandev_routing.holdings import claim_server, refresh_holdings, schedule_refresh
from kandev_routing.intake import add_request, correct_request
from kandev_routing.libraries import save_library
from kandev_routing.models import Classification, Holdings, MediaRequest, Rule
from kandev_routing.patterns import Precedents, traits_of
from kandev_routing.rules import conditions_met
from kandev_routing.suggestions import Adviser
from tests.support.fake_arr import EVERYTHING, MADE_UP_IDS, Reply
from tests.support.forms import browser_of
from tests.support.made_up_history import file_history, made_up_request, score
from tests.support.races import Racer

DRAMA = {"genres": ["Drama"], "language": "English"}
CARTOON = {"genres": ["Animation", "Family"], "language": "English"}
JAPANESE_DRAMA, ANIME = DRAMA | {"language": "Japanese"}, CARTOON | {"language": "Japanese"}
DOCUMENTARY = {"genres": ["Drama", "Documentary"], "language": "English"}


@pytest.fixture
def anime(library_on, radarr, movies):
    return library_on(radarr, "Anime", root_folder_path="/kids")


@pytest.fixture
def stock(radarr):
    ids = itertools.count(MADE_UP_IDS)

    def put(count, root, details, **fields):
        for number in itertools.islice(ids, count):
            language = {"name": details["language"]}
            radarr.has(number, f"{root}/{number}", genres=details["genres"], originalLanguage=language, **fields)

    return put


@pytest.fixture
def stocked(stock, anime):
    stock(9, "/kids", ANIME)
    stock(1, "/movies", ANIME)
    for details in (DRAMA, CARTOON, JAPANESE_DRAMA):
        stock(15, "/movies", details)
    refresh_holdings(claim_server())


def looked_up(tmdb_id=129, **fields):
    request = add_request(media_type="movie", title="Wanted", tmdb_id=tmdb_id, **fields)
    while claimed := claim_request():
        apply_rules(claimed)
    return MediaRequest.objects.get(pk=request.pk)


@pytest.mark.parametrize(
    ("history", "asked", "expected"),
    [
        pytest.param([], DRAMA, None, id="no history"),
        pytest.param([(3, 1, DRAMA)], DRAMA, None, id="too few"),
        pytest.param([(4, 1, DRAMA)], DRAMA, (1, 4, 4), id="enough"),
        pytest.param([(30, 1, DRAMA), (10, 2, DRAMA)], DRAMA, None, id="divided"),
        pytest.param([(50, 1, DRAMA)], DOCUMENTARY, None, id="the first of its kind"),
        pytest.param([(200, 1, DRAMA), (1, 2, DOCUMENTARY), (1, 3, DOCUMENTARY)], DOCUMENTARY, None, id="an exception"),
        pytest.param([(200, 1, DRAMA), (4, 2, DOCUMENTARY)], DOCUMENTARY, (2, 4, 4), id="a few against many"),
    ],
)
def test_it_speaks_only_when_sure(history, asked, expected):
    precedents = Precedents(
        (library, traits_of(details, "")) for count, library, details in history for _ in range(count)
    )
    found = precedents.pattern_for(traits_of(asked, ""))
    assert (found and (found.library_id, found.agreeing, found.total)) == expected


def test_what_libraries_hold_is_suggested_with_its_reason_and_can_become_a_rule(api, admin, stocked, anime, radarr):
    manage, route = api(admin), f"/api/queue/tasks/{looked_up().pk}"
    conditions = {"genres": ["Animation"], "languages": ["Japanese"]}
    assert manage.get(route).json()["suggestion"] == {
        "library_id": anime.pk,
        "rule_id": None,
        "why": "9 of 10 titles like this went to Anime. Genre: Animation · Language: Japanese",
        "conditions": conditions,
    }
    adopted = [manage.post("/api/routing/rules/adopt", {"library_id": anime.pk, **conditions}) for _ in range(2)]
    assert [each.status_code for each in adopted] == [201, 200]
    assert manage.get(route).json()["suggestion"]["rule_id"] == Rule.objects.get(is_automatic=False).pk
    assert (radarr.writes, Classification.objects.count()) == ([], 0)


def test_it_is_silent_before_the_lookup_about_4k_and_about_a_library_that_is_off(stocked, anime, library_on, radarr):
    assert Adviser().suggest(add_request(media_type="movie", title="Wanted", tmdb_id=129)) is None
    assert Adviser().suggest(looked_up(is_4k=True)) is None
    library_on(radarr, "Third")
    save_library(anime, is_active=False)
    assert Adviser().suggest(looked_up()) is None


def test_copies_in_4k_are_kept_apart(stock, movies, library_on, radarr):
    uhd = library_on(radarr, "4K", quality_profile_id=1)
    stock(5, "/movies", ANIME, qualityProfileId=4)
    stock(9, "/movies", ANIME, qualityProfileId=1, movieFile={"quality": {"quality": {"resolution": 2160}}})
    refresh_holdings(claim_server())
    rules = [Adviser().suggest(looked_up(is_4k=is_4k)).rule for is_4k in (False, True)]
    assert [(rule.library, rule.is_4k) for rule in rules] == [(movies, False), (uhd, True)]


def test_each_choice_counts_at_once_and_each_title_once(anime, operator):
    def choose(number):
        classify(looked_up(MADE_UP_IDS + number).pk, anime.pk, operator)
        return Adviser().suggest(looked_up(MADE_UP_IDS + 99))

    assert [choose(number) for number in (1, 2, 3, 3)] == [None] * 4
    refresh_holdings(claim_server())
    assert choose(4).why == "4 of 4 titles like this went to Anime."


def test_only_a_routing_that_arrived_counts_and_no_rule_for_everything_is_offered(api, admin, anime, radarr):
    radarr.script("POST", "movie", *[Reply(400)] * 4)
    failed = [classify(looked_up(MADE_UP_IDS + number).pk, anime.pk, admin).classification for number in range(4)]
    request, manage, rule = looked_up(MADE_UP_IDS + 99), api(admin), {"library_id": anime.pk}
    assert Adviser().suggest(request) is None
    assert manage.post("/api/routing/rules/preview", rule).json()["agreed"] == 0
    for past in failed:
        radarr.has(past.request.tmdb_id, f"/kids/{past.pk}")
        record_check(past, admin)
    page = browser_of(admin).get("/routing").text
    assert ("4 of 4 titles like this went to Anime." in page, "Make it a rule" in page) == (True, False)
    assert {manage.post("/api/routing/rules/adopt", rule | more).status_code for more in ({}, {"is_4k": False})} == {
        400
    }


@pytest.mark.parametrize(
    ("reply", "words"),
    [(Reply(503), "no server gave a usable"), (Reply(401), "refused the API key"), (Reply(200, []), "knows no title")],
)
def test_a_row_says_why_its_lookup_failed_until_one_works(admin, anime, radarr, reply, words):
    radarr.script("GET", "movie/lookup", reply)
    request = looked_up()
    assert words in browser_of(admin).get("/routing").text
    correct_request(request.pk)
    apply_rules(claim_request())
    assert words not in browser_of(admin).get("/routing").text


def test_a_noisy_history_is_learned_and_each_reason_is_a_true_rule(db):
    file_history(1000, seed=0)
    adviser, random = Adviser(), Random(0)
    speaks, right = score(adviser, 200, seed=0)
    assert speaks >= 0.7
    assert right >= 0.9
    history = list(Classification.objects.select_related("request"))
    for request in (made_up_request(random) for _ in range(15)):
        if found := adviser.suggest(request):
            assert conditions_met(found.rule, request) is not None
            alike = [past for past in history if conditions_met(found.rule, past.request) is not None]
            agreeing = sum(past.library_id == found.rule.library_id for past in alike)
            assert found.why.startswith(f"{agreeing} of {len(alike)} ")


def test_a_server_is_read_by_one_runner_and_only_if_there_is_a_choice(movies, library_on, radarr):
    assert claim_server() is None
    library_on(radarr, "Kids", root_folder_path="/kids")
    slow = Racer(claim_server, pause_at="^UPDATE")
    assert claim_server() == movies.server
    assert slow.result() is None


def test_a_list_may_be_longer_than_any_other_answer(stock, anime):
    stock(3, "/kids", ANIME, overview="x" * transport.MAX_BODY)
    refresh_holdings(claim_server())
    assert len(Holdings.objects.get(library=anime).titles) == 3


@pytest.mark.parametrize("reply", [Reply(503), Reply(200, b"<html>"), Reply(200, b'[{"tmdbId": 1}, '), Reply(200, [1])])
def test_a_bad_list_leaves_the_last_one_standing(stocked, anime, radarr, reply):
    radarr.script("GET", EVERYTHING, reply)
    schedule_refresh(anime.server)
    refresh_holdings(claim_server())
    assert len(Holdings.objects.get(library=anime).titles) == 9
