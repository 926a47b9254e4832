"""What the sandbox's proxy adds to a download and to a streamed answer. Run it with `pytest -s`."""

import statistics
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from kandev_workflow.workspaces import update_workspace
from kandev_worktrees.folders import prepare_folder
from tests.support.queues import LocalProject
from tests.support.repositories import Checkout
from tests.support.sandboxes import run_with

ROUNDS, REQUESTS = 7, 10
MEGABYTE = bytes(10**6)
# Not 127.0.0.1, which programs reach with no proxy.
ADDRESS = "127.0.0.2"


class Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        for piece in [MEGABYTE] * 200 if self.path == "/download" else [b"data: first\n\n"]:
            self.wfile.write(piece)

    def log_message(self, *arguments):
        pass


def test_proxy(admin, tmp_path, settings):
    settings.WORKTREES = tmp_path / "worktrees"
    with ThreadingHTTPServer((ADDRESS, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host, folders = f"{ADDRESS}:{server.server_port}", {}
        for sandbox in (False, True):
            local = LocalProject(admin, Checkout.create(tmp_path / str(sandbox), {"app.py": "one"}).folder)
            update_workspace(local.workspace, sandbox=sandbox, allowed_hosts=[host])
            folders[sandbox] = prepare_folder(local.task().pk)
        # By a tunnel, as HTTPS goes. Each request makes a new connection.
        measures = {"A 200 MB download": ("download", "time_total", 1)}
        measures["A streamed answer's first byte"] = ("stream", "time_starttransfer", REQUESTS)
        for name, (path, figure, count) in measures.items():
            curl = f"curl -sf --proxytunnel -o /dev/null -w '%{{{figure}}} ' http://{host}/{path}; sleep 0.05;"
            times = {sandbox: [] for sandbox in folders}
            for _round in range(ROUNDS):
                for sandbox, folder in folders.items():
                    said = run_with(folder.executor, folder.path, ["bash", "-ec", curl * count])
                    times[sandbox] += [float(each) * 1000 for each in said.split()]
            for kind, pick in {"median": statistics.median, "best": min}.items():
                direct, proxied = pick(times[False]), pick(times[True])
                print(f"\n{name}, {kind}: {direct:.1f} ms direct, {proxied:.1f} ms through the proxy,", end=" ")
                print(f"{proxied / direct:.2f} times, {proxied - direct:+.1f} ms", end="")
        server.shutdown()
