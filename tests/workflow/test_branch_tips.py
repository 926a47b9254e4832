import pytest

from kandev_execution.executors import DIRECT
from kandev_git.clones import common_folder
from kandev_git.commands import Git, settings_read_once
from tests.support.repositories import Checkout


@pytest.mark.parametrize("is_packed", [False, True])
def test_a_branch_has_the_tip_that_git_gives_it(tmp_path, is_packed):
    (tmp_path / "main").mkdir()
    checkout = Checkout.create(tmp_path / "main", {"a.txt": "a\n"})
    checkout.git("branch", "old/one"), checkout.git("branch", "v1.0"), checkout.git("pack-refs", "--all")
    checkout.commit("Second", {"a.txt": "b\n"})
    checkout.git("symbolic-ref", "refs/heads/alias", "refs/heads/main")
    checkout.git("worktree", "add", "-b", "linked", str(tmp_path / "linked"))
    if is_packed:
        checkout.git("pack-refs", "--all")
    names = ["main", "old/one", "v1.0", "alias", "linked", "old", "gone", "main/", "./main", "../heads/main"]
    for git in (Git(str(tmp_path / folder), DIRECT) for folder in ("main", "linked")):
        tips = [git.tip(name) for name in names]
        assert tips == [git.commit(f"refs/heads/{name}") for name in names]
        assert list(map(bool, tips)) == [True] * 5 + [False] * 5
        for name in ("old/one", "v1.0", "alias", "unborn", "main"):
            git.run("symbolic-ref", "HEAD", f"refs/heads/{name}")
            assert git.branch() == name.replace("alias", "main")
        git.run("update-ref", "--no-deref", "HEAD", tips[0])
        assert git.branch() == ""


def test_packed_branches_are_found_behind_a_link(tmp_path):
    checkout = Checkout.create(tmp_path, {"a.txt": "a\n"})
    checkout.git("pack-refs", "--all")
    packed = tmp_path / ".git/packed-refs"
    packed.symlink_to(packed.rename(tmp_path / "elsewhere"))
    assert Git(str(tmp_path), DIRECT).tip("main")


def test_a_setting_is_remembered_only_within_the_block(tmp_path):
    checkout, git = Checkout.create(tmp_path), Git(str(tmp_path), DIRECT)
    with settings_read_once():
        assert not git.is_on("some.switch")
        checkout.git("config", "some.switch", "true")
        assert not git.is_on("some.switch")
    assert git.is_on("some.switch")


def test_a_checkout_has_the_git_folders_that_git_gives_it(tmp_path):
    checkout = Checkout.create(tmp_path / "main", {"a.txt": "a\n"})
    checkout.git("worktree", "add", "-b", "linked", str(tmp_path / "linked"))
    (tmp_path / "alias").symlink_to("main")
    (tmp_path / "by-link").mkdir()
    (tmp_path / "by-link/.git").symlink_to(tmp_path / "main/.git/worktrees/linked")
    for git in (Git(str(tmp_path / folder), DIRECT) for folder in ("main", "linked", "alias", "by-link")):
        theirs = git.run("rev-parse", "--path-format=absolute", "--git-dir", "--git-common-dir").split("\n")
        assert [str(git.own_folder()), str(common_folder(git))] == theirs
