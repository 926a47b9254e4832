"""Times the session list at 1,000 and 10,000 sessions: `pytest -s tests/benchmarks/session_list.py`."""

import time
from datetime import timedelta

import pytest
from django.db import connection

from kandev_sessions.models import Session, Share, Track
from kandev_tasks.abilities import SHELL
from kandev_tasks.models import Task
from tests.support.sessions import NOON, conversation


def add(numbers, kind, user, other, step):
    for agent, batch in (
        ((True, numbers[::2]), (False, numbers[1::2])) if kind == "both" else [(kind == "agent", numbers)]
    ):
        rows = [Session(kind="recording", maker=user, started_at=NOON + timedelta(minutes=n)) for n in batch]
        if agent:
            tasks = Task.objects.bulk_create(Task(workspace=step.workspace, step=step, title=f"T{n}") for n in batch)
            for row, task in zip(rows, tasks, strict=True):
                row.kind, row.maker, row.task, row.agent_id = "agent", None, task, SHELL
        Session.objects.bulk_create(rows)
        if not agent:
            Share.objects.bulk_create(Share(session=row, user=other) for row in rows)
            Track.objects.bulk_create(
                Track(session=row, speaker_id=str(n), display_name="A", started_at=NOON) for row in rows for n in (1, 2)
            )
    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")


def milliseconds(client):
    def once():
        start = time.perf_counter()
        assert client.get("/api/sessions").status_code == 200
        return 1000 * (time.perf_counter() - start)

    return min(once() for _ in range(40))


@pytest.mark.parametrize("kind", ["agent", "recording", "both"])
def test_session_list(api, member, admin, kind):
    step, times = conversation(member, admin).task.step, []
    for numbers in (range(1000), range(1000, 10_000)):
        add(numbers, kind, member, admin, step)
        times.append([milliseconds(api(user)) for user in (member, admin)])
    for who, small, large in zip(("maker", "listener"), *times, strict=True):
        print(f"\n{kind}, {who}: {small:.1f} ms, then {large:.1f} ms, {large / small:.2f} times")
