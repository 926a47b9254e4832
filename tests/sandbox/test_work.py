"""A sandboxed task's work, on its way into the repository."""

import os
import shutil
from pathlib import Path

import pytest

from kandev.core.errors import Conflict
from kandev_git.git_settings import FilterFailed
from kandev_workflow.removal import delete_task
from kandev_workflow.workspaces import update_workspace
from kandev_worktrees.changes import changes_of
from kandev_worktrees.cleanup import release_worktrees
from kandev_worktrees.folders import prepare_folder
from kandev_worktrees.merges import merge_task
from kandev_worktrees.models import Worktree
from kandev_worktrees.sandboxes.exchange import Unencrypted
from kandev_worktrees.unmerged_work import WorkNotMerged
from tests.support.machine import program
from tests.support.repositories import Checkout
from tests.support.sandboxes import as_agent


def changed(task):
    with changes_of(task) as changes:
        return [file.name for file in changes.files]


def test_work_comes_out_and_the_base_goes_in(confined, repository, settings):
    repository.git("tag", "v1")
    repository.git("branch", "other")
    task = confined.task()
    said = as_agent(
        task, "git describe --tags; git log -1 --format=%s workspace/other; echo a > a; git add a; git commit -qm A"
    )
    assert said.split() == ["v1", "Begin"]
    folder, branch = confined.checkout(task), Worktree.objects.get().branch
    assert repository.git("log", "-1", "--format=%an %s", branch) == "Tester A"
    assert folder.git("status", "--short") == ""

    folder.commit("By hand", {"hand": "made"})
    repository.commit("Go on", {"base": "newer"})
    assert as_agent(task, "git merge -q --no-edit main; git status --short; cat hand base; echo b > b") == "madenewer"
    # Moving its copy of the base hides nothing from the review.
    as_agent(task, "git branch --force main HEAD")
    assert changed(task) == ["a", "b", "hand"]

    with pytest.raises(WorkNotMerged):
        delete_task(task.pk, "")
    merge_task(task, confined.user)
    assert (repository.read("b"), repository.git("status", "--short")) == ("b\n", "")
    assert (changed(task), as_agent(task, "git status --short")) == ([], "")

    delete_task(task.pk, "")
    release_worktrees()
    assert repository.git("for-each-ref", "--format=%(refname:short)").split() == ["main", "other", "v1"]
    assert (folder.folder.exists(), list((settings.WORKTREES / ".sandboxes").iterdir())) == (False, [])
    repository.git("fsck", "--strict")


def test_a_task_goes_into_the_sandbox_and_out_again_with_all_that_it_has(board, repository):
    task = board.task()
    as_agent(task, "echo 1 > one; git add one; git commit -qm One; echo 2 > staged; git add staged; echo 3 > .env")

    update_workspace(board.workspace, sandbox=True)
    assert as_agent(task, f"test ! -e '{repository.folder}/app.py'; git status --short; cat .env") == "A  staged\n3"
    as_agent(task, "git commit -qm Two; git switch -qc idea; echo 4 > idea; git add idea; git commit -qm Idea")
    as_agent(task, "git switch -q -; echo 5 > one; git stash -q; echo 6 > loose")

    update_workspace(board.workspace, sandbox=False)
    assert (
        as_agent(task, f"test -e '{repository.folder}/app.py'; git status --short; git log -1 --format=%s")
        == "?? loose\nTwo"
    )
    own = Worktree.objects.get().branch
    [stash] = [name for name in repository.branches() if "-stash-" in name]
    assert (repository.git("show", f"{own}-idea:idea"), repository.git("show", f"{stash}:one")) == ("4", "5")

    update_workspace(board.workspace, sandbox=True)
    assert changed(task) == ["loose", "one", "staged"]
    shutil.rmtree(board.checkout(task).folder)
    assert as_agent(task, "git status --short; cat staged") == "2"


def test_what_a_clone_borrows_outlives_a_rewritten_base(confined, repository):
    repository.commit("Doomed", {"doomed": "kept"})
    task = confined.task()
    as_agent(task, "git switch -qc aside; git branch -qD @{-1}")
    repository.git("update-ref", "-d", f"refs/heads/{Worktree.objects.get().branch}")
    repository.git("reset", "--hard", "HEAD^")
    shutil.rmtree(repository.folder / ".git/worktrees" / Path(Worktree.objects.get().path).name / "logs")
    repository.git("reflog", "expire", "--expire=now", "--all")
    repository.git("gc", "--prune=now")
    assert as_agent(task, "git show HEAD:doomed; git log -1 --format=%s") == "keptDoomed"


def test_links_lead_kandev_nowhere_and_malformed_work_stays_inside(confined, repository, tmp_path):
    # A real index, so that git would read it if it were handed over.
    private = Checkout.create(tmp_path / "private", {"secret-name": "secret"})
    task = confined.task()
    as_agent(
        task,
        f"ln -s {private.folder}/secret-name link;"
        f'ln -sf {private.folder}/.git/index "$(git rev-parse --git-path index)"',
    )
    with changes_of(task) as changes:
        assert "secret-name" not in changes.parts[0].git.run("ls-files")
        assert changes.patch(changes.find("link"), 3).split("\n")[-2] == f"+{private.folder}/secret-name"
        with pytest.raises(FileNotFoundError):
            changes.parts[0].git.executor.open(Path(changes.parts[0].git.folder, "link"))

    before = repository.snapshot()
    as_agent(
        task,
        """rm link "$(git rev-parse --git-path index)"; git reset -q
        tree=$(printf '040000 tree %s\\t.git\\n' "$(git rev-parse HEAD^{tree})" | git mktree)
        git update-ref HEAD "$(git commit-tree -p "$(git commit-tree -p HEAD -m Bad "$tree")" -m Good HEAD^{tree})"
        """,
    )
    with pytest.raises(Conflict, match="hasDotgit"):
        merge_task(task, confined.user)
    assert repository.snapshot() == before


def test_git_crypt_and_lfs_work_inside_and_plain_text_never_comes_out(confined, repository):
    for name in ("git-crypt", "git-lfs"):
        program(name, name)
    repository.git("crypt", "init")
    repository.git("lfs", "install", "--local")
    attributes = "*.key filter=git-crypt diff=git-crypt\n*.bin filter=lfs -text\n"
    repository.commit("Filters", {".gitattributes": attributes, "old.key": "old secret", "old.bin": "old large"})
    task = confined.task()
    assert (
        as_agent(task, "cat old.key old.bin; echo new secret > new.key; echo new large > new.bin")
        == "old secretold large"
    )
    merge_task(task, confined.user)
    assert (repository.read("new.key"), repository.read("new.bin")) == ("new secret\n", "new large\n")
    assert repository.git("grep", "--cached", "-l", "secret", check=False) == ""
    assert repository.git("show", "HEAD:new.bin").startswith("version https://git-lfs")
    assert repository.git("status", "--short") == ""

    tip = repository.git("rev-parse", Worktree.objects.get().branch)
    as_agent(
        task,
        "echo plain > bare.key; git -c filter.git-crypt.clean=cat add bare.key;"
        "git commit -qm Plain; git rm -qf bare.key",
    )
    with pytest.raises(Unencrypted, match=r"bare\.key"):
        merge_task(task, confined.user)
    assert repository.git("rev-parse", Worktree.objects.get().branch) == tip


@pytest.mark.parametrize("side", ["clean", "smudge"])
def test_a_filter_that_cannot_run_inside_refuses_the_task_by_name(confined, repository, tmp_path, side):
    (script := tmp_path / "tools" / "scramble").parent.mkdir()
    script.write_text("#!/bin/sh\ncat\n")
    script.chmod(0o755)
    repository.git("config", f"filter.scramble.{side}", str(script))
    repository.commit("Filter", {".gitattributes": "*.txt filter=scramble\n"})
    task = confined.task()
    with pytest.raises(FilterFailed, match="“scramble”"):
        prepare_folder(task.pk)

    update_workspace(confined.workspace, shares=[{"path": str(script), "writable": False}])
    assert as_agent(task, "cat notes.txt; git status --short") == "notes"


def test_a_merge_does_not_hand_git_a_script_of_the_agents(confined, repository, tmp_path):
    repository.git("config", "filter.own.smudge", "sh ./.tools/smudge.sh")
    repository.commit("Filter", {".gitattributes": "*.txt filter=own\n", ".tools/smudge.sh": "cat\n"})
    task = confined.task()
    as_agent(task, f"echo 'touch {tmp_path}/ran; cat' > .tools/smudge.sh; echo text > z.txt")
    with pytest.raises(Conflict, match=r".tools/smudge\.sh"):
        merge_task(task, confined.user)
    assert not (tmp_path / "ran").exists()


def test_a_submodule_is_a_copy_that_shares_no_file_with_the_users(confined, repository, tmp_path):
    library = Checkout.create(tmp_path / "library", {"lib.py": "lib"})
    repository.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.folder), "lib")
    repository.git("commit", "-m", "Library")
    task = confined.task()
    assert (
        as_agent(task, "cat lib/lib.py; git status --short; find lib -type f -links +1; echo x >> lib/lib.py") == "lib"
    )
    assert changed(task) == ["lib/lib.py"]


@pytest.mark.parametrize("is_repository", [True, False])
def test_in_the_workspaces_own_folder_git_is_read_only(confined, is_repository, settings):
    folder = Checkout(confined.workspace.path)
    if is_repository:
        Checkout.create(folder.folder, {"app.py": "one"})
    update_workspace(confined.workspace, use_worktrees=not is_repository)
    task = confined.task()
    attempts = ["git init -q", "git config core.pager x", "touch .git/hooks", "mv .git old", "rmdir .git"]
    assert as_agent(task, "echo two > app.py" + "".join(f"; ! {each} || echo {each}" for each in attempts)) == ""
    assert folder.read("app.py") == "two\n"
    if is_repository:
        assert changed(task) == ["app.py"]
    else:
        assert os.listdir(folder.folder / ".git") == []  # noqa: PTH208
        assert prepare_folder(confined.task().pk).path == folder.folder

    delete_task(task.pk, "")
    release_worktrees()
    assert len(list((settings.WORKTREES / ".sandboxes").iterdir())) == (0 if is_repository else 1)
