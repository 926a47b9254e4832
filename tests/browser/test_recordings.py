"""Upload to transcript, playback and naming, with the real Whisper."""

import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.audio import dialogue, flac, silence, two_speakers, whisper_folder, zipped
from tests.support.browser import assert_sound, assert_sound_on_both, assert_touch_targets
from tests.support.minutes import KEY, Endpoint
from tests.support.recordings import SUBTITLES, give_microphone, imported
from tests.support.server import PASSWORD
from tests.support.slow_connection import SlowConnection
from tests.support.voice_model import voice_model
from tests.support.waiting import wait_for


@pytest.fixture
def server(install, request):
    voices = voice_model() if hasattr(request, "param") else str(install.folder / "absent.onnx")
    install.env |= {"KANDEV_WHISPER_MODEL": whisper_folder(), "KANDEV_VOICE_MODEL": voices}
    return install.start()


def choose(page, name, content):
    page.locator("#files").set_input_files({"name": name, "mimeType": "", "buffer": content})


def until_ready(page):
    expect(page.locator("#state")).to_have_attribute("data-state", "ready", timeout=600_000)


def heard_from(page):
    """Wait until sound is really being played, and say at which second."""
    playing = "audio => !audio.paused && !audio.seeking && audio.readyState > 2 && audio.currentTime"
    return wait_for(lambda: page.locator("audio").evaluate(playing), "playback")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_an_upload_becomes_a_transcript_that_plays_from_a_click(desktop, server):
    page = desktop
    page.goto("/meetings")
    page.get_by_role("link", name="Add a recording").click()
    assert_sound(page)
    choose(page, "craig.zip", two_speakers())
    expect(page.locator("#state")).to_contain_text("Still transcribing")
    expect(page.locator("#measurements tbody tr").first).not_to_contain_text("0")
    until_ready(page)
    expect(page.locator(".speaker")).to_have_text(["chair", "guest", "chair", "guest"])
    expect(page.locator("#measurements")).to_contain_text("48000 Hz")
    assert_sound(page)

    third = page.locator(".block").nth(2).locator("[data-at]").first
    third.click()
    assert 13 < heard_from(page) < 21
    button(page, "Pause").click()
    page.get_by_label("Hear guest").uncheck()
    with page.expect_response(re.compile("mute=200")):
        page.locator(".lane").first.click(position={"x": 2, "y": 5})
    assert heard_from(page) < 10

    page.goto(f"{page.url}?t=15")
    expect(third).to_have_attribute("aria-current", "true")
    button(page, "Play").click()
    assert 15 <= heard_from(page) < 25

    expect(page.locator(".lane.wave")).to_have_count(2)
    page.locator("audio").evaluate("audio => (audio.loop = true)")
    server.ok("DELETE", f"/api{urlsplit(page.url).path}/tracks/100/audio")
    expect(page.locator("#measurements tr", has_text="chair")).to_contain_text("Audio erased")
    assert page.locator("audio").evaluate("audio => audio.paused && !audio.buffered.length")
    button(page, "Actions for guest").click()
    page.locator(".menu:popover-open").get_by_text("Erase the audio").click()
    page.locator("#confirm [value=yes]").click()
    expect(page.locator("#state")).to_contain_text("The audio is gone")
    expect(page.locator("#player")).to_be_hidden()
    expect(page.locator(".block")).to_have_count(4)


def test_naming_tagging_sharing_and_finding(phone, tabs, server):
    page = phone
    tabs.expect_error("status of 400")
    url = imported(server, SUBTITLES)
    page.goto(url)
    button(page, "Rename").click()
    page.get_by_label("Title", exact=True).fill("x" * 201)
    page.get_by_label("Description", exact=True).fill("what we\ndecided")
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_have_text("At most 200 characters are allowed.")
    page.get_by_label("Title", exact=True).fill("  Sprint <34>  ")
    button(page, "Save").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Sprint <34>")
    expect(page).to_have_title("Sprint <34> · Kandev")
    assert server.ok("GET", f"/api{url}/name") == {"title": "Sprint <34>", "description": "what we\ndecided"}

    for tag in ("Kunde", "later"):
        page.get_by_label("New tag").fill(tag)
        page.get_by_label("New tag").press("Enter")
        expect(button(page, f"Remove {tag.lower()}")).to_be_visible()
    button(page, "Remove later").click()
    expect(page.locator("#tags .item")).to_have_text(["kunde"])
    page.get_by_label("Account to share with").fill("member")
    button(page, "Share").click()
    expect(button(page, "Remove member")).to_be_visible()
    assert server.ok("GET", f"/api{url}", "member")["tags"] == []
    button(page, "Actions for Guest").click()
    button(page, "Rename or link to an account").click()
    page.get_by_role("dialog").get_by_label("Name", exact=True).fill("Benedict")
    button(page, "Save").click()
    expect(page.locator(".speaker").nth(1)).to_have_text("Benedict")
    assert_sound_on_both(page)
    assert_touch_targets(page)

    page.goto("/sessions")
    expect(page.get_by_text("It does not reach spoken words.")).to_be_visible()
    page.get_by_role("searchbox").fill("budget")
    expect(page.get_by_text("No session matches")).to_be_visible()
    page.get_by_role("searchbox").fill("DECIDED")
    expect(page.get_by_text("1 session")).to_be_visible()
    assert_sound_on_both(page)
    page.get_by_role("link", name="Sprint <34>").click()
    button(page, "More").click()
    button(page, "Delete").click()
    page.locator("#confirm [value=yes]").click()
    expect(page.get_by_text("No meetings yet")).to_be_visible()


def test_an_empty_transcript_says_which_kind_of_empty_it_is(desktop, server):
    listed = [{"discord_user_id": "1", "display_name": "chair"}]
    url = f"/sessions/{server.ok('POST', '/api/sessions', participants=listed)['id']}"
    server.http("PATCH", f"/api{url}/tracks/1/audio?offset=0", data=b"not audio")
    desktop.goto(url)
    expect(desktop.locator("#state .notice.accent")).to_contain_text("Still recording")
    button(desktop, "Finish now").click()
    desktop.locator("#confirm [value=yes]").click()
    expect(desktop.locator("#state .notice.info")).to_contain_text("Still transcribing")
    expect(desktop.locator("#state .notice.danger")).to_contain_text(
        "chair: The audio cannot be decoded.", timeout=600_000
    )
    assert_sound(desktop)
    desktop.goto(imported(server, flac(silence(5))))
    expect(desktop.locator("#state .empty")).to_contain_text("Nobody spoke", timeout=600_000)

    button(desktop, "More").click()
    button(desktop, "Transcribe again").click()
    desktop.get_by_label("Spoken language").select_option("de")
    with desktop.expect_response(re.compile("requeue")) as asked:
        button(desktop, "Transcribe").click()
    assert asked.value.ok
    assert asked.value.request.post_data_json.keys() == {"corrections", "language", "time_zone", "request_id"}


def test_an_upload_resumes_after_a_reload_and_survives_a_lost_answer(desktop, tabs, server, tmp_path):
    tabs.expect_error("ERR_FAILED|status of 40[09]")
    path, offsets = tmp_path / "big.zip", []
    path.write_bytes(zipped({"talk.vtt": SUBTITLES, "raw.dat": bytes(9 * 2**20)}, 0))

    def unreliable(route):
        offsets.append(int(route.request.url.rpartition("=")[2]) // 2**20)
        if offsets == [0]:
            piece = route.request.url.removeprefix(server.url)
            server.http("PATCH", piece, data=path.read_bytes()[: 4 * 2**20])
        route.abort() if offsets == [0] or (offsets[-1] == 8 and not reloaded) else route.continue_()

    reloaded = False
    desktop.route(re.compile("offset="), unreliable)
    desktop.on("dialog", lambda dialog: dialog.accept())
    desktop.goto("/recordings/new")
    with desktop.expect_request(re.compile(f"offset={8 * 2**20}")):
        desktop.locator("#files").set_input_files(path)
    expect(desktop.get_by_text("Waiting for the server…")).to_be_visible()
    desktop.reload()
    reloaded = True
    desktop.locator("#files").set_input_files(path)
    until_ready(desktop)
    assert [offset for offset in offsets if offset < 8] == [0, 0, 4]

    desktop.goto("/recordings/new")
    choose(desktop, "song.mp3", b"no sound here")
    expect(desktop.get_by_role("alert")).to_contain_text("It holds no audio")


def test_the_microphone_is_saved_as_it_goes_and_then_transcribed(desktop, tabs, server):
    tabs.expect_error("status of 40[13]")
    give_microphone(desktop)
    desktop.goto("/recordings/new")
    button(desktop, "Start recording").click()
    expect(desktop.locator("#saved")).to_have_text("Saved")
    [session] = server.ok("GET", "/api/sessions")["sessions"]
    assert session["ended_at"] is None
    assert server.http("GET", f"/api/sessions/{session['id']}/tracks/user-1/audio").content
    desktop.get_by_label("Spoken language").select_option("en")
    desktop.context.clear_cookies(name="kandev_session")
    expect(desktop.get_by_role("alert")).to_contain_text("sign in again in another tab")
    expect(desktop.get_by_role("link", name="Download what")).to_have_attribute("download", "recording.webm")
    form = {"username": "admin", "password": PASSWORD}
    form["csrfmiddlewaretoken"] = desktop.locator("meta[name=csrf-token]").get_attribute("content")
    desktop.context.request.post("/sign-in", form=form)
    expect(desktop.get_by_role("alert")).to_be_hidden()
    desktop.evaluate("window.spoken")
    button(desktop, "Stop and transcribe").click()
    until_ready(desktop)
    expect(desktop.locator("#transcript")).to_contain_text("young man")
    expect(desktop.locator("#language")).to_have_value("en")
    desktop.locator("[data-at]").first.click()
    assert heard_from(desktop)


def test_two_tabs_on_a_slow_line_change_only_what_each_changed(desktop, tabs, server):
    tabs.expect_error("status of 409")
    page, api = desktop, f"/api{imported(server, SUBTITLES)}"
    server.ok("PUT", f"{api}/shares", usernames=["member"])
    page.goto(api.removeprefix("/api"))
    server.ok("PUT", f"{api}/tags", tags=["theirs"])
    server.ok("PUT", f"{api}/shares", usernames=[])
    with SlowConnection(page).slow_requests():
        page.get_by_label("New tag").press_sequentially("budget\nhiring\nlegal\nnex")
        page.get_by_label("Account to share with").press_sequentially("stranger\n")
    expect(page.locator("#tags .item")).to_have_text(["budget", "hiring", "legal", "theirs"])
    expect(page.locator("#sharing .item")).to_have_text(["stranger"])
    expect(page.get_by_label("New tag")).to_have_value("nex")

    button(page, "Rename").click()
    server.ok("PUT", f"{api}/name", title="Theirs", description="their notes")
    page.get_by_label("Title", exact=True).fill("Mine")
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("changed to “Theirs”")
    page.get_by_label("Title", exact=True).press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Mine")
    expect(page.locator(".description")).to_have_text("their notes")

    for label, text, end in (("Account", "member", "Cancel"), ("Name", "Visitor", "Save")):
        button(page, "Actions for Guest").click()
        button(page, "Rename or link to an account").click()
        page.get_by_role("dialog").get_by_label(label, exact=True).fill(text)
        button(page, end).click()
    expect(page.locator(".speaker").nth(1)).to_have_text("Visitor")
    assert server.http("GET", api, "member").status_code == 404


def test_a_phone_in_los_angeles_finds_corrects_and_dates_a_meeting(tabs, server):
    page = tabs.open(server, device="phone", timezone_id="America/Los_Angeles")
    page.goto(imported(server, SUBTITLES))
    page.get_by_label("Find in this transcript").fill("THÉ ")
    button(page, "Next match").click()
    expect(page.locator("#finds")).to_contain_text("2 of 2")
    assert page.evaluate("[...CSS.highlights.get('found')].map(String)") == ["The", "the"]

    button(page, "Correct").click()
    button(page, "The budget page is slow.").click()
    page.get_by_label("Sentence").fill("A <b>budget</b> page is slow.")
    assert_sound(page)
    button(page, "This part is private.").click()
    expect(page.get_by_label("Sentence")).to_have_value("This part is private.")
    page.get_by_label("Speaker", exact=True).select_option("Guest")
    button(page, "Save").click()
    expect(page.locator(".corrected")).to_have_text(["A <b>budget</b> page is slow.", "This part is private."])
    expect(page.locator(".speaker")).to_have_text(["Chair", "Guest", "Guest"])
    expect(page.locator("#finds")).to_contain_text("1 of 1")
    expect(button(page, "This part is private.")).to_be_focused()

    button(page, "More").click()
    button(page, "Set the date").click()
    page.get_by_label("The meeting began at").fill("2026-12-20T18:00")
    button(page, "Save").click()
    expect(page.locator("#header time")).to_have_attribute("datetime", "2026-12-21T02:00:00+00:00")
    page.goto("/meetings")
    page.get_by_label("To", exact=True).fill("2026-12-19")
    expect(page.get_by_text("No session matches")).to_be_visible()
    page.get_by_label("To", exact=True).fill("2026-12-20")
    expect(page.locator("#found li")).to_contain_text("Dec 20")


@pytest.mark.parametrize("server", ["with the voice model"], indirect=True)
def test_one_file_comes_out_as_its_voices(desktop, server):
    page = desktop
    page.goto("/recordings/new")
    choose(page, "call.flac", dialogue())
    expect(page.locator(".speaker")).to_have_text(["Speaker 1", "Speaker 2", "Speaker 1"], timeout=600_000)
    expect(page.locator(".lane")).to_have_count(3)
    assert_sound(page)
    button(page, "Correct").click()
    page.locator("[data-at]").first.click()
    page.get_by_label("Sentence").fill("He was not ill.")
    page.get_by_label("Sentence").press("Enter")
    expect(page.locator("#at-stake")).to_contain_text("This discards 1 correction.")
    button(page, "Actions for Speaker 2").click()
    button(page, "Merge with another speaker").click()
    button(page, "Save").click()
    expect(page.locator(".speaker")).to_have_text(["Speaker 1"])

    def tell_apart(menu, voices):
        button(page, f"Actions for {menu}").last.click()
        button(page, "Tell voices apart").click()
        page.get_by_role("dialog").get_by_label("Voices").select_option(voices)
        page.get_by_role("dialog").get_by_role("button", name="Tell voices apart").click()

    tell_apart("Speaker 1", "2")
    expect(page.locator(".speaker")).to_have_text(["Speaker 1", "Speaker 2", "Speaker 1"], timeout=600_000)
    server.ok("PATCH", f"/api{urlsplit(page.url).path}/tracks/voice-2", display_name="Guest")
    tell_apart("Speaker 1, Speaker 2", "1")
    expect(page.locator("#state")).to_contain_text("this would remove Guest", timeout=600_000)
    expect(page.locator(".speaker")).to_have_text(["Speaker 1", "Guest", "Speaker 1"])
    assert_sound(page)
    button(page, "Remove and go on").dblclick()
    expect(page.locator(".speaker")).to_have_text(["Speaker 1"], timeout=600_000)


def test_minutes_are_set_up_written_edited_and_become_a_task(phone, server, tmp_path):
    page = phone
    server.ok("POST", "/api/workspaces", name="Site", path=str(tmp_path))
    page.goto(url := imported(server, SUBTITLES))
    button(page, "Write minutes").click()
    page.get_by_role("link", name="Choose a model").click()
    with Endpoint() as endpoint:
        for label, text in {"Address": endpoint.url, "Model": "small", "API key": KEY}.items():
            page.get_by_label(label).fill(text)
        button(page, "Save").click()
        expect(button(page, "Remove")).to_be_visible()
        assert_sound(page)
        page.goto(url)
        button(page, f"Write minutes at {endpoint.host}").dblclick()
        expect(page.locator("#minutes")).to_contain_text("Written by a model, small.")
        assert len(endpoint.questions) == 1
    expect(page.locator(".point > p").first).to_have_text("The budget page <b>is</b> slow.")
    page.locator("#minutes").get_by_role("link", name="1:05").click()
    expect(page.locator("[data-at][aria-current]")).to_have_text("Let us cache the totals.")
    button(page, "Edit: Cache the totals.").click()
    page.get_by_role("dialog").get_by_label("Text").fill("Cache the yearly totals.")
    button(page, "Save").click()
    expect(page.locator(".point > p").last).to_have_text("Cache the yearly totals. Edited")
    assert_sound(page)
    button(page, "Make a task in Site").click()
    page.get_by_role("link", name="Open the task").click()
    expect(page.locator("#talk h1")).to_have_text("Cache the yearly totals.")


def test_minutes_survive_an_older_page_and_a_lost_answer(desktop, tabs, server):
    tabs.expect_error("ERR_FAILED|status of 409")
    page, url = desktop, imported(server, SUBTITLES)
    api, points = f"/api{url}/minutes", desktop.locator(".point > p")
    with Endpoint() as endpoint:
        server.command("shell", "-v0", "-c", f"Writer.objects.create(url={endpoint.url!r}, model='small')")
        page.goto(url)
        server.ok("POST", api)
        action = wait_for(lambda: server.ok("GET", api)["items"], "minutes")[-1]
        server.ok("PATCH", f"{api}/items/{action['id']}", text="Cache them by May.")
        button(page, f"Write minutes at {endpoint.host}").click()
        expect(page.locator("#toasts")).to_contain_text("Somebody changed this meanwhile")
        expect(points.last).to_have_text("Cache them by May. Edited")
        assert len(endpoint.questions) == 1
        button(page, "Actions for the minutes").click()
        button(page, f"Write minutes at {endpoint.host}").click()
        page.locator("#confirm [value=yes]").click()
        expect(page.locator(".point").last).to_contain_text("In place of: Cache the totals.")
    assert_sound(page)

    def lose_the_answer(route):
        route.fetch()
        route.abort()

    page.route("**/minutes/items", lose_the_answer, times=1)
    button(page, "Actions for the minutes").click()
    button(page, "Add a point").click()
    page.get_by_role("dialog").get_by_label("Text").fill("Ship.")
    button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_contain_text("The server cannot be reached.")
    button(page, "Save").click()
    expect(points.filter(has_text="Ship.")).to_have_count(1)
