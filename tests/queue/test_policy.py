import pytest

from kandev_queue.errors import QueueFull
from kandev_queue.models import AutoMergeOverride
from kandev_queue.policy import save_settings
from tests.support.queues import announcements, every_row, unreadable

POLICY = ("auto_merge", "auto_merge_source", "auto_merge_revision")


def test_a_session_follows_the_install_until_its_own_switch_is_set(local):
    follower, overridden = local.busy_session("A"), local.busy_session("A")
    revision = follower.status()["auto_merge_revision"]
    answer = overridden.do("auto_merge.set", enabled=False)
    assert answer.items() <= overridden.status().items()
    assert tuple(answer[name] for name in POLICY) == (False, "session", 1)

    save_settings(auto_merge_enabled=True)
    follower.add("B"), overridden.add("B")
    assert (follower.waiting(), follower.status(*POLICY)) == (["A\n\nB"], (True, "global", revision + 1))
    assert (overridden.waiting(), overridden.status(*POLICY)) == (["A", "B"], (False, "session", 1))
    assert overridden.do("auto_merge.set", enabled=False)["auto_merge_revision"] == 2
    assert overridden.recreate().status(*POLICY) == (True, "global", revision + 1)


def test_the_global_revision_rises_only_with_the_value_and_no_session_is_touched(local):
    session = local.busy_session("A", "B")
    revision, before = session.status()["auto_merge_revision"], every_row()
    with announcements() as topics:
        assert save_settings(auto_merge_enabled=False, merge_enabled=False).auto_merge_revision == revision
        assert save_settings(auto_merge_enabled=True).auto_merge_revision == revision + 1
    assert topics == []
    assert every_row() | {"QueueSettings": None} == before | {"QueueSettings": None}


def test_an_unreadable_override_admits_separately_and_marks_the_status(local, caplog):
    save_settings(auto_merge_enabled=True, max_per_session=2)
    session = local.busy_session("A")
    with unreadable(AutoMergeOverride):
        session.add("B", attachments=[local.stage()])
        with pytest.raises(QueueFull):
            session.add("C")
        status = session.status()

    assert [entry["content"] for entry in status["entries"]] == ["A", "B"]
    assert status["auto_merge_available"] is False
    assert status.keys() >= {"queue_status_epoch", "queue_status_generation", "session_incarnation_id"}
    assert status.keys().isdisjoint(POLICY)
    logged = {(record.session_id, record.operation) for record in caplog.records if record.levelname == "ERROR"}
    assert logged == {(session.identity.session_id, "add"), (session.identity.session_id, "status")}
    assert session.status()["auto_merge_available"] is True


class TestSettings:
    def test_rest_and_the_admin_save_the_same_way(self, local, api, member, client):
        session = local.session()
        revision = session.status()["auto_merge_revision"]
        assert api(member).patch("/api/settings/queue", {"auto_merge_enabled": True}).status_code == 403
        saved = {"max_per_session": 3, "merge_enabled": True, "auto_merge_enabled": True}
        assert api(local.user).patch("/api/settings/queue", saved).json() == {"settings": saved, "effective": saved}

        client.force_login(local.user, "django.contrib.auth.backends.ModelBackend")
        assert client.post("/admin/kandev_queue/queuesettings/1/change/", {"max_per_session": 4}).status_code == 302
        assert session.status("max", "merge_enabled", *POLICY) == (4, False, False, "global", revision + 2)

    def test_the_environment_fixes_the_capacity(self, local, api, settings):
        settings.QUEUE_MAX_PER_SESSION = 1
        client = api(local.user)
        assert client.patch("/api/settings/queue", {"max_per_session": 5}).status_code == 409
        answer = client.patch("/api/settings/queue", {"merge_enabled": False}).json()
        assert (answer["settings"]["max_per_session"], answer["effective"]["max_per_session"]) == (10, 1)
        with pytest.raises(QueueFull):
            local.busy_session("A", "B")
