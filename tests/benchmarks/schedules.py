"""What schedules cost while none is due: `pytest -qs tests/benchmarks/schedules.py`. Two servers idle side by side."""

import time
from pathlib import Path

from tests.benchmarks.growth import Subject, compare, subject  # noqa: F401

SCHEDULES = 100
IDLE_SECONDS = 180


def cpu_seconds(server):
    """psutil counts in hundredths of a second, which is too coarse for an idle process."""
    threads = Path(f"/proc/{server.process.pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def test_schedules(subject):  # noqa: F811
    none, many = subject(1), subject(1)
    for number in range(SCHEDULES):
        route = f"/api/workspaces/{many.project.workspace['id']}/schedules"
        many.project.server.ok("POST", route, name=str(number), title="Task", cron=f"{number % 60} 0 29 2 *")
    servers = [none.project.server, many.project.server]
    time.sleep(10)
    before = [cpu_seconds(server) for server in servers]
    time.sleep(IDLE_SECONDS)
    idle, busy = (1000 * (cpu_seconds(server) - used) for server, used in zip(servers, before, strict=True))
    print(f"\n{f'0 to {SCHEDULES} schedules: idle CPU':52}{idle:7.1f} ms{busy:7.1f} ms{busy / idle:6.2f} times", end="")
    compare(f"0 to {SCHEDULES} schedules: add", Subject.add, none, many, 1.2)
