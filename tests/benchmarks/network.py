"""What the sandbox's proxy adds to a download and to a streamed answer. Run it with `pytest -s`."""

import statistics
import subprocess
import sys

from kandev_workflow.workspaces import update_workspace
from kandev_worktrees.folders import prepare_folder
from tests.support.queues import LocalProject
from tests.support.repositories import Checkout
from tests.support.sandboxes import run_with

ROUNDS, REQUESTS = 7, 10


def test_proxy(admin, tmp_path, settings):
    settings.WORKTREES = tmp_path / "worktrees"
    # In a process of its own, or it would take turns with the proxy's thread.
    serving = [sys.executable, "-m", "tests.benchmarks.network_host"]
    with subprocess.Popen(serving, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        host, folders = server.stdout.readline().strip(), {}
        # Both sides are sandboxed, and so run at the same priority.
        for network in ("host", "listed"):
            local = LocalProject(admin, Checkout.create(tmp_path / network, {"app.py": "one"}).folder)
            update_workspace(local.workspace, sandbox=True, network=network, allowed_hosts=[host])
            folders[network] = prepare_folder(local.task().pk)
        # By a tunnel, as HTTPS goes. Each request makes a new connection.
        measures = {"A 200 MB download": ("download", "time_total", 1)}
        measures["A streamed answer's first byte"] = ("stream", "time_starttransfer", REQUESTS)
        for name, (path, figure, count) in measures.items():
            curl = f"curl -sf --proxytunnel -o /dev/null -w '%{{{figure}}} ' http://{host}/{path}; sleep 0.05;"
            times = {network: [] for network in folders}
            for _round in range(ROUNDS):
                for network, folder in folders.items():
                    said = run_with(folder.executor, folder.path, ["bash", "-ec", curl * count])
                    times[network] += [float(each) * 1000 for each in said.split()]
            for kind, pick in {"median": statistics.median, "best": min}.items():
                direct, proxied = pick(times["host"]), pick(times["listed"])
                print(f"\n{name}, {kind}: {direct:.1f} ms direct, {proxied:.1f} ms through the proxy,", end=" ")
                print(f"{proxied / direct:.2f} times, {proxied - direct:+.1f} ms", end="")
