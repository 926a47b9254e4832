"""Times the board at 1,000 and 10,000 tasks, each with a session: `pytest -s tests/benchmarks/board.py`."""

import time

from django.db import connection

from kandev_sessions.models import Session
from kandev_tasks.models import SHELL, Task


def add(count, workspace):
    steps = list(workspace.steps.all())
    tasks = Task.objects.bulk_create(Task(workspace=workspace, step=steps[n % 4], title=f"T{n}") for n in range(count))
    Session.objects.bulk_create(Session(kind="agent", task=task, agent_id=SHELL, is_current=True) for task in tasks)
    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")


def milliseconds(client, route):
    # CPU time is steadier, but would leave out PostgreSQL's own.
    clock = time.process_time if connection.vendor == "sqlite" else time.perf_counter

    def once():
        start = clock()
        assert client.get(route).text.count('class="task-card"') == 100
        return 1000 * (clock() - start)

    return min(once() for _ in range(40))


def test_board(client, desk):
    client.force_login(desk.user)
    times = []
    for count in (1000, 9000):
        add(count, desk.workspace)
        times.append(milliseconds(client, f"/workspaces/{desk.workspace.pk}"))
    print(f"\n{times[0]:.1f} ms, then {times[1]:.1f} ms, {times[1] / times[0]:.2f} times")
