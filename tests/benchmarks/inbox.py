"""The inbox: how it grows, and a morning of thirty tasks. Run it with `pytest -qs`."""

import os
import time

import pytest
from django.db import connection
from django.utils import timezone

from kandev_queue.models import QueueState, Turn
from kandev_sessions.models import Message, Session
from kandev_tasks.abilities import SHELL
from kandev_tasks.models import Task
from kandev_worktrees.models import DiffStatus
from tests.browser.conftest import *  # noqa: F403
from tests.support.browser import DEVICES
from tests.support.forms import browser_of
from tests.support.inbox import clear_inbox_backlog
from tests.support.queues import LocalProject


def fill(local, count):
    """Each task has had a turn and a test. Of ten, six are ready, one has failed and three are done."""
    steps, now = list(local.workspace.steps.all()), timezone.now()
    tasks = Task.objects.bulk_create(
        Task(workspace=local.workspace, step=steps[3 if n % 10 > 6 else 1 + n % 2], title=f"Task {n}")
        for n in range(count)
    )
    sessions = Session.objects.bulk_create(
        Session(kind="agent", task=task, agent_id=agent, is_current=agent != SHELL)
        for agent in (SHELL, local.agent.pk)
        for task in tasks
    )
    QueueState.objects.bulk_create(QueueState(session=session, turn_generation=1) for session in sessions)
    times = {"sent_at": now, "closed_at": now, "generation": 1, "entry_ids": []}
    Turn.objects.bulk_create(
        Turn(session=session, task=session.task, outcome="completed" if n % 10 else "failed", **times)
        for n, session in enumerate(sessions)
    )
    Message.objects.bulk_create(
        Message(session=session, kind=kind, text="Some words. " * 30, revision=1, turn_generation=1)
        for session in sessions
        for kind in ("prompt", "tool", "answer")
    )
    passed = {"state": "a", "test_state": "a", "test_passed": True}
    DiffStatus.objects.bulk_create(DiffStatus(task=task, file_count=2, added=9, **passed) for task in tasks)


def test_ten_times_the_tasks(admin, member, tmp_path):
    """Two people have a workspace each, so that the two sizes can take turns."""
    sides = []
    for user, count in ((admin, 100), (member, 1000)):
        local = LocalProject(user, tmp_path)
        fill(local, count)
        sides.append((browser_of(user), f"/workspaces/{local.workspace.pk}"))
    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")

    # SQLite works in this process, whose own time leaves out whatever else the machine does.
    clock = time.process_time if connection.vendor == "sqlite" else time.perf_counter

    def milliseconds(browser, route):
        began = clock()
        assert browser.get(route).status_code == 200
        return 1000 * (clock() - began)

    for route in ("/", "/inbox/rows", "/api/inbox", "board"):
        rounds = [
            [milliseconds(side, board if route == "board" else route) for side, board in sides] for _ in range(15)
        ]
        small, large = map(min, zip(*rounds, strict=True))
        print(f"\n{route}: {small:.0f} ms, then {large:.0f} ms, {large / small:.2f} times")


@pytest.mark.parametrize("device", DEVICES)
def test_thirty_tasks_are_cleared(project, tabs, device):
    """With every default, the sandbox too. TASKS gives another number, from 13."""
    count = int(os.environ.get("TASKS", 30)) - 2
    page = tabs.open(project.server, device=device)
    print(f"\n{device}: {clear_inbox_backlog(project, page, by_touch=device == 'phone', count=count)}")
