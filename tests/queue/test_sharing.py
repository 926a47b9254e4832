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


@pytest.fixture
def watch():
    shelves = []

    def watch(line):
        shelves.append(status_cache.shelf_of(line.identity))
        return line.status()

    return watch


def test_an_unchanged_status_costs_two_queries(desk, watch):
    line = desk.busy_line("A")
    first = watch(line)
    with CaptureQueriesContext(connection) as queries:
        assert line.status() is first
    assert len(queries) == 2


def test_nothing_is_kept_without_a_subscriber(desk):
    line = desk.busy_line("A")
    status_cache.shelf_of(line.identity)
    assert line.status() is not line.status()


@pytest.mark.parametrize(
    "change",
    [
        lambda line: line.add("B"),
        lambda line: line.do("update", entry_id=line.id_of("A"), content="other"),
        lambda line: line.do("auto_merge.set", enabled=True),
        lambda line: line.finish("failed"),
        lambda line: line.desk.line(line.identity.task_id),
        lambda line: archive_task(line.identity.task_id),
        lambda line: Task.objects.update(is_waiting=True),
        lambda line: Task.objects.update(held_for=Task.HeldFor.values[0]),
        lambda line: save_settings(max_per_session=3),
        lambda line: save_settings(merge_enabled=False),
        lambda line: save_settings(auto_merge_enabled=True),
    ],
)
def test_a_change_shows_at_once(desk, watch, change):
    line = desk.busy_line("A")
    before = watch(line)
    change(line)
    assert before != line.status() == read_status(line.identity)


def test_a_hold_from_outside_shows_though_the_queue_has_not_changed(desk, watch):
    line = desk.paused_line("A")
    desk.agent.on_limit = "wait"
    desk.agent.save()
    QueueState.objects.update(auto_run=True)
    assert watch(line)["hold"] is None

    Limit.objects.create(agent=desk.agent, until=timezone.now() + timedelta(hours=1))
    assert line.status()["hold"]["reason"] == "usage_limit"
    assert line.status() is line.status()
    Limit.objects.update(until=timezone.now())
    assert line.status()["hold"] is None


def test_it_is_for_members_alone_and_ends_with_its_session(desk, stranger, watch):
    line = desk.paused_line("secret")
    watch(line)
    with pytest.raises(SessionNotFound):
        line.do("get", by=stranger)
    delete_session(line.identity)
    with pytest.raises(SessionNotFound):
        line.status()


def test_each_reader_gets_their_own_language(desk, watch):
    line, english = desk.busy_line("A"), "The agent could not start."
    line.finish("failed")
    QueueState.objects.update(paused_detail=english)
    watch(line)
    with translation.override("pt"):
        assert json.loads(line.status().as_json) == read_status(line.identity)
        assert line.status()["paused_detail"] != english
    assert json.loads(line.status().as_json)["paused_detail"] == english


def test_subscribers_share_a_status_but_one_who_has_left_gets_none(desk, member):
    line = desk.paused_line()

    async def pushes():
        inboxes, subscriptions = [], []
        for user in (desk.user, desk.user, member):
            inboxes.append(inbox := asyncio.Queue())
            subscriptions.append(SessionSubscription(user, lambda *push, inbox=inbox: inbox.put(push)))
            await subscriptions[-1].open(line.identity.session_id)
        assert subscriptions[0].status is subscriptions[2].status
        await in_thread(desk.workspace.members.remove, member)
        await in_thread(line.add, "secret")
        return [await asyncio.wait_for(inbox.get(), 30) for inbox in inboxes]

    first, second, leaver = asyncio.run(pushes())
    assert first == second == ("message.queue.status_changed", read_status(line.identity))
    assert leaver[0] == "session.removed"
