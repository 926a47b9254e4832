import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import assert_sound, assert_sound_on_both, assert_touch_targets
from tests.support.fake_arr import API_KEY, MADE_UP_IDS, FakeArr, Reply, add_library, seerr_notice


@pytest.fixture
def radarr():
    with FakeArr("radarr") as fake:
        yield fake


@pytest.fixture
def libraries(server, radarr):
    return [add_library(server, radarr, name, root) for name, root in (("Movies", "/movies"), ("Kids", "/kids"))]


def add_task(server, title, tmdb_id=None):
    return server.ok("POST", "/api/queue/tasks", media_type="movie", title=title, tmdb_id=tmdb_id)["id"]


def row(page, title):
    return page.get_by_role("listitem").filter(has_text=title)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_from_set_up_through_a_webhook_to_a_routed_title(phone, server, radarr):
    page = phone

    def check_page():
        assert_sound_on_both(page)
        assert_touch_targets(page, "main")

    page.goto("/routing")
    page.get_by_role("link", name="Set up routing").click()
    page.get_by_role("link", name="Add a server").click()
    page.get_by_label("Name").fill("Attic")
    page.get_by_label("Address").fill(radarr.url)
    page.get_by_label("API key").fill("wrong")
    press(page, "Test the connection")
    expect(page.locator("#connection")).to_contain_text("refused the API key")
    page.get_by_label("API key").fill(API_KEY)
    press(page, "Test the connection")
    expect(page.locator("#connection")).to_contain_text("Connected to version 6.1")
    check_page()
    press(page, "Save")

    page.get_by_label("Root folder").select_option("/movies-4k")
    page.get_by_label("Name").fill("Movies")
    page.get_by_label("Quality profile").select_option(label="HD-1080p")
    page.get_by_label("requested").check()
    check_page()
    press(page, "Save")
    url, secret = (page.locator(f"#webhook-{name}").inner_text() for name in ("url", "secret"))
    check_page()

    page.get_by_role("link", name="Requests").click()
    expect(page.get_by_text("No requests are waiting")).to_be_visible()
    sent = server.http("POST", url.removeprefix(server.url), None, {"Authorization": secret}, json=seerr_notice())
    assert sent.status_code == 202
    expect(row(page, "The Matrix (1999)")).to_be_visible()
    check_page()
    press(page, "Movies")
    expect(page.locator("#toasts")).to_contain_text("The Matrix (1999): saved and routed to Movies.")
    assert (radarr.titles[603]["path"], radarr.titles[603]["tags"]) == ("/movies-4k/The Matrix (1999)", [1])

    page.get_by_role("link", name="History", exact=True).click()
    expect(row(page, "The Matrix").locator(".badge")).to_have_text("Routed")
    check_page()


def test_the_queue_is_worked_by_keyboard_and_outcomes_leave_the_focus_alone(desktop, server, radarr, libraries):
    page = desktop
    page.goto("/routing/rules/new")
    page.get_by_label("Name", exact=True).fill("Family")
    page.get_by_label("Library").select_option(label="Kids (Movie)")
    page.get_by_label("Genres", exact=True).fill("family, Animation")
    press(page, "Preview on past requests")
    expect(page.locator("#preview")).to_contain_text("0 of 0")
    assert_sound(page)
    press(page, "Save")
    expect(row(page, "Family")).to_contain_text("Genre: family, Animation")
    assert_sound(page)

    for title, tmdb_id in (("Spirited Away", 129), ("The Matrix", 603), ("Nameless", None), ("Unwanted", 7)):
        add_task(server, title, tmdb_id)
    page.goto("/routing")
    expect(row(page, "Spirited Away")).to_contain_text("The rule “Family” suggests Kids. Genre: Animation, Family")
    expect(row(page, "Spirited Away")).to_be_focused()

    gate = radarr.hold("POST", "movie")
    # The second key finds a choice under way, and the second Enter finds no suggestion.
    for key in ("Enter", "1", "j", "Enter", "1", "ArrowDown", "2"):
        page.keyboard.press(key)
    expect(row(page, "Nameless")).to_contain_text(re.compile("Saved to Kids.*needs a TMDB id.*Failed", re.S))
    gate.open()
    expect(row(page, "Spirited Away")).to_contain_text(re.compile("Saved to Kids.*Routed", re.S))
    expect(row(page, "The Matrix")).to_contain_text(re.compile("Saved to Movies.*Routed", re.S))
    expect(row(page, "Nameless")).to_be_focused()
    assert len(radarr.posts) == 2
    assert_sound(page)

    page.keyboard.type("jx")
    expect(row(page, "Unwanted")).to_contain_text("Dismissed by admin")
    expect(page.locator("#waiting")).to_be_hidden()
    page.keyboard.press("u")
    expect(page.locator("#waiting")).to_have_text("1")

    page.keyboard.type("/matrix\n")
    press(page, "Add to the queue")
    expect(row(page, "The Matrix (1999)")).to_be_focused()
    page.keyboard.press("2")
    expect(row(page, "The Matrix (1999)")).to_contain_text("already in Movies, and Kandev moved nothing")


def test_a_choice_whose_answer_is_lost_is_never_sent_again(desktop, tabs, server, radarr, libraries):
    page, sent = desktop, []
    tabs.expect_error("ERR_FAILED")

    def lose_the_answer(route):
        sent.append(route.fetch().status)
        route.abort()

    page.route("**/classify", lose_the_answer)
    add_task(server, "The Matrix", 603)
    other = add_task(server, "Spirited Away", 129)
    page.goto("/routing")
    row(page, "The Matrix").press("1")
    expect(page.locator("#toasts")).to_contain_text("may or may not be saved")
    row(page, "The Matrix").press("1")

    # By the time that the page has noticed this, a retry would have gone out.
    server.ok("POST", f"/api/queue/tasks/{other}/cancel")
    expect(row(page, "Spirited Away")).to_contain_text("Dismissed by admin")
    row(page, "Spirited Away").press("1")
    page.get_by_role("link", name="Open history").first.click()
    expect(row(page, "The Matrix")).to_contain_text("Routed")
    assert sent == [202]


def test_choices_are_saved_at_the_keypress_while_the_server_hangs(desktop, server, radarr, libraries):
    page, ids = desktop, [MADE_UP_IDS + number for number in range(9)]
    for tmdb_id in ids:
        add_task(server, "Film", tmdb_id)
    page.goto("/routing")
    expect(row(page, "Film").first).to_be_focused()
    gate = radarr.hold("POST", "movie")
    page.keyboard.type("1j" * len(ids))
    expect(row(page, "Under way")).to_have_count(len(ids))
    page.get_by_role("link", name="History", exact=True).click()
    page.wait_for_url("**/history")
    gate.open()
    expect(page.locator(".entries .badge")).to_have_text(["Routed"] * len(ids))
    assert sorted(call.body["tmdbId"] for call in radarr.posts) == ids

    # From those choices it has learned.
    add_task(server, "Next", MADE_UP_IDS + 99)
    page.get_by_role("link", name="Requests").click()
    expect(row(page, "Next")).to_contain_text("9 of 9 titles like this went to Movies.")
    expect(page.get_by_role("button", name="Make it a rule")).to_have_count(0)


def test_a_title_that_another_library_has_is_filed_there_with_one_key(desktop, tabs, server, radarr, libraries):
    page = desktop
    for title, tmdb_id in (("The Matrix", 603), ("Spirited Away", 129)):
        radarr.has(tmdb_id, f"/kids/{title}")
        add_task(server, title, tmdb_id)
    page.goto("/routing")
    expect(row(page, "The title is already in Kids.")).to_have_count(2)
    for title in ("Spirited Away", "The Matrix"):
        row(page, title).press("1")
        expect(row(page, title)).to_contain_text("File it in Kids")
    assert_sound(page)
    # A second tab that hears of no change.
    other = tabs.open(server)
    other.add_init_script("Object.defineProperty(document, 'hidden', {value: true})")
    other.goto(f"/routing?with={row(page, 'The Matrix').get_attribute('data-task')}")
    expect(row(other, "The Matrix")).to_contain_text("File it in Kids")
    page.keyboard.type("ff")
    expect(row(page, "The Matrix")).to_contain_text(re.compile("Saved to Kids.*Routed", re.S))
    tabs.expect_error("status of 409")
    row(other, "The Matrix").press("f")
    expect(other.locator("#toasts")).to_contain_text("Nothing was sent")

    row(page, "Spirited Away").get_by_role("link", name="Open history").click()
    page.wait_for_url("**/history/*")
    assert_sound(page)
    other.goto(page.url)
    page.keyboard.press("f")
    expect(page.locator("#record")).to_contain_text(re.compile("Routed.*Saved to Kids", re.S))
    expect(page.get_by_role("button", name="Reprocess", exact=True)).to_be_visible()
    other.keyboard.press("f")
    expect(other.locator("body")).to_contain_text("it has been reprocessed already")
    assert (server.ok("GET", "/api/routing/history")["total"], radarr.posts) == (4, [])


def test_a_learned_suggestion_becomes_a_rule_with_one_key(desktop, server, radarr):
    for number in range(20):
        root, genre = ("/kids", "Family") if number % 2 else ("/movies", "Drama")
        radarr.has(MADE_UP_IDS + number, f"{root}/{number}", genres=[genre])
    radarr.catalogue[0] = radarr.catalogue[0] | {"genres": ["Drama"]}
    add_library(server, radarr, "Movies", "/movies")
    add_library(server, radarr, "Kids", "/kids")
    add_task(server, "The Matrix", 603)
    desktop.goto("/routing")
    expect(row(desktop, "The Matrix")).to_contain_text("10 of 10 titles like this went to Movies.")
    row(desktop, "The Matrix").press("r")
    expect(row(desktop, "The Matrix")).to_contain_text(re.compile("The rule .* suggests Movies"))


def test_monitor_is_one_key_in_the_queue_and_in_history(desktop, server, radarr):
    page = desktop
    add_library(server, radarr, monitor_existing=False)
    for title, tmdb_id in (("The Matrix", 603), ("Spirited Away", 129)):
        radarr.has(tmdb_id, f"/movies/{title}", monitored=False)
        add_task(server, title, tmdb_id)
    page.goto("/routing")
    expect(row(page, "The Matrix")).to_be_focused()
    page.keyboard.type("1j1")
    expect(row(page, "will not be fetched")).to_have_count(2)
    page.keyboard.type("mm")
    expect(row(page, "Spirited Away").locator(".badge")).to_have_text("Routed")

    row(page, "The Matrix").get_by_role("link", name="Open history").click()
    page.wait_for_url("**/history/*")
    assert_sound(page)
    page.keyboard.press("m")
    expect(page.locator("#record .badge")).to_have_text("Routed")
    expect(page.get_by_role("button", name="Check")).to_be_focused()
    assert [route for route, _ in radarr.writes] == ["movie/editor", "command"] * 2


def test_history_tells_the_three_outcomes_apart_and_mends_them(desktop, server, radarr):
    # With one library no title is looked for beforehand, so the script meets only the routings' reads.
    page, libraries = desktop, [add_library(server, radarr)]
    radarr.script("GET", "movie", None, None, None, Reply(503))
    for title, tmdb_id in (("The Matrix", 603), ("Spirited Away", 129), ("Nameless", None)):
        server.ok("POST", f"/api/queue/tasks/{add_task(server, title, tmdb_id)}/classify", library_id=libraries[0])
    page.goto("/routing/history")
    expect(page.locator(".entries .badge")).to_have_text(["Failed", "Unconfirmed", "Routed"])
    assert_sound(page)

    check = row(page, "Spirited Away").get_by_role("button", name="Check")
    check.press("Enter")
    expect(row(page, "Spirited Away").locator(".badge")).to_have_text("Routed")
    expect(page.locator("#toasts")).to_contain_text("already lists the title")
    expect(check).to_be_focused()

    row(page, "Nameless").get_by_role("link", name="Reprocess").click()
    page.get_by_label("TMDB id").fill("1000000")
    press(page, "Reprocess")
    expect(page.locator("#reprocess")).to_contain_text("These ids belong to: Title 1000000 (2020)")
    assert_sound(page)
    press(page, "Reprocess as this title")
    expect(row(page, "Title 1000000")).to_be_focused()
    page.keyboard.press("1")
    expect(page.locator("#toasts")).to_contain_text("Title 1000000 (2020): saved and routed to Movies.")
    assert [call.body["tmdbId"] for call in radarr.posts] == [603, 129, 1_000_000]


def test_set_up_follows_the_chosen_server_and_rules_are_reordered_in_place(desktop, server, libraries):
    page = desktop
    with FakeArr("sonarr", version="3.0.10") as sonarr:
        add_library(server, sonarr, "Shows")
        page.goto("/routing/libraries/new")
        page.get_by_label("Name").fill("Anime")
        page.get_by_label("Server").select_option(label="Sonarr")
        page.get_by_label("Language profile").select_option(label="Japanese")
        page.get_by_label("Root folder").select_option("/anime")
        page.get_by_label("Quality profile").select_option(label="Any")
        press(page, "Save")
        expect(row(page, "Anime")).to_contain_text("Sonarr · /anime")

    for name in ("First", "Second"):
        server.ok("POST", "/api/routing/rules", name=name, library_id=libraries[0])
    page.goto("/routing/rules")
    up = row(page, "Second").get_by_role("button", name="Move up")
    up.press("Enter")
    expect(page.locator("#rules a")).to_have_text(["Second", "First"])
    expect(up).to_be_focused()
