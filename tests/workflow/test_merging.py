import pytest

from kandev_git.commands import GitFailed
from kandev_worktrees import merges
from kandev_worktrees.changes import changes_of
from kandev_worktrees.merges import BaseNotClean, CannotMerge, MergeConflict, merge_task
from tests.support.races import Racer
from tests.support.repositories import Checkout
from tests.support.sandboxes import as_agent


@pytest.fixture
def task(board, repository):
    return board.task("Count `to` $(two)")


@pytest.fixture
def checkout(board, task):
    """The task has changed one file and added another, and committed neither."""
    checkout = board.checkout(task)
    checkout.write({"app.py": "one = 1\ntwo = 22\nthree = 3\n", "nova pasta/ação.txt": "new\n"})
    return checkout


@pytest.fixture
def refused(board, task, checkout, repository):
    def attempt(error, match=None):
        before = checkout.snapshot(), repository.snapshot()
        with pytest.raises(error, match=match) as caught:
            merge_task(task, board.user)
        assert (checkout.snapshot(), repository.snapshot()) == before
        return caught.value

    return attempt


def test_a_repository_inside_the_worktree_merges_only_once_its_commits_exist_elsewhere(
    board, task, checkout, repository, refused, tmp_path
):
    inner = Checkout.create(checkout.folder / "nova app", {"main.py": "work"})
    refused(CannotMerge, "nova app is a git repository")
    inner.git("init", "--bare", str(tmp_path / "remote"))
    inner.git("remote", "add", "origin", str(tmp_path / "remote"))
    inner.git("tag", "v1")
    inner.git("push", "origin", "main", "v1")
    inner.write({"main.py": "more work"})
    refused(CannotMerge, "nova app is a git repository")
    inner.git("restore", ".")
    checkout.git("clone", "--depth=1", "--branch=v1", (tmp_path / "remote").as_uri(), "vendored")
    merge_task(task, board.user)
    assert repository.git("rev-parse", "main:nova app") == inner.git("rev-parse", "HEAD")


def test_a_merge_commits_everything_and_leaves_nothing_to_lose(board, task, checkout, repository, api):
    merged = api(board.user).post(f"/api/tasks/{task.pk}/merge").data
    assert merged == {"base_branch": "main", "commit": repository.git("rev-parse", "main")}
    assert repository.git("log", "--format=%an: %s").splitlines() == ["Tester: Count `to` $(two)", "Tester: Begin"]
    assert repository.read("nova pasta/ação.txt") == "new\n"
    assert repository.git("status", "--short") == checkout.git("status", "--short") == ""
    assert api(board.user).delete(f"/api/tasks/{task.pk}").status_code == 204


def test_a_base_that_has_moved_on_gets_a_merge_commit_and_the_task_can_go_on(board, task, checkout, repository):
    repository.commit("Other", {"notes.txt": "theirs\n"})
    merge_task(task, board.user, "Say it my way")
    assert repository.git("log", "-1", "--format=%s", "main^2") == "Say it my way"
    assert (repository.read("notes.txt"), repository.read("nova pasta/ação.txt")) == ("theirs\n", "new\n")

    checkout.write({"more.txt": "more"})
    with changes_of(task) as changes:
        assert [file.path for file in changes.files] == ["more.txt"]
    merge_task(task, board.user)
    assert repository.read("more.txt") == "more"


def test_a_conflict_names_its_files_and_merges_once_resolved(board, task, checkout, repository, refused):
    repository.commit("Other", {"app.py": "one = 1\ntwo = 200\nthree = 3\n", "nova pasta/ação.txt": "theirs\n"})
    assert refused(MergeConflict, "conflicts with main in app.py").details["files"] == ["app.py", "nova pasta/ação.txt"]

    checkout.git("add", "--all")
    checkout.git("commit", "--message", "Mine")
    checkout.git("merge", "main", check=False)
    refused(CannotMerge, "begun outside the sandbox is unfinished")
    checkout.git("merge", "--abort")
    as_agent(task, "! git merge main")
    refused(CannotMerge, "Ask the agent to finish it")
    with changes_of(task) as changes:
        assert "+<<<<<<<" in changes.patch(changes.find("app.py"), 3)
    as_agent(task, "echo both | tee app.py 'nova pasta/ação.txt'; git commit -am Resolved")
    merge_task(task, board.user)
    assert repository.read("app.py") == "both\n"


@pytest.mark.parametrize("name", ["app.py", "nova pasta/ação.txt"])
def test_uncommitted_work_in_the_base_checkout_is_never_overwritten(repository, refused, name):
    repository.git("config", "merge.autoStash", "true")
    repository.write({name: "my own draft"})
    assert refused(BaseNotClean, "Commit or stash").details["files"] == [name]


def test_an_ignored_file_in_the_base_checkout_is_never_overwritten(checkout, repository, refused):
    repository.write({".env": "my keys"})
    checkout.write({".env": "theirs", ".gitignore": ""})
    refused(GitFailed, r"\.env")


def test_unrelated_uncommitted_work_in_the_base_checkout_stays(board, task, checkout, repository):
    repository.write({"notes.txt": "staged", "draft.txt": "untracked"})
    repository.git("add", "notes.txt")
    merge_task(task, board.user)
    assert repository.git("status", "--short") == "M  notes.txt\n?? draft.txt"
    assert "22" in repository.read("app.py")


def test_a_base_that_is_not_checked_out_moves_alone(board, task, checkout, repository):
    repository.git("switch", "--create", "elsewhere")
    merge_task(task, board.user)
    assert ("22" in repository.git("show", "main:app.py"), "22" in repository.read("app.py")) == (True, False)


def test_a_base_that_is_being_rebased_is_left_alone(repository, refused):
    repository.git("rebase", "--root", "--exec", "false", check=False)
    refused(GitFailed, "main")


def test_a_base_that_is_gone_says_so(repository, refused):
    repository.git("branch", "--move", "trunk")
    refused(CannotMerge, "by hand")


def test_a_task_that_began_on_no_branch_has_changes_and_no_merge(board, repository):
    repository.git("switch", "--detach")
    task = board.task()
    board.checkout(task).commit("Mine", {"mine.txt": ""})
    with changes_of(task) as changes:
        assert [file.path for file in changes.files] == ["mine.txt"]
    with pytest.raises(CannotMerge, match="no branch"):
        merge_task(task, board.user)


def test_no_merge_while_an_agent_works_or_when_nothing_is_new(board, task, refused):
    session = board.session(task.pk)
    session.add("work")
    refused(CannotMerge, "An agent is working")
    session.run_dry()
    merge_task(task, board.user)
    refused(CannotMerge, "nothing to merge")


def test_without_an_identity_in_git_the_account_is_the_author(board, task, checkout, repository, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    repository.git("config", "--remove-section", "user")
    repository.git("config", "user.useConfigOnly", "true")
    merge_task(task, board.user)
    assert repository.git("log", "-1", "--format=%an") == "admin"


@pytest.mark.parametrize("checked_out", [True, False])
def test_a_commit_made_to_the_base_during_a_merge_is_kept(board, task, checkout, repository, monkeypatch, checked_out):
    def commit_first(*arguments, real=merges._advance_bases):
        repository.commit("Meanwhile", {"notes.txt": "meanwhile"})
        if not checked_out:
            repository.git("switch", "--detach")
        real(*arguments)

    monkeypatch.setattr(merges, "_advance_bases", commit_first)
    with pytest.raises(GitFailed):
        merge_task(task, board.user)
    assert repository.git("log", "-1", "--format=%s", "main") == "Meanwhile"
    assert "app.py" in checkout.git("status", "--short")


def test_two_merges_at_once_take_turns(board, task, checkout, repository):
    other = board.task("Other")
    board.checkout(other).write({"other.txt": "other"})
    # Held after it has read the base's tip.
    first = Racer(lambda: merge_task(task, board.user), 'UPDATE "kandev_workflow_merge" SET "commit"')
    second = Racer(lambda: merge_task(other, board.user))
    with pytest.raises(TimeoutError):
        second.outcome.result(1)
    first.result()
    second.result()
    assert (repository.read("other.txt"), repository.read("nova pasta/ação.txt")) == ("other", "new\n")
