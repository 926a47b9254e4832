from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from kandev_sessions.models import DiscordTie, Message, Session, Share
from tests.support.sessions import NOON, conversation, recording

pytestmark = pytest.mark.both_databases

ROUTES = ["", "/transcript", "/name", "/tags", "/export/md", "/export/txt", "/export/vtt", "/export/srt"]


def listed(client, **query):
    response = client.get("/api/sessions", query)
    assert response.status_code == 200, response.json()
    return [session["id"] for session in response.json()["sessions"]]


@pytest.mark.parametrize("make", [recording, conversation])
def test_a_stranger_and_an_admin_get_the_same_404_as_for_nothing(api, member, stranger, admin, make):
    session = make(member, title="Secret")
    calls = [("get", route, None) for route in ROUTES] + [("put", "/name", {"title": 7}), ("put", "/tags", {})]
    for client in (api(stranger), api(admin)):
        assert listed(client) == []
        for method, route, body in calls:
            real, none = (getattr(client, method)(f"/api/sessions/{pk}{route}", body) for pk in (session.pk, "none"))
            assert real.status_code == 404
            assert (real.content, dict(real.headers)) == (none.content, dict(none.headers))


@pytest.mark.parametrize("make", [recording, conversation])
def test_no_answer_may_be_cached(api, member, make):
    session, client = make(member), api(member)
    for url in ["/api/sessions", "/api/tags", *(f"/api/sessions/{session.pk}{route}" for route in ROUTES)]:
        response = client.get(url)
        assert (response.status_code, response["Cache-Control"]) == (200, "private, no-store")
    for route in ("messages", "queue", "options"):
        assert client.get(f"/api/sessions/{session.pk}/{route}")["Cache-Control"] == "private, no-store"


@pytest.mark.parametrize("way", ["share", "link", "tie"])
def test_each_way_in_opens_a_recording_and_taking_it_away_closes_it(api, member, stranger, way):
    session = recording(member, {"100:chair": []})
    recording(member, {"200:guest": []})
    if way == "share":
        Share.objects.create(session=session, user=stranger)
    elif way == "link":
        session.tracks.update(account=stranger)
    else:
        DiscordTie.objects.create(discord_user_id="100", user=stranger)
    assert listed(api(stranger)) == [session.pk]
    Share.objects.all().delete()
    DiscordTie.objects.all().delete()
    session.tracks.update(account=None)
    assert listed(api(stranger)) == []


def test_somebody_who_is_a_participant_in_every_way_sees_a_session_once(api, member, admin):
    session, talk = recording(member, {"100:chair": [], "200:guest": []}), conversation(member, admin)
    session.tracks.update(account=member)
    Share.objects.create(session=session, user=member)
    DiscordTie.objects.create(discord_user_id="100", user=member)
    assert listed(api(member)) == [talk.pk, session.pk]
    assert Session.objects.visible_to(member).count() == 2


def test_a_recording_has_the_documented_shape_and_null_is_not_zero(api, member, admin):
    session = recording(member, {"100:chair": [], "200:guest": []}, channel_name="standup", title="Sprint 34")
    measured = {"audio_seconds": 3600.0, "speech_seconds": 0.0, "segment_count": 0}
    measured |= {"sample_rate": 16000, "channels": 1, "stored_bytes": 1048576}
    session.tracks.filter(speaker_id="100").update(account=member, **measured)
    Share.objects.create(session=session, user=admin)
    expected = {
        "id": session.pk,
        "kind": "recording",
        "started_at": "2026-08-21T12:00:00+00:00",
        "ended_at": "2026-08-21T13:00:00+00:00",
        "duration_seconds": 3600.0,
        "channel_name": "standup",
        "title": "Sprint 34",
        "description": None,
        "tags": [],
        "other_participants": [
            {
                "discord_user_id": "200",
                "display_name": "guest",
                "external_user_id": None,
                "external_display_name": None,
            },
            {
                "discord_user_id": f"user-{admin.pk}",
                "display_name": "admin",
                "external_user_id": str(admin.pk),
                "external_display_name": "admin",
            },
        ],
        "tracks": [
            {"discord_user_id": "100", "display_name": "chair", **measured},
            {"discord_user_id": "200", "display_name": "guest", **dict.fromkeys(measured)},
        ],
    }
    assert api(member).get(f"/api/sessions/{session.pk}").json() == expected
    assert api(member).get("/api/sessions").json() == {"sessions": [expected], "total": 1, "limit": 20, "offset": 0}


def test_an_agent_session_names_its_task_and_its_workspaces_members(api, member, admin):
    session = conversation(member, admin)
    shown = api(member).get(f"/api/sessions/{session.pk}").json()
    assert [one["display_name"] for one in shown["other_participants"]] == ["admin"]
    assert shown == shown | {
        "channel_name": "Fix the build",
        "task_id": session.task_id,
        "agent_id": "shell",
        "queue_incarnation_id": session.queue_incarnation_id,
        "state": "idle",
        "is_current": True,
        "role": "author",
        "ended_at": None,
        "duration_seconds": None,
        "tracks": [],
    }


def test_the_list_takes_as_many_queries_for_many_sessions_as_for_two(api, member, admin):
    def queries_after_adding(pairs):
        for _ in range(pairs):
            Share.objects.create(session=recording(member, {"1:a": [], "2:b": []}), user=admin)
            conversation(member, admin)
        client = api(member)
        with CaptureQueriesContext(connection) as queries:
            listed(client)
        return len(queries)

    DiscordTie.objects.create(discord_user_id="1", user=admin)
    assert queries_after_adding(1) == queries_after_adding(8)


def test_filters_combine_and_days_are_inclusive(api, member):
    midnight, client = NOON.replace(hour=0), api(member)
    moments = [midnight - timedelta(microseconds=1), midnight, midnight + timedelta(days=1, microseconds=-1)]
    before, first, last = (recording(member, started_at=moment).pk for moment in moments)
    after = conversation(member, started_at=midnight + timedelta(days=1)).pk
    client.put(f"/api/sessions/{first}/tags", {"tags": ["a", "b"]})
    client.put(f"/api/sessions/{before}/tags", {"tags": ["a"]})
    assert listed(client) == [after, last, first, before]
    assert listed(client, limit=2, offset=1) == [last, first]
    assert listed(client, **{"from": "2026-08-21", "to": "2026-08-21"}) == [last, first]
    assert listed(client, **{"from": "0001-01-01", "to": "9999-12-31"}, kind="agent") == [after]
    assert listed(client, tag=["A ", "b"]) == [first]
    assert listed(client, tag="a", to="2026-08-20") == [before]


def test_a_bad_filter_is_refused_without_being_repeated(api, member):
    client = api(member)
    bad = {"limit": ["0", "101", "XYZ"], "offset": ["-1", "9" * 30], "kind": ["XYZ"], "q": ["XYZ" * 34, "XYZ\0"]}
    bad |= {"from": ["XYZ"], "to": ["2026-02-30"], "tag": ["XYZ" * 17, "XYZ\a"]}
    for name, values in bad.items():
        for value in values:
            response = client.get("/api/sessions", {name: value})
            assert (response.status_code, response.json()["code"]) == (400, "VALIDATION_ERROR"), (name, value)
            assert "xyz" not in response.json()["error"].lower()


class TestSearch:
    def test_reaches_what_the_list_shows(self, api, member, admin):
        client = api(member)
        named = recording(member, {"1:Büro": []}, title="Planning", description="the agenda", channel_name="lobby")
        talk = conversation(member, admin, task_title="Überarbeiten")
        recording(member)
        client.put(f"/api/sessions/{named.pk}/tags", {"tags": ["kunde"]})
        for q in ("PLANN", "Agenda", "LOBBY", "BÜRO", "Kunde"):
            assert listed(client, q=q) == [named.pk], q
        for q in ("überarb", "ADMIN"):
            assert listed(client, q=q) == [talk.pk], q

    def test_never_matches_a_transcript_or_another_persons_tag(self, api, member, admin):
        spoken, typed = recording(member, {"1:chair": [(0, 1, "zebra")]}), conversation(member, admin)
        Message.objects.create(session=typed, kind="prompt", text="zebra", revision=1)
        api(admin).put(f"/api/sessions/{typed.pk}/tags", {"tags": ["zebra"]})
        assert "zebra" in api(member).get(f"/api/sessions/{spoken.pk}/transcript").text
        assert listed(api(member), q="zebra") == []

    def test_never_widens_what_somebody_can_open(self, api, member, stranger):
        recording(member, {"1:zebra": []}, title="zebra")
        conversation(member, task_title="zebra")
        assert listed(api(stranger), q="zebra") == listed(api(stranger), q="member") == []

    def test_is_one_literal_substring_in_any_script_and_case(self, api, member):
        titles = {"100% done": "0% d", "a_b": "_", "c\\d": "\\", "Straße": "STRASSE", "ΟΔΟΣΤΡΩΜΑ": "οδος"}
        titles |= {"Встреча": "вСТРЕЧА", "Caf\u00e9": "CAFE\u0301", "会议记录": "议记", "one two": "e t"}
        titles |= {"İstanbul": "istanbul", "Isparta": "ısparta"}
        sessions, client = {title: recording(member, title=title).pk for title in titles}, api(member)
        for title, q in titles.items():
            assert listed(client, q=q) == [sessions[title]], title
        assert listed(client, q="two one") == listed(client, q="o%o") == []
