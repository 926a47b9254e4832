"""What the sandbox adds to an agent's start, and between turns. Run it with `pytest -s`."""

import time

from kandev_workflow.workspaces import update_workspace
from kandev_worktrees.changes import changes_of
from kandev_worktrees.folders import prepare_folder
from tests.support.queues import LocalProject
from tests.support.repositories import Checkout
from tests.support.sandboxes import run_with

ROUNDS = 30


def milliseconds(action):
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


def test_sandbox(admin, tmp_path, settings):
    settings.WORKTREES = tmp_path / "worktrees"
    actions = {}
    for sandbox in (False, True):
        local = LocalProject(admin, Checkout.create(tmp_path / str(sandbox), {"app.py": "one"}).folder)
        update_workspace(local.workspace, sandbox=sandbox)
        task = local.task()

        def start(task=task):
            folder = prepare_folder(task.pk)
            run_with(folder.executor, folder.path, ["true"])

        def changes(task=task):
            with changes_of(task):
                pass

        actions["A task's first start", sandbox] = lambda local=local, start=start: start(local.task())
        actions["A later start", sandbox] = start
        actions["Between turns", sandbox] = prepare_folder(task.pk).exchange or (lambda: None)
        actions["Listing no changes", sandbox] = changes
        edited = local.task()
        Checkout(prepare_folder(edited.pk).path).write({"app.py": "two", "new.py": "new"})
        actions["Listing two changes", sandbox] = lambda edited=edited, changes=changes: changes(edited)
    # By turns, and the best of each, which other work on the machine disturbs least.
    times = {key: [] for key in actions}
    for number in range(ROUNDS):
        for key, action in actions.items():
            if number < 5 or "first" not in key[0]:
                times[key].append(milliseconds(action))
    for name in dict.fromkeys(name for name, _sandbox in actions):
        direct, confined = min(times[name, False]), min(times[name, True])
        print(f"\n{name}: {direct:.1f} ms without, {confined:.1f} ms with, ratio {confined / direct:.2f}", end="")
