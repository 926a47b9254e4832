"""Each title is filed once: where it already is beats any suggestion."""

import pytest

from kandev_routing.arr.client import Arr
from kandev_routing.automation import apply_rules, claim_request
from kandev_routing.classification import classify, classify_later
from kandev_routing.errors import NothingToRefile
from kandev_routing.history import record_check, refile
from kandev_routing.holdings import claim_server, refresh_holdings, schedule_refresh
from kandev_routing.intake import add_request
from kandev_routing.models import Classification, MediaRequest, Rule
from kandev_routing.rules import save_rule
from kandev_routing.sender import claim_work, send_claimed
from kandev_routing.suggestions import Adviser
from tests.support.fake_arr import Reply
from tests.support.forms import browser_of
from tests.support.races import Racer

SERIES = 81189


@pytest.fixture
def anime(library_on, sonarr, shows):
    return library_on(sonarr, "Anime", root_folder_path="/anime")


@pytest.fixture
def misfiled(shows, anime, sonarr, operator):
    sonarr.has(SERIES, "/anime/Breaking Bad", monitors=[1])
    return classify(season(2).pk, shows.pk, operator).classification


def season(number, **fields):
    request = add_request(media_type="tv", title="Breaking Bad", tvdb_id=SERIES, seasons=[number], **fields)
    while claimed := claim_request():
        apply_rules(claimed)
    return MediaRequest.objects.get(pk=request.pk)


def suggested(request):
    return (found := Adviser().suggest(request)) and found.rule.library


def test_the_library_that_has_the_title_is_suggested_and_no_rule_sends_it_elsewhere(rest, shows, anime, sonarr):
    save_rule(Rule(), name="All", library=shows, is_automatic=True)
    sonarr.has(SERIES, "/anime/Breaking Bad", monitors=[1])
    task = rest.get(f"/api/queue/tasks/{season(2).pk}").json()
    assert task["suggestion"] == {"library_id": anime.pk, "rule_id": None, "why": "The title is already in Anime."}
    assert (task["status"], sonarr.writes) == ("pending", [])
    sonarr.titles[SERIES]["path"] = "/tv/Breaking Bad"
    assert season(3).classification.routing == "monitored"


def test_a_choice_that_is_under_way_counts_for_the_next_season(shows, anime, operator):
    save_rule(Rule(), name="All", library=shows)
    first, second = season(1), season(2)
    classify_later(first.pk, anime.pk, operator)
    assert suggested(second) == anime
    send_claimed(claim_work([]))
    assert suggested(second) == anime


def test_a_title_that_was_deleted_since_is_no_longer_there(shows, anime, sonarr, operator):
    classify(season(1).pk, anime.pk, operator)
    sonarr.titles.clear()
    assert suggested(season(2)) is None


def after_a_reading(library, request):
    schedule_refresh(library.server)
    while server := claim_server():
        refresh_holdings(server)
    return suggested(MediaRequest.objects.get(pk=request.pk))


@pytest.mark.parametrize("known_by", ["its own id", "a lookup"])
def test_a_waiting_request_follows_a_title_that_is_added_moved_or_deleted_by_hand(shows, anime, sonarr, known_by):
    request = season(2)
    if known_by == "a lookup":
        MediaRequest.objects.update(tvdb_id=None)
    sonarr.has(SERIES, "/anime/Breaking Bad")
    assert after_a_reading(anime, request) == anime
    sonarr.titles[SERIES]["path"] = "/tv/Breaking Bad"
    assert after_a_reading(anime, request) == shows
    sonarr.titles.clear()
    assert after_a_reading(anime, request) is None


def test_a_reading_outranks_only_what_was_known_before_it(shows, anime, sonarr, operator, monkeypatch):
    first, second, later = season(1), season(2), []

    def overtaken(arr):
        classify(first.pk, anime.pk, operator)
        later.append(season(3))
        return []

    with monkeypatch.context() as patch:
        patch.setattr(Arr, "all_titles", overtaken)
        assert after_a_reading(anime, second) == anime
    assert MediaRequest.objects.get(pk=later[0].pk).held_by == [anime.pk]
    sonarr.titles.clear()
    assert after_a_reading(anime, second) is None


def test_a_reading_of_one_server_leaves_what_another_has(shows, library_on, fake):
    other = fake("sonarr")
    other.has(SERIES, "/tv/Breaking Bad")
    attic = library_on(other, "Attic")
    request = season(1)
    assert [after_a_reading(each, request) for each in (attic, shows)] == [attic, attic]


def test_another_server_counts_even_while_it_is_down_but_not_in_another_resolution(shows, library_on, fake):
    other = fake("sonarr")
    other.has(SERIES, "/tv/Breaking Bad")
    attic = library_on(other, "Attic")
    while server := claim_server():
        refresh_holdings(server)
    other.script("GET", "series", Reply(503))
    assert [suggested(season(1, is_4k=is_4k)) for is_4k in (False, True)] == [attic, None]
    save_rule(Rule(), name="Sharp", library=attic, is_4k=True, requesters=["somebody else"])
    assert [suggested(season(1, is_4k=is_4k)) for is_4k in (False, True)] == [None, attic]


def test_a_failure_names_the_library_and_one_call_files_the_title_there(rest, misfiled, shows, anime, operator):
    route = f"/api/routing/history/{misfiled.pk}"
    assert rest.get(route).json()["other_library_id"] == anime.pk
    for page in (f"/routing?with={misfiled.request_id}", "/routing/history", f"/routing/history/{misfiled.pk}"):
        text = browser_of(operator).get(page).text
        assert ("already in Anime" in text, "File it in Anime" in text, "Move it" in text) == (True, True, False)
    answers = [rest.post(f"{route}/refile", {"library_id": each.pk}).status_code for each in (shows, anime, anime)]
    assert answers == [409, 202, 409]
    send_claimed(claim_work([]))
    assert Classification.objects.values_list("library", "routing").first() == (anime.pk, "monitored")


def test_two_presses_file_it_once(misfiled, anime, operator):
    first = Racer(lambda: refile(misfiled, anime.pk, operator), pause_at="INSERT INTO .kandev_routing_mediarequest")
    second = Racer(lambda: refile(misfiled, anime.pk, operator))
    second.blocks()
    first.result()
    with pytest.raises(NothingToRefile):
        second.result()
    assert MediaRequest.objects.count() == 2


def test_a_check_follows_the_title(rest, misfiled, sonarr, operator):
    sonarr.titles[SERIES]["path"] = "/elsewhere/Breaking Bad"
    record_check(misfiled, operator)
    assert rest.get(f"/api/routing/history/{misfiled.pk}").json()["other_library_id"] is None


def test_a_library_inside_anothers_folder_keeps_its_titles(shows, library_on, sonarr, operator):
    sonarr.roots.append("/tv/anime")
    inner = library_on(sonarr, "Anime", root_folder_path="/tv/anime")
    sonarr.has(SERIES, "/tv/anime/Breaking Bad")
    request = season(2)
    assert suggested(request) == inner
    assert classify(request.pk, shows.pk, operator).reason == "wrong_folder"
