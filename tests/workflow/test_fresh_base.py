"""A worktree starts from the base as its remote has it now."""

import socket

import pytest

from kandev_worktrees import start_points
from kandev_worktrees.folders import prepare_folder
from kandev_worktrees.models import Worktree
from kandev_worktrees.unmerged_work import find_work
from tests.workflow.test_shipping import Shipping, colleague  # noqa: F401


@pytest.fixture
def start(board, repository, colleague, api):  # noqa: F811
    """Makes a task, after a colleague has pushed to main."""
    colleague.commit("Theirs", {"theirs.txt": "theirs\n"})
    colleague.git("push")
    return lambda: Shipping(board, api(board.user))


def subjects(repository):
    return repository.git("log", "--first-parent", "--format=%s").split("\n")


@pytest.mark.parametrize("squash", [False, True])
def test_it_has_what_others_pushed_and_that_is_not_its_work(board, repository, start, squash):
    repository.write({"notes.txt": "half written\n"})
    before = repository.git("rev-parse", "main"), repository.git("status", "--short")
    ship = start()
    assert (ship.checkout.read("theirs.txt"), ship.files(), find_work(Worktree.objects.all())) == ("theirs\n", [], [])
    assert (repository.git("rev-parse", "main"), repository.git("status", "--short")) == before

    ship.checkout.write({"mine.txt": "mine\n"})
    assert ship.files() == ["mine.txt"]
    ship.post("merge", squash=squash, message="Mine")
    assert (subjects(repository), repository.read("notes.txt")) == (["Mine", "Theirs", "Begin"], "half written\n")
    merge = ship.task.merges.get()
    assert repository.git("diff", "--name-only", merge.base_commit, merge.commit) == "mine.txt"


def test_a_squash_holds_only_its_work_though_the_local_base_has_gone_its_own_way(repository, start):
    ship = start()
    repository.commit("Local", {"local.txt": ""})
    ship.checkout.write({"mine.txt": "mine\n"})
    assert ship.files() == ["mine.txt"]
    ship.post("merge", squash=True, message="Mine")
    assert repository.git("show", "--name-only", "--format=%s").split() == ["Mine", "mine.txt"]
    assert repository.git("rev-list", "origin/main", "^main") == ""


def test_a_base_with_commits_of_its_own_is_taken_as_it_is(repository, start):
    repository.commit("Another task's", {"local.txt": ""})
    assert start().checkout.git("rev-parse", "HEAD") == repository.git("rev-parse", "main")


def test_a_remote_that_is_away_costs_a_notice(board, repository, monkeypatch):
    assert start_points.BASE_SECONDS < 5
    monkeypatch.setattr(start_points, "BASE_SECONDS", 0.2)
    task = board.fresh(board.session())
    with socket.create_server(("127.0.0.1", 0)) as silent:
        repository.git("remote", "add", "origin", f"http://127.0.0.1:{silent.getsockname()[1]}/app")
        folder = prepare_folder(task.pk)
        [notice] = folder.notices
        assert ("main could not be fetched" in notice, (folder.path / "app.py").exists()) == (True, True)
        assert prepare_folder(task.pk).notices == ()
