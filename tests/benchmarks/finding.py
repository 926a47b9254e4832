"""Find by name on 50,000 files, over HTTP, beside `git ls-files` in the same folder. Run it with `pytest -qs`."""

import statistics
import subprocess
import time
from urllib.parse import urlencode

from tests.support.repositories import Checkout

ROUNDS = 15
QUERIES = ["module_49999.py", "e", "src", "nowhere", "area_7 module_35", "py js"]


def seconds(call):
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def test_find_by_name(project):
    repository = Checkout.create(project.folder)
    names = (f"src/area_{n // 500}/part_{n // 25}/module_{n}.{'py' if n % 2 else 'js'}" for n in range(50_000))
    repository.write(dict.fromkeys(names, ""))
    repository.git("add", ".")
    repository.git("-c", "gc.auto=0", "commit", "--quiet", "--message", "Begin")
    # In place, which saves a second checkout and is searched in the same way.
    route, session = f"/api/workspaces/{project.workspace['id']}", project.session()
    project.server.ok("PATCH", route, use_worktrees=False)

    def find(query):
        return project.server.ok("GET", f"/api/tasks/{session['task_id']}/files/search?{urlencode({'q': query})}")

    def list_files():
        subprocess.run(["git", "ls-files"], cwd=project.folder, check=True, capture_output=True)

    def report(label, query, before=lambda: None):
        pairs = [(before(), seconds(list_files), seconds(lambda: find(query)))[1:] for _ in range(ROUNDS)]
        git, ours = (1000 * statistics.median(times) for times in zip(*pairs, strict=True))
        print(f"{label:40} {ours:6.1f} ms, git ls-files {git:5.1f} ms, ratio {ours / git:.2f}")

    def add_a_file():
        repository.write({f"new_{time.time_ns()}": ""})

    for sandbox in (False, True):
        project.server.ok("PATCH", route, sandbox=sandbox)
        project.add(session, "Begin")
        project.until(session)
        print(f"\nSandbox: {sandbox}")
        assert find(QUERIES[0])["paths"] == ["src/area_99/part_1999/module_49999.py"]
        for query in QUERIES:
            report(query, query)
        report("the first after a file has come or gone", QUERIES[0], add_a_file)
