"""The routes for bots and browsers, resumable uploads, and who may do what."""

import io
from datetime import timedelta

import pytest
from django.utils import timezone

from kandev.core.errors import Refusal
from kandev_recordings import api
from kandev_recordings.errors import NoAudio
from kandev_recordings.intake import capture, uploads
from kandev_recordings.intake.imports import Details
from kandev_recordings.models import Blob, Job
from kandev_recordings.retention import sweep
from kandev_recordings.storage import blobs
from kandev_sessions.models import DiscordTie, Session
from tests.support.audio import flac, tone
from tests.support.races import Racer
from tests.support.sessions import conversation

SOUND = flac(tone(3))
NOON = "2026-08-21T12:00:00+00:00"


def meanwhile(action, content):
    """A body during whose arrival something else happens."""
    file, pending = io.BytesIO(content), [action]

    def read(size):
        while pending:
            pending.pop()()
        return file.read(size)

    return read


def test_a_bot_opens_a_recording_sends_tracks_and_closes_it(maker):
    url = maker.opened("chair", "guest", channel_name="standup", started_at=NOON)
    transcript = maker.read(f"{url}/transcript")
    assert transcript == transcript | {"ended_at": None, "blocks": [], "pending_tracks": 2, "audio_available": False}
    assert maker.send("PUT", f"{url}/tracks/1/audio?started_at=2026-08-21T14:00:10+02:00", SOUND).status_code == 204
    assert maker.send("PUT", f"{url}/tracks/3/audio", SOUND).status_code == 404
    assert maker.send("PUT", f"{url}/tracks/3/audio?display_name=late", SOUND).status_code == 204
    assert not Job.objects.exists()
    assert maker.post(f"{url}/requeue").status_code == 409

    closed = maker.post(f"{url}/close").json()
    jobs = list(Job.objects.values_list("pk", "track__speaker_id").order_by("pk"))
    assert (closed["ended_at"], [speaker for _, speaker in jobs]) == ("2026-08-21T12:00:13+00:00", ["1", "3"])
    assert maker.read(f"{url}/transcript")["pending_tracks"] == 2
    assert maker.post(f"{url}/close").json() == closed
    assert list(Job.objects.values_list("pk", "track__speaker_id").order_by("pk")) == jobs
    assert maker.send("PUT", f"{url}/tracks/2/audio", SOUND).json()["code"] == "RECORDING_CLOSED"


def test_a_recording_that_closes_with_no_audio_is_one_that_nobody_spoke_in(maker):
    url = maker.opened("chair")
    assert maker.read(f"{url}/status")["state"] == "recording"
    assert maker.post(f"{url}/close").status_code == 200
    transcript = maker.read(f"{url}/transcript")
    assert transcript == transcript | {"blocks": [], "pending_tracks": 0, "failed_tracks": 0}
    assert maker.read(f"{url}/status")["state"] == "silent"


def test_a_bad_opening_is_refused_without_being_repeated(maker, nothing_is_left):
    good = {"discord_user_id": "1", "display_name": "chair"}
    changes = [{"discord_user_id": 1}, {"discord_user_id": "XYZ/"}, {"display_name": "XYZ\0"}, {"display_name": " "}]
    bodies = [{"participants": [good | change]} for change in [*changes, {"username": "XYZ"}]]
    for body in [*bodies, {}, {"participants": [good, good]}, {"participants": [good], "channel_name": "XYZ" * 70}]:
        response = maker.post("/api/sessions", body)
        assert (response.status_code, "XYZ" in response.text) == (400, False), body
    assert nothing_is_left()


def test_a_second_put_replaces_the_first_and_a_bad_one_changes_nothing(maker, stored_files, monkeypatch):
    url, second = f"{maker.opened('chair')}/tracks/1/audio", flac(tone(1))
    monkeypatch.setattr(api, "MAX_REQUEST_BYTES", len(SOUND))
    sent = [maker.send("PUT", url, body).status_code for body in (SOUND, second, b"", b"not audio", SOUND + b"x")]
    assert sent == [204, 204, 400, 400, 413]
    assert maker.get(url).content == second
    assert len(stored_files()) == 1


def test_appended_pieces_become_one_track_and_a_repeat_is_not_doubled(maker):
    url = maker.opened("chair", "guest")
    for offset, end, status, received in [
        (0, 99, 200, 99),
        (0, 99, 409, 99),
        (500, 600, 409, 99),
        (99, None, 200, len(SOUND)),
    ]:
        response = maker.send("PATCH", f"{url}/tracks/1/audio?offset={offset}", SOUND[offset:end])
        assert (response.status_code, response.json()["received"]) == (status, received)
    maker.send("PATCH", f"{url}/tracks/2/audio?offset=0", b"not audio")
    assert maker.post(f"{url}/close").json()["duration_seconds"] == 3
    played = maker.get(f"{url}/tracks/1/audio")
    assert (played.content, played["Content-Type"]) == (SOUND, "audio/flac")


@pytest.mark.parametrize("offset", [0, 99])
@pytest.mark.parametrize("event", ["close", "delete", "repeat"])
def test_a_piece_that_is_overtaken_is_refused_and_leaves_no_file(maker, stored_files, offset, event):
    url = maker.opened("chair")
    piece = f"{url}/tracks/1/audio?offset="
    if offset:
        maker.send("PATCH", f"{piece}0", SOUND[:offset])
    action = {
        "close": lambda: maker.post(f"{url}/close"),
        "delete": lambda: maker.delete(url),
        "repeat": lambda: maker.send("PATCH", f"{piece}{offset}", SOUND[offset:]),
    }[event]
    with pytest.raises(Refusal):
        capture.append_audio(
            Session.objects.get(), capture.Arrival(capture.Speaker("1")), offset, meanwhile(action, b"x")
        )
    assert len(stored_files()) == {"close": bool(offset), "delete": 0, "repeat": bool(offset) + 1}[event]


def test_a_sender_is_not_asked_to_send_again_what_was_erased(maker, stored_files):
    url = f"{maker.opened('chair')}/tracks/1/audio"
    maker.send("PATCH", f"{url}?offset=0", SOUND[:99])
    with pytest.raises(NoAudio):
        capture.append_audio(
            Session.objects.get(), capture.Arrival(capture.Speaker("1")), 99, meanwhile(lambda: maker.delete(url), b"x")
        )
    assert maker.send("PATCH", f"{url}?offset=99", SOUND[99:]).json()["code"] == "NO_AUDIO"
    assert not stored_files()
    assert maker.send("PATCH", f"{url}?offset=0", SOUND).status_code == 200


class TestUpload:
    @pytest.fixture
    def url(self, maker):
        return f"/api/uploads/{maker.post('/api/uploads', {'name': 'call.flac', 'size': len(SOUND)}).json()['id']}"

    def finish(self, caller, url, **fields):
        return caller.post("/api/sessions/import", {"upload_id": url.rpartition("/")[2], **fields})

    def test_resumes_from_what_the_server_has_and_imports_once(self, maker, url, stored_files):
        maker.send("PATCH", f"{url}?offset=0", SOUND[:1000])
        assert maker.send("PATCH", f"{url}?offset=0", SOUND[:1000]).json()["code"] == "WRONG_OFFSET"
        assert self.finish(maker, url).json()["received"] == maker.read(url)["received"] == 1000
        assert maker.send("PATCH", f"{url}?offset=1000", SOUND[1000:] + b"x").status_code == 413
        assert maker.send("PATCH", f"{url}?offset=1000", SOUND[1000:]).json()["received"] == len(SOUND)
        assert self.finish(maker, url, language="none").status_code == 400
        made = self.finish(maker, url, title="Call").json()
        assert self.finish(maker, url).json() == made
        assert maker.get(f"/api/sessions/{made['id']}/tracks/speaker-1/audio").content == SOUND
        assert (maker.delete(url).status_code, len(stored_files())) == (404, 2)

    def test_finished_twice_at_once_makes_one_recording(self, maker, member, url):
        maker.send("PATCH", f"{url}?offset=0", SOUND)
        slow = Racer(lambda: uploads.finish_upload(member, url.rpartition("/")[2], Details()), "recordings_piece")
        made = self.finish(maker, url).json()
        assert slow.result().pk == made["id"]
        assert maker.get(f"/api/sessions/{made['id']}/tracks/speaker-1/audio").content == SOUND

    def test_is_nobody_elses(self, other, url):
        answers = [
            other.get(url),
            other.delete(url),
            other.send("PATCH", f"{url}?offset=0", b"x"),
            self.finish(other, url),
        ]
        assert [answer.status_code for answer in answers] == [404] * 4

    @pytest.mark.parametrize("end", ["cancelled", "cancelled midway", "refused", "expired"])
    def test_leaves_nothing_behind(self, maker, member, url, nothing_is_left, end):
        if end == "cancelled midway":
            upload = uploads.upload_for(member, url.rpartition("/")[2])
            with pytest.raises(Refusal, match="Not found"):
                uploads.add_piece(upload, 0, meanwhile(lambda: maker.delete(url), SOUND))
        maker.send("PATCH", f"{url}?offset=0", bytes(len(SOUND)))
        if end == "cancelled":
            maker.delete(url)
        elif end == "refused":
            assert self.finish(maker, url).status_code == 400
        elif end == "expired":
            sweep()
            assert Blob.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
            sweep()
        assert nothing_is_left()

    def test_past_the_limits_is_refused_at_its_start(self, maker):
        def start(size):
            return maker.post("/api/uploads", {"name": "a.wav", "size": size}).status_code

        assert [start(0), start(8 * 2**30 + 1)] == [400, 413]
        assert [start(8 * 2**30) for _ in range(21)] == [201] * 20 + [409]

    def test_longer_than_a_stored_piece_comes_back_whole(self, maker, url, monkeypatch, stored_files):
        monkeypatch.setattr(blobs, "PIECE_BYTES", len(SOUND) // 3)
        maker.send("PATCH", f"{url}?offset=0", SOUND)
        assert len(stored_files()) >= 3
        assert (
            maker.get(f"/api/sessions/{self.finish(maker, url).json()['id']}/tracks/speaker-1/audio").content == SOUND
        )


class TestAccess:
    CALLS = [
        *(("GET", route) for route in ("/audio", "/status", "/shares", "/tracks/1/audio")),
        *((method, "/tracks/1/audio") for method in ("PUT", "PATCH", "DELETE")),
        *(("POST", route) for route in ("/close", "/requeue")),
        ("PATCH", "/tracks/1"),
        ("PUT", "/shares"),
        ("DELETE", ""),
    ]

    @pytest.fixture
    def url(self, maker):
        url = maker.opened("chair", "guest")
        for speaker in "12":
            maker.send("PUT", f"{url}/tracks/{speaker}/audio", SOUND)
        maker.post(f"{url}/close")
        return url

    def test_a_stranger_and_an_admin_get_the_same_404_as_for_nothing(self, api, url, stranger, admin):
        for client in (api(stranger), api(admin)):
            for method, route in self.CALLS:
                real, none = (client.generic(method, base + route) for base in (url, "/api/sessions/none"))
                assert (real.status_code, real["Cache-Control"]) == (404, "private, no-store")
                assert (real.content, dict(real.headers)) == (none.content, dict(none.headers))

    def test_somebody_it_is_shared_with_reads_and_requeues_and_no_more(self, maker, other, url):
        assert maker.put(f"{url}/shares", {"usernames": ["stranger", "member"]}).json() == {"usernames": ["stranger"]}
        for method, route in self.CALLS:
            allowed = method == "GET" or route == "/requeue"
            assert other.generic(method, url + route).status_code == (200 if allowed else 403), (method, route)
        assert maker.put(f"{url}/shares", {"usernames": ["nobody"]}).status_code == 400
        assert other.get(url).status_code == 200
        maker.put(f"{url}/shares", {"usernames": []})
        assert other.get(url).status_code == 404

    @pytest.mark.parametrize("way", ["link", "tie"])
    def test_a_speaker_erases_their_own_audio_and_nobody_elses(self, maker, other, stranger, url, way):
        if way == "link":
            linked = maker.patch(f"{url}/tracks/2", {"username": "stranger", "display_name": " Guest  B "}).json()
            assert (linked["display_name"], linked["external_user_id"]) == ("Guest B", str(stranger.pk))
        else:
            DiscordTie.objects.create(discord_user_id="2", user=stranger)
        assert [other.delete(f"{url}/tracks/{speaker}/audio").status_code for speaker in "122"] == [403, 204, 204]
        assert [maker.get(f"{url}/tracks/{speaker}/audio").status_code for speaker in "12"] == [200, 404]
        maker.patch(f"{url}/tracks/2", {"username": None})
        assert other.get(url).status_code == (404 if way == "link" else 200)

    def test_an_agents_session_is_no_recording(self, maker, member):
        assert maker.post(f"/api/sessions/{conversation(member).pk}/close").status_code == 409
        assert Session.objects.get().ended_at is None
