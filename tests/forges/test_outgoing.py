"""What a pull request holds, on a real Gitea."""

import pytest

from kandev_workflow.dependencies import set_waits, update_waits
from kandev_worktrees.merges import merge_task
from tests.support.forges import ON_GITEA
from tests.support.pull_request_board import PullRequestBoard
from tests.support.repositories import Checkout
from tests.support.waiting import wait_for

pytestmark = ON_GITEA


@pytest.fixture
def ship(board, repository, gitea, api):
    return PullRequestBoard(board, repository, gitea, api(board.user))


def files_of(ship, number):
    wait_for(lambda: ship.forge.call("team", "GET", f"/pulls/{number}")["mergeable"], "Gitea to find it mergeable")
    files = ship.forge.call("team", "GET", f"/pulls/{number}/files")
    return [(each["filename"], each["additions"], each["deletions"]) for each in files]


def merge(ship, number, how="squash", **options):
    route, token = f"/repos/{ship.forge.path}/pulls/{number}/merge", ship.forge.token
    wait_for(lambda: ship.forge.gitea.call(token, "POST", route, Do=how, **options).ok, "Gitea to merge it")


def clone(ship, folder):
    settings = [
        f"{name}={ship.repository.git('config', name)}" for name in ("user.name", "user.email", "credential.helper")
    ]
    ship.repository.git("clone", *(f"--config={each}" for each in settings), f"{ship.forge.url}.git", str(folder))
    return Checkout(folder)


def test_another_tasks_local_merge_is_left_out_and_what_remains_is_tested(board, repository, gitea, api):
    ship, other = PullRequestBoard(board, repository, gitea, api(board.user), sandbox=True), board.task("Other")
    board.checkout(other).write({"other.txt": "other\n"})
    merge_task(other, board.user)
    local = repository.git("rev-parse", "main")
    ship.begin("echo mine > mine.txt; git add .; git commit -qm Mine").poll()
    assert (board.where(ship.task), (ship.checkout.folder / "other.txt").exists()) == ("Test", False)
    assert len(gitea.call("team", "GET", "/branches")) == 1
    board.work(ship.task)
    assert (files_of(ship.poll(), 1), ship.changes()) == ([("mine.txt", 1, 0)], ["mine.txt"])

    # This brings it back, and the next push leaves it out again.
    ship.post("update-from-base")
    ship.checkout.write({"more.txt": "more\n"})
    pushed = ship.post("push")["commit"]
    assert (repository.git("branch", "--contains", local, "--remotes"), ship.head) == ("", pushed)
    assert (ship.changes(), repository.git("rev-parse", "main")) == (["mine.txt", "more.txt"], local)

    ship.begin("echo changed > other.txt").poll()
    assert "Push main first" in ship.status
    assert ship.post("pull-request")["code"] == "unpublished_base"


def test_after_a_squash_the_next_request_holds_only_what_is_new(ship):
    ship.begin("seq 3 > mine.txt; git add .; git commit -qm 'Fixes #5 for @colleague'").poll()
    assert [each["commit"]["message"] for each in ship.forge.call("team", "GET", "/pulls/1/commits")] == ["Task\n"]
    merge(ship, 1, delete_branch_after_merge=True)
    # Kandev has yet to hear of the merge.
    ship.agent.add("More")
    ship.work("seq 4 > mine.txt", "Added a line.")
    # The diff starts from another commit once it has, and again once the branch is rebuilt on the merge.
    for _each in range(2):
        assert ship.poll().board.where(ship.task) == "Test"
        ship.board.work(ship.task)
    assert (files_of(ship.poll(), 2), ship.changes()) == ([("mine.txt", 1, 0)], ["mine.txt"])
    assert len(ship.forge.call("team", "GET", "/pulls/2/commits")) == 1
    merge(ship, 2)
    assert (ship.poll().board.where(ship.task), ship.status) == ("Done", "done: ")
    assert ship.repository.read("mine.txt") == "1\n2\n3\n4\n"


def test_work_that_missed_the_merge_is_not_done_and_a_request_opened_by_hand_lands(ship):
    ship.begin().poll()
    merge(ship, 1)
    ship.checkout.write({"late.txt": "late\n"})
    ship.post("push")
    assert ship.poll().status == "needs_you: Its pull request was merged without the task's latest work."
    assert (ship.changes(), ship.board.where(ship.task)) == (["late.txt"], "Review")

    branch = ship.post("push")["branch"]
    ship.forge.call("colleague", "POST", "/pulls", head=branch, base="main", title="By hand")
    assert (ship.post("pull-request")["number"], files_of(ship, 2)) == (2, [("late.txt", 1, 0)])
    merge(ship, 2, "merge")
    assert (ship.poll().board.where(ship.task), ship.repository.read("late.txt")) == ("Done", "late\n")


def test_what_others_push_is_taken_in_and_a_conflict_goes_to_the_agent(ship, tmp_path):
    theirs, branch = (
        clone(ship.begin("echo mine > notes.txt").poll(), tmp_path / "theirs"),
        ship.checkout.git("branch", "--show-current"),
    )
    theirs.commit("In the way", {"notes.txt": "theirs\n", "upstream.txt": "new\n"})
    theirs.git("push")
    wait_for(lambda: ship.poll().pull["has_conflict"], "Gitea to find the conflict")
    theirs.git("switch", branch)
    theirs.commit("A suggestion", {"suggested.txt": "yes\n"})
    theirs.git("push")
    prompt = ship.work("git merge origin/main || echo both > notes.txt; git commit -qam Both")
    assert "merge origin/main into it" in prompt
    assert ship.poll().board.where(ship.task) == "Test"
    ship.board.work(ship.task)
    assert files_of(ship.poll(), 1) == [("notes.txt", 1, 1), ("suggested.txt", 1, 0)]
    assert (ship.changes(), ship.poll().pull["has_conflict"]) == (["notes.txt", "suggested.txt"], False)


def test_a_request_comes_from_the_fork_that_git_pushes_to(ship):
    gitea, name = ship.forge.gitea, ship.forge.path.split("/")[1]
    gitea.call(ship.forge.token, "POST", "/orgs", username=name).raise_for_status()
    ship.forge.call("team", "POST", "/forks", organization=name)
    ship.repository.git("remote", "add", "fork", f"{gitea.url}/{name}/{name}.git")
    ship.repository.git("config", "remote.pushDefault", "fork")
    assert ship.begin().poll().post("pull-request")["number"] == 1
    [pull] = ship.forge.call("team", "GET", "/pulls")
    assert (pull["head"]["repo"]["full_name"], len(ship.forge.call("team", "GET", "/branches"))) == (
        f"{name}/{name}",
        1,
    )
    merge(ship, 1, "rebase")
    assert (ship.poll().board.where(ship.task), ship.changes()) == ("Done", [])


@pytest.mark.parametrize("how", ["squash", "merge"])
def test_a_merge_ends_the_task_though_the_local_base_has_diverged_and_those_that_wait_need_the_pull(ship, how):
    ship.begin().poll().repository.commit("Local", {"local.txt": "local\n"})
    waiting = ship.board.task("Next")
    set_waits(waiting, [ship.task.pk])
    merge(ship, 1, how)
    assert (ship.poll().board.where(ship.task), "local base lacks it" in ship.status) == ("Review", True)
    set_waits(waiting, [])
    assert (ship.poll().poll().board.where(ship.task), ship.status) == ("Done", "done: ")
    assert "no changes" in ship.post("pull-request")["error"]

    set_waits(waiting, [ship.task.pk])
    update_waits()
    assert (ship.board.fresh(waiting).is_waiting, ship.poll().status.split(":")[0]) == (True, "needs_you")
    ship.repository.git("pull", "--no-rebase", "--no-edit", "origin", "main")
    ship.poll()
    update_waits()
    assert (ship.board.fresh(waiting).is_waiting, ship.status, ship.changes()) == (False, "done: ", [])
