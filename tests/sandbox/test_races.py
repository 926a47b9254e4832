"""What may happen while a task's clone is being made."""

import pytest

from kandev_workflow.workspaces import update_workspace
from kandev_worktrees import folders
from kandev_worktrees.folders import prepare_folder
from kandev_worktrees.sandboxes import clones, exchange
from tests.support.races import Racer
from tests.support.sandboxes import as_agent
from tests.support.waiting import wait_for


def test_a_new_clone_needs_no_exchange(confined, repository, monkeypatch):
    repository.git("tag", "v1")
    monkeypatch.setattr(exchange, "_exchange_branch", lambda *args: pytest.fail("It exchanged."))
    assert as_agent(confined.task(), "git describe --tags main") == "v1"


def test_a_commit_to_the_base_meanwhile_reaches_the_clone(confined, repository, monkeypatch):
    update_base = exchange._update_base

    def then_commit(*args):
        monkeypatch.setattr(exchange, "_update_base", update_base)
        update_base(*args)
        repository.commit("Late", {"late": "comer"})

    monkeypatch.setattr(exchange, "_update_base", then_commit)
    assert as_agent(confined.task(), "git log -1 --format=%s main") == "Late"


def test_two_starts_at_once_make_one_clone(board, repository, monkeypatch):
    update_workspace(board.workspace, sandbox=False)
    task, lock_on, fill_new_clone = board.task(), folders.lock_on, clones.fill_new_clone
    as_agent(task, "echo 1 > one; git add one")
    update_workspace(board.workspace, sandbox=True)
    locks, drafts, others = [], [], []

    def start_another(draft, worktree):
        drafts.append(draft)
        if len(drafts) == 1:
            others.append(other := Racer(lambda: prepare_folder(task.pk)))
            wait_for(lambda: len(locks) == 2 or other.outcome.done(), "the other start to wait or end")
        fill_new_clone(draft, worktree)

    monkeypatch.setattr(folders, "lock_on", lambda *args: locks.append(args) or lock_on(*args))
    monkeypatch.setattr(clones, "fill_new_clone", start_another)
    assert prepare_folder(task.pk).path == others[0].result().path
    assert (len(drafts), as_agent(task, "git status --short")) == (1, "A  one")
