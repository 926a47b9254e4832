"""The server's CPU time for five 190 kB prompts to 200 subscribers: `pytest -qs tests/benchmarks/fan_out.py`.

Set BASELINE to the `kandev` command of another version, and that one is measured by turns with this.
"""

import contextlib
import os
import statistics
from pathlib import Path

from tests.support.client import Socket
from tests.support.server import KANDEV, Server

SUBSCRIBERS, PROMPTS, ROUNDS = 200, 5, 3
STATUS = "message.queue.status_changed"


def subscribed(server):
    server.cold = True
    server.add_people()
    server.start()
    (work := server.folder / "work").mkdir()
    agent = server.ok("POST", "/api/agents", name="Idle", command=["true"])
    workspace = server.ok("POST", "/api/workspaces", name="Work", path=str(work))
    task = server.ok("POST", "/api/tasks", workspace_id=workspace["id"], title="Task")
    made = server.ok("POST", f"/api/tasks/{task['id']}/sessions", agent_id=agent["id"])
    session = {"task_id": task["id"], "session_id": made["id"], "session_incarnation_id": made["queue_incarnation_id"]}
    sockets = [Socket(server) for _ in range(SUBSCRIBERS)]
    for switch in ("auto_run", "auto_merge"):
        sockets[0].queue(f"{switch}.set", session, enabled=False)
    for socket in sockets:
        socket.ask("session.subscribe", session_id=made["id"])
    return server, session, sockets


def cpu_seconds(server, session, sockets):
    def everybody_sees(count):
        for socket in sockets:
            socket.notified(STATUS, lambda status: status["count"] == count)

    before = sum(server.process.cpu_times()[:2])
    for number in range(1, PROMPTS + 1):
        sockets[0].add(session, "x" * 190_000)
        everybody_sees(number)
    spent = sum(server.process.cpu_times()[:2]) - before
    sockets[0].queue("cancel", session)
    everybody_sees(0)
    return spent


def test_large_prompts_to_many_subscribers(tmp_path):
    programs = [KANDEV, *map(Path, filter(None, [os.environ.get("BASELINE")]))]
    with contextlib.ExitStack() as stack:
        sides = []
        for number, program in enumerate(programs):
            (folder := tmp_path / str(number)).mkdir()
            sides.append(subscribed(stack.enter_context(Server(folder, program=program))))
        rounds = [[cpu_seconds(*side) for side in sides] for _ in range(ROUNDS)]
    own, *others = map(statistics.median, zip(*rounds, strict=True))
    print(f"\n{own:.2f} s", *(f"beside {other:.2f} s, which is {other / own:.1f} times as much" for other in others))
