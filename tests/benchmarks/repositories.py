"""A task's start on five repositories, beside five tasks' starts on one each. Run it with `pytest -s`.

A start is all that Kandev does before it can send the first prompt: the worktrees, the sandbox, a process in it, and
the first checkpoint's snapshot. The agent's own start is left out, since five tasks would pay for it five times.
"""

import statistics
import time

from kandev_workflow.workspaces import update_workspace
from kandev_worktrees.checkpoints.watcher import Watcher
from kandev_worktrees.folders import prepare_folder
from tests.support.queues import LocalProject
from tests.support.repositories import Checkout
from tests.support.sandboxes import run_with

ROUNDS = 7
FILES = {f"src/{number // 20}/{number}.py": f"value = {number}\n" * 50 for number in range(300)}


def seconds_to_start(projects):
    sessions, began = [project.session() for project in projects], time.perf_counter()
    for session in sessions:
        folder = prepare_folder(session.identity.task_id)
        run_with(folder.executor, folder.path, ["true"])
        watcher = Watcher.of(session.identity)
        watcher.look_if_needed().stack.close()
        watcher.close()
    return time.perf_counter() - began


def test_five_repositories(admin, tmp_path, settings):
    settings.WORKTREES = tmp_path / "worktrees"
    (shop := tmp_path / "shop").mkdir()
    apart = [LocalProject(admin, Checkout.create(shop / f"part-{number}", FILES).folder) for number in range(5)]
    together = [LocalProject(admin, shop)]
    for sandbox in (True, False):
        for project in [*apart, *together]:
            update_workspace(project.workspace, sandbox=sandbox)
        rounds = [(seconds_to_start(together), seconds_to_start(apart)) for _round in range(ROUNDS)]
        one, five = map(statistics.median, zip(*rounds, strict=True))
        print(f"\nSandbox {sandbox}: one task {one:.2f} s, five tasks {five:.2f} s, ratio {one / five:.2f}")
