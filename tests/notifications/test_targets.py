import subprocess
import sys

import pytest
from django.db import connection

from kandev.core.events import Event, emit
from kandev_notifications.message_text import LABELS, escape_for_chat
from kandev_notifications.models import Target
from tests.support.forms import Tab, browser_of
from tests.support.machine import free_port

ROUTE = "/api/notification-targets"


def test_admin_adds_a_url_for_anybody_and_it_never_comes_back(api, admin, member, stranger, hook):
    assert api(member).post(ROUTE, {"url": hook.url}).status_code == 403
    made = api(admin).post(ROUTE, {"url": f' "{hook.url}"\n', "user": "member"})
    assert made.status_code == 201
    assert (made.data["user"], made.data["name"], made.data["events"]) == ("member", "JSON", list(Event))
    assert api(admin).post(ROUTE, {"url": hook.url, "user": "member"}).status_code == 409

    route = f"{ROUTE}/{made.data['id']}"
    assert api(member).post(f"{route}/test").data == {"ok": True, "error": None}
    assert hook.told() == [("Kandev", "This is a test. Notifications will arrive here.\nhttp://testserver/")]
    assert api(member).patch(route, {"events": ["limit"]}).data["events"] == ["limit"]
    assert api(member).patch(route, {"url": hook.url + "2"}).status_code == 403
    assert api(member).patch(route, {"user": "admin"}).status_code == 400
    for call in (api(stranger).get, api(stranger).patch, api(stranger).delete):
        assert call(route).status_code == 404
    assert api(stranger).post(f"{route}/test").status_code == 404
    assert api(stranger).get(ROUTE).data["targets"] == []

    pages = [browser_of(admin).get(f"/settings/notifications{rest}") for rest in ("", f"/{made.data['id']}")]
    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM kandev_notifications_target")
        shown = [str(cursor.fetchall()), api(admin).get(ROUTE).text, made.text, *(page.text for page in pages)]
    assert all("JSON" in each and "s3cret" not in each for each in shown)
    assert api(member).delete(route).status_code == 204


def test_bad_input_is_refused_with_its_cause(api, admin, hook):
    client = api(admin)
    for fields, cause in [
        ({"url": "127.0.0.1/s3cret"}, "not a URL"),
        ({"url": "nosuch://127.0.0.1/s3cret"}, "knows no service"),
        ({"url": "https://127.0.0.1/s3cret"}, "jsons://"),
        ({"url": "tgram://s3cret"}, "Telegram URL lacks a part"),
        ({"url": "json://"}, "json://{host}"),
        ({"url": "json://[s3cret"}, "JSON URL"),
        ({"url": "ntfy://127.0.0.1?mode=private"}, "ntfy URL lacks a part"),
        ({"url": f"{hook.url}, {hook.url}"}, "one URL"),
        ({"url": "json://127.0.0.1/" + "x" * 2000}, "2000"),
        ({"events": ["lunch"]}, "permission, paused"),
        ({"user": "nobody"}, "no account"),
        ({"timezone": "Mars/Olympus"}, "no such time zone"),
    ]:
        answer = client.post(ROUTE, {"url": hook.url} | fields)
        assert answer.status_code == 400, fields
        assert cause in answer.data["error"]
        assert "s3cret" not in answer.text
    assert not Target.objects.exists()


def test_dead_target_shows_in_settings_and_a_new_url_gets_its_backlog(local, api, admin, hook, after):
    made = api(admin).post(ROUTE, {"url": f"json://127.0.0.1:{free_port()}"}).data
    emit(Event.FINISHED, local.task("Kept"))
    after()
    assert "The service cannot be reached." in browser_of(admin).get("/settings/notifications").text
    assert Tab(browser_of(admin), f"/settings/notifications/{made['id']}").save(url=hook.url).status_code == 302
    after(0)
    assert [title for title, _ in hook.told()] == ["Kept"]


def test_forms_keep_a_typed_url_act_once_and_merge_two_tabs(admin, member, hook):
    adding = Tab(browser_of(admin), "/settings/notifications/new")
    refused = adding.save(url=hook.url, user=member.pk, timezone="Nowhere")
    assert "no such time zone" in refused.text
    assert "s3cret" not in refused.text
    assert [adding.save(url="", timezone="UTC").status_code for _ in range(2)] == [302, 302]
    target = Target.objects.get()
    assert (target.url, target.user, target.events) == (hook.url, member, None)

    assert browser_of(member).get("/settings/notifications/new").status_code == 403
    tabs = [Tab(browser_of(member), f"/settings/notifications/{target.pk}") for _ in range(2)]
    for tab, unticked in zip(tabs, ["review", "limit"], strict=True):
        tab.save(events=[each for each in Event if each != unticked], url="json://127.0.0.1/theirs")
    target.refresh_from_db()
    assert (set(Event) - set(target.wanted), target.url) == ({"review", "limit"}, hook.url)


def test_title_cannot_ping_or_disguise_a_link():
    from apprise.plugins.discord import USER_ROLE_DETECTION_RE

    text = escape_for_chat("@everyone @here <@&12> <!channel>\n[safe](https://a.example)")
    assert not USER_ROLE_DETECTION_RE.search(text)
    assert not any(mark in text for mark in ["<!", "](", "\n"])
    assert text.replace("\u200b", "") == "@everyone @here <@&12> <!channel> [safe](https://a.example)"


def test_every_event_has_words():
    assert LABELS.keys() == set(Event)


@pytest.mark.slow
def test_idle_server_imports_none_of_the_libraries():
    script = (
        "import django, sys; django.setup(); import kandev.urls, kandev_notifications.sender, "
        "kandev_schedules.scheduler; print({'aiohttp', 'apprise', 'cronsim', 'pywebpush'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
