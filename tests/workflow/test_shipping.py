import socket
from datetime import timedelta

import pytest
from django.utils import timezone

from kandev.core.errors import Conflict
from kandev_forges import pull_requests
from kandev_forges.connections import save_forge
from kandev_forges.models import PullRequest
from kandev_forges.poller import poll_forge
from kandev_forges.pull_requests import open_pull_request
from kandev_workflow.removal import delete_task
from kandev_workflow.sweep import sweep
from kandev_worktrees import remotes
from kandev_worktrees.models import Worktree
from kandev_worktrees.unmerged_work import find_work
from tests.support.forges import FAKES, FakeForge
from tests.support.repositories import Checkout


class Shipping:
    def __init__(self, board, client):
        self.line, self.client = board.session(), client
        self.task, self.checkout = board.fresh(self.line), board.checkout(self.line)
        self.branch = self.checkout.git("branch", "--show-current")

    def post(self, route, **body):
        return self.client.post(f"/api/tasks/{self.task.pk}/{route}", body).data

    def files(self):
        return [file["path"] for file in self.client.get(f"/api/tasks/{self.task.pk}/changes").data["files"]]


@pytest.fixture
def ship(board, repository, api):
    return Shipping(board, api(board.user))


@pytest.fixture
def colleague(repository, tmp_path):
    """Another clone of the repository's origin."""
    repository.git("clone", "--bare", ".", str(tmp_path / "origin"))
    repository.git("remote", "add", "origin", str(tmp_path / "origin"))
    identity = ("-c", "user.name=Tester", "-c", "user.email=tester@example.org")
    repository.git("clone", *identity, str(tmp_path / "origin"), str(tmp_path / "theirs"))
    return Checkout(tmp_path / "theirs")


def due():
    PullRequest.objects.update(checked_at=timezone.now() - timedelta(hours=1))


def test_a_squashed_task_is_merged_can_go_on_and_leaves_nothing(ship, repository):
    ship.checkout.commit("Mine", {"app.py": "first\n"})
    ship.checkout.write({"new.txt": "new"})
    repository.commit("Theirs", {"notes.txt": "theirs\n"})
    ship.post("merge", squash=True, message="Say it my way")
    assert repository.git("log", "--format=%s").split("\n") == ["Say it my way", "Theirs", "Begin"]
    assert (ship.files(), find_work(Worktree.objects.all())) == ([], [])
    assert "nothing to merge" in ship.post("merge", squash=True)["error"]

    for text in ("second\n", "third\n"):
        ship.checkout.write({"app.py": text})
        assert ship.files() == ["app.py"]
        if text == "third\n":
            assert ship.post("update-from-base") == {"updated": True, "conflicts": []}
        ship.post("merge", squash=True)
        assert (repository.read("app.py"), repository.read("notes.txt")) == (text, "theirs\n")
    delete_task(ship.task.pk)
    sweep()
    assert (ship.checkout.folder.exists(), repository.branches()) == (False, ["main"])


def test_a_task_names_its_base(board, repository, colleague, api):
    colleague.git("switch", "--create", "release/1")
    colleague.commit("Release", {"release.txt": "1"})
    colleague.git("push", "origin", "release/1")
    repository.git("fetch", "origin")
    client, fields = api(board.user), {"workspace_id": board.workspace.pk, "title": "Fix"}
    for name in ("gone", "main~1", "-f"):
        assert "no branch named" in client.post("/api/tasks", fields | {"base_branch": name}).data["error"]
    task = board.workspace.tasks.get(pk=client.post("/api/tasks", fields | {"base_branch": "release/1"}).data["id"])
    board.checkout(task).write({"release.txt": "2"})
    assert client.patch(f"/api/tasks/{task.pk}", {"base_branch": "main"}).status_code == 409
    assert client.post(f"/api/tasks/{task.pk}/merge").data["base_branch"] == "release/1"
    assert repository.git("show", "release/1:release.txt") == "2"


@pytest.mark.parametrize("setting", ["remote.pushDefault", "branch.main.pushRemote"])
def test_a_push_goes_to_the_fork_and_the_base_comes_from_upstream(ship, repository, colleague, tmp_path, setting):
    repository.git("config", "branch.main.remote", "origin")
    repository.git("config", setting, "fork")
    repository.git("push", "origin", f":{ship.branch}")
    ship.checkout.write({"app.py": "mine\n"})
    assert setting in ship.post("push")["error"]
    repository.git("clone", "--bare", str(tmp_path / "origin"), str(tmp_path / "fork"))
    repository.git("remote", "add", "fork", str(tmp_path / "fork"))
    assert ship.post("push")["remote"] == "fork"
    assert colleague.git("ls-remote", "origin", ship.branch) == ""

    colleague.commit("On main", {"notes.txt": "theirs\n"})
    colleague.git("push", "origin", "main")
    colleague.git("fetch", str(tmp_path / "fork"), ship.branch)
    colleague.git("switch", "--detach", "FETCH_HEAD")
    colleague.commit("A suggestion", {"suggested.txt": ""})
    colleague.git("push", str(tmp_path / "fork"), f"HEAD:{ship.branch}")
    ship.post("update-from-base")
    assert (ship.files(), ship.checkout.read("notes.txt")) == (["app.py", "suggested.txt"], "theirs\n")


def test_a_push_never_overwrites_and_an_update_brings_everything_in(ship, repository, colleague):
    ship.checkout.write({"app.py": "mine\n"})
    pushed = ship.post("push", message="Work")
    assert (pushed["commit"], ship.checkout.git("status", "--short")) == (ship.checkout.git("rev-parse", "HEAD"), "")
    colleague.commit("On main", {"notes.txt": "theirs\n"})
    colleague.git("push", "origin", "main")
    colleague.git("fetch")
    colleague.git("switch", ship.branch)
    colleague.commit("A suggestion", {"suggested.txt": ""})
    colleague.git("push")

    ship.checkout.write({"more.txt": ""})
    assert ship.post("push")["code"] == "push_rejected"
    assert ship.client.get(f"/api/tasks/{ship.task.pk}/base").data == {"behind_remote": 1}
    assert ship.post("update-from-base") == {"updated": True, "conflicts": []}
    assert (ship.files(), repository.read("notes.txt")) == (["app.py", "more.txt", "suggested.txt"], "theirs\n")
    assert ship.post("push")["branch"] == ship.branch

    colleague.git("switch", "main")
    colleague.commit("In the way", {"app.py": "theirs\n"})
    colleague.git("push")
    assert ship.post("update-from-base") == {"updated": False, "conflicts": ["app.py"]}
    assert "conflicts with main" in ship.line.starting()[0]
    assert ship.post("push")["code"] == "cannot_push"


def test_a_remote_that_never_answers_is_given_up(ship, repository, monkeypatch):
    assert ship.post("push")["code"] == "no_remote"
    monkeypatch.setattr(remotes, "NETWORK_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        repository.git("remote", "add", "origin", f"http://127.0.0.1:{silent.getsockname()[1]}/app")
        assert "did not answer" in ship.post("push")["error"]


@pytest.mark.parametrize("kind", FAKES)
def test_a_lost_answer_opens_no_second_and_a_rate_limit_is_heeded(board, ship, colleague, api, member, kind):
    route = f"/api/workspaces/{board.workspace.pk}"
    with FakeForge(kind) as forge:
        settings = {"kind": kind, "url": f"{forge.url}.git", "token": forge.TOKEN}
        assert api(member).put(f"{route}/forge", settings).status_code == 403
        assert ship.client.put(f"{route}/forge", settings).data["url"] == forge.url
        assert ship.client.put(f"{route}/forge", {"kind": kind, "url": f"{forge.url}2"}).status_code == 400
        forge.lose = 1
        ship.checkout.write({"app.py": "mine\n"})
        assert ship.post("pull-request")["code"] == "forge_unreachable"
        assert (ship.post("pull-request")["number"], len(forge.pulls)) == (1, 1)

        forge.set_status(forge.pulls[1].head, "ci", "failure", "Red")
        forge.review(1, "colleague", "APPROVED", lines=[("app.py", n, f"Note {n}") for n in (3, 4)])
        due()
        poll_forge(board.workspace.pk)
        pull = PullRequest.objects.get()
        assert (pull.check_result, pull.verdict) == ("failed", "approved")
        assert ([note.text for note in pull.feedback.all()], ship.line.starting()) == (["Red", "Note 3", "Note 4"], [])

        forge.failure, calls = (429, "", {"Retry-After": "60"}), len(forge.exchanges)
        assert ["rate limit" in ship.post("pull-request/refresh")["problem"] for _ in range(2)] == [True, True]
        assert len(forge.exchanges) == calls + 1


def test_a_call_that_is_overtaken_opens_no_second(board, ship, colleague, monkeypatch):
    def overtaken(*arguments, real=pull_requests._claim):
        monkeypatch.setattr(pull_requests, "_claim", real)
        open_pull_request(ship.task, board.user)
        return real(*arguments)

    monkeypatch.setattr(pull_requests, "_claim", overtaken)
    with FakeForge("github") as forge:
        save_forge(board.workspace.pk, "github", forge.url, forge.TOKEN)
        ship.checkout.write({"app.py": "mine\n"})
        with pytest.raises(Conflict, match="on its way"):
            open_pull_request(ship.task, board.user)
        assert len(forge.pulls) == 1
