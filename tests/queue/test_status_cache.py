"""One status serves all of a session's readers, and is never older than their read."""

import asyncio
import json
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone, translation

from kandev.core.database import in_thread
from kandev_queue import status_cache
from kandev_queue.models import Limit, QueueState
from kandev_queue.policy import save_settings
from kandev_queue.status import read_status
from kandev_queue.subscriptions import SessionSubscription
from kandev_sessions.identity import SessionNotFound
from kandev_tasks.models import Task
from kandev_workflow.removal import archive_task, delete_session

pytestmark = pytest.mark.both_databases


@pytest.fixture
def watch():
    caches = []

    def watch(line):
        caches.append(status_cache.status_cache_of(line.identity))
        return line.status()

    return watch


def test_an_unchanged_status_costs_two_queries(local, watch):
    session = local.busy_session("A")
    first = watch(session)
    with CaptureQueriesContext(connection) as queries:
        assert session.status() is first
    assert len(queries) == 2


def test_nothing_is_kept_without_a_subscriber(local):
    session = local.busy_session("A")
    status_cache.status_cache_of(session.identity)
    assert session.status() is not session.status()


@pytest.mark.parametrize(
    "change",
    [
        lambda line: line.add("B"),
        lambda line: line.do("update", entry_id=line.id_of("A"), content="other"),
        lambda line: line.do("auto_merge.set", enabled=True),
        lambda line: line.finish("failed"),
        lambda line: line.local.session(line.identity.task_id),
        lambda line: archive_task(line.identity.task_id),
        lambda line: Task.objects.update(is_waiting=True),
        lambda line: Task.objects.update(files_locked_for=Task.FileLock.values[0]),
        lambda line: save_settings(max_per_session=3),
        lambda line: save_settings(merge_enabled=False),
        lambda line: save_settings(auto_merge_enabled=True),
    ],
)
def test_a_change_shows_at_once(local, watch, change):
    line = local.busy_session("A")
    before = watch(line)
    change(line)
    assert before != line.status() == read_status(line.identity)


def test_a_hold_from_outside_shows_though_the_queue_has_not_changed(local, watch):
    session = local.paused_session("A")
    local.agent.on_limit = "wait"
    local.agent.save()
    QueueState.objects.update(auto_run=True)
    assert watch(session)["hold"] is None

    Limit.objects.create(agent=local.agent, until=timezone.now() + timedelta(hours=1))
    assert session.status()["hold"]["reason"] == "usage_limit"
    assert session.status() is session.status()
    Limit.objects.update(until=timezone.now())
    assert session.status()["hold"] is None


def test_it_is_for_members_alone_and_ends_with_its_session(local, stranger, watch):
    session = local.paused_session("secret")
    watch(session)
    with pytest.raises(SessionNotFound):
        session.do("get", by=stranger)
    delete_session(session.identity)
    with pytest.raises(SessionNotFound):
        session.status()


def test_each_reader_gets_their_own_language(local, watch):
    session, english = local.busy_session("A"), "The agent's model failed."
    session.finish("failed")
    QueueState.objects.update(paused_detail=english, paused_detail_parts=[{"code": "runner.model_failed"}])
    watch(session)
    with translation.override("pt"):
        assert json.loads(session.status().as_json) == read_status(session.identity)
        assert session.status()["paused_detail"] != english
    assert json.loads(session.status().as_json)["paused_detail"] == english


def test_subscribers_share_a_status_but_one_who_has_left_gets_none(local, member):
    session = local.paused_session()

    async def pushes():
        inboxes, subscriptions = [], []
        for user in (local.user, local.user, member):
            inboxes.append(inbox := asyncio.Queue())
            subscriptions.append(SessionSubscription(user, lambda *push, inbox=inbox: inbox.put(push)))
            await subscriptions[-1].open(session.identity.session_id)
        assert subscriptions[0].status is subscriptions[2].status
        await in_thread(local.workspace.members.remove, member)
        await in_thread(session.add, "secret")
        pushed = [await asyncio.wait_for(inbox.get(), 30) for inbox in inboxes]
        for subscription in subscriptions:
            subscription.close()
        return pushed

    first, second, leaver = asyncio.run(pushes())
    assert first == second == ("message.queue.status_changed", read_status(session.identity))
    assert leaver[0] == "session.removed"
