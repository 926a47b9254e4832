"""What 1,000 held sessions and 100 schedules cost an install: `pytest -qs tests/benchmarks/held.py`."""

import statistics
import time

from tests.support.client import Socket
from tests.support.project import Project

HOLD = """
from datetime import timedelta
from django.utils import timezone
from kandev.accounts.models import User
from kandev_queue.models import Limit
from kandev_tasks.models import AgentProfile, Workspace
from kandev_workflow.task_start import begin_task
agent = AgentProfile.objects.create(name="Limited", command=["never-started"], on_limit="wait")
Limit.objects.create(agent=agent, until=timezone.now() + timedelta(days=1))
for number in range(1000):
    begin_task(User.objects.get(username="admin"), Workspace.objects.get(), f"Task {number}", "work", agent)
"""
IDLE_SECONDS = 120


def test_held_sessions_and_schedules(pristine_install, tmp_path, cluster):
    for name in ("empty", "full"):
        (tmp_path / name).mkdir()
    with (
        pristine_install.copy(tmp_path / "empty", cluster) as empty,
        pristine_install.copy(tmp_path / "full", cluster) as full,
    ):
        projects = [Project(server.start()) for server in (empty, full)]
        full.command("shell", "-v0", "-c", HOLD)
        workspace = projects[1].workspace
        for number in range(100):
            schedule = {"name": f"S{number}", "cron": "0 3 1 1 *", "timezone": "UTC", "title": "Yearly"}
            full.ok(
                "POST", f"/api/workspaces/{workspace['id']}/schedules", step_id=workspace["steps"][0]["id"], **schedule
            )

        lines = [(Socket(project.server), project.session(), []) for project in projects]
        for socket, session, _times in lines:
            socket.queue("auto_run.set", session, enabled=False)
        # Turn about, so that both meet the same noise.
        for _ in range(300):
            for socket, session, times in lines:
                began = time.perf_counter()
                socket.queue("add", session, content="work")
                times.append(time.perf_counter() - began)
                socket.queue("cancel", session)
        adds = [statistics.median(times) for *_, times in lines]

        before = [sum(server.process.cpu_times()[:2]) for server in (empty, full)]
        time.sleep(IDLE_SECONDS)
        idle = [sum(server.process.cpu_times()[:2]) - was for server, was in zip((empty, full), before, strict=True)]
    print(f"\nadd {adds[1] / adds[0]:.2f} {adds}, idle CPU {idle[1] / idle[0]:.2f} {idle}")
