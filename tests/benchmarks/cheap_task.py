"""What a further task costs in the sandbox, beside one with no sandbox and a warm cache. Run it with `pytest -s`.

Each project is a small web app with real dependencies, which pip and npm fetch once into the benchmark's own registry.
Every task goes from its set-up through its tests to a merge, on a server that an ordinary user runs.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.ordinary_user import as_ordinary_user
from tests.support.project import Project
from tests.support.registry import Registry
from tests.support.repositories import Checkout
from tests.support.waiting import wait_for

ROUNDS = 3
PYTHON = {
    ".gitignore": ".venv\n__pycache__\n.pytest_cache\n",
    "requirements.txt": "flask\nsqlalchemy\nrequests\npytest\n",
    "app.py": 'import flask\n\napp = flask.Flask("app")\napp.get("/")(lambda: "hello")\n',
    "test_app.py": 'from app import app\n\n\ndef test_home():\n    assert app.test_client().get("/").text == "hello"\n',
}
NODE = {
    ".gitignore": "node_modules\n",
    "package.json": json.dumps({"name": "app", "dependencies": {"express": "^4", "mocha": "^10", "eslint": "^8"}}),
    "app.js": 'module.exports = require("express")().get("/", (request, answer) => answer.send("hello"));\n',
    "test/app.js": """it("greets", async () => {
  const server = require("../app").listen(0, "127.0.0.1");
  await require("events").once(server, "listening");
  const text = await (await fetch(`http://127.0.0.1:${server.address().port}`)).text();
  require("assert").equal(text, "hello");
});
""",
}


def run(*words, cwd):
    subprocess.run(words, cwd=cwd, check=True, stdout=subprocess.DEVNULL)


def python_project(folder, packages, stack):
    Checkout(folder).write(PYTHON)
    run(
        Path(sys.base_prefix, "bin/python3"),
        "-m",
        "pip",
        "download",
        "-r",
        "requirements.txt",
        "-d",
        packages,
        cwd=folder,
    )
    registry = stack.enter_context(Registry(packages))
    pip = f".venv/bin/pip install --disable-pip-version-check --trusted-host localhost -i {registry.url}/simple"
    setup = f"{sys.base_prefix}/bin/python3 -m venv .venv\n{pip} -r requirements.txt"
    return registry, PYTHON, setup, ".venv/bin/pytest -q"


def node_project(folder, packages, stack):
    Checkout(folder).write(NODE)
    lock = (
        "npm",
        "install",
        "--package-lock-only",
        "--no-audit",
        "--no-fund",
        "--omit-lockfile-registry-resolved=false",
    )
    run(*lock, cwd=folder)
    locked = json.loads((folder / "package-lock.json").read_text())["packages"]
    wanted = {f"{path.rpartition('node_modules/')[2]}@{each['version']}" for path, each in locked.items() if path}
    run("npm", "pack", "--silent", *sorted(wanted), cwd=packages)
    registry = stack.enter_context(Registry(packages))
    (folder / "package-lock.json").unlink()
    run(*lock, f"--registry={registry.url}/npm/", f"--cache={folder}/cache", cwd=folder)
    settings = f"registry={registry.url}/npm/\naudit=false\nfund=false\nupdate-notifier=false\n"
    files = NODE | {".npmrc": settings, "package-lock.json": (folder / "package-lock.json").read_text()}
    return registry, files, "npm ci", "npx mocha --exit --timeout 60000"


def disk_of(*folders):
    """In bytes, without what a link leads to."""
    paths = (Path(top, name) for each in folders for top, inner, files in os.walk(each) for name in [*inner, *files])
    return sum(512 * path.lstat().st_blocks for path in paths)


@pytest.mark.parametrize("make", [python_project, node_project])
def test_cheap_task(install, tmp_path_factory, make):
    registry, files, setup, test = make(*map(tmp_path_factory.mktemp, ["draft", "packages"]), install.cleanup)
    folders = {
        sandbox: Checkout.create(install.folder / f"sandbox-{sandbox}", files).folder for sandbox in (False, True)
    }
    (install.folder / "script").mkdir()
    (install.folder / "script/agent.jsonl").touch()
    install.env = {name: value for name, value in install.env.items() if not name.upper().startswith(("PIP_", "NPM_"))}
    project = Project(server := as_ordinary_user(install).start())
    fields = {"setup_command": setup, "allowed_hosts": [registry.host], "shares": project.shares}
    workspaces = {
        sandbox: server.ok("POST", "/api/workspaces", name=folder.name, path=str(folder), sandbox=sandbox, **fields)
        for sandbox, folder in folders.items()
    }
    assert workspaces[True]["network"] == "listed"

    def measure(sandbox, number):
        project.workspace, name = workspaces[sandbox], f"task-{sandbox}-{number}".lower()
        session, before = project.session(task=(task := project.task(name))), len(registry.downloads)
        began = time.monotonic()
        project.add(session, name)
        while name not in project.prompts():
            assert time.monotonic() - began < 300, project.status(session)
            time.sleep(0.01)
        seconds, downloads = time.monotonic() - began, len(registry.downloads) - before
        project.until(session)
        own = [*server.home.glob(f"worktrees/{name}-*"), *server.home.glob(f"worktrees/.sandboxes/{name}-*")]
        disk = disk_of(*own, *folders[sandbox].glob(f".git/worktrees/{name}-*"))
        project.add(shell := project.session("shell", task), f"echo {number} > {name}.txt\n{test}")
        assert not project.until(shell)["paused_reason"], project.said(shell)
        server.ok("POST", f"/api/tasks/{task}/merge")
        assert (folders[sandbox] / f"{name}.txt").exists()
        wait_for(lambda: not server.process.children(), "the merged task's agents to end")
        return downloads, seconds, disk / 1e6

    first, *later = [{sandbox: measure(sandbox, number) for sandbox in folders} for number in range(1 + ROUNDS)]
    print(f"\n{make.__name__}: the first task downloads {first[True][0]} packages, in {first[True][1]:.1f} s")
    print(f"Later tasks download {[each[True][0] for each in later]}, and without {[each[False][0] for each in later]}")
    for column, name in ((1, "Seconds to the first prompt"), (2, "MB of disk")):
        direct, confined = (statistics.median(each[side][column] for each in later) for side in (False, True))
        ratios = sorted(round(each[True][column] / each[False][column], 2) for each in later)
        print(f"{name}: {direct:.1f} without, {confined:.1f} with, ratios {ratios}")
