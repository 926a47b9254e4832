"""Repositories as people have them. A task starts, what its agent wrote shows, and it merges or says why not."""

import os
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from kandev.core.errors import Conflict
from kandev_git.commands import GitFailed
from kandev_workflow.approvals import approve
from kandev_workflow.merge_line import advance_lines
from kandev_workflow.removal import archive_task
from kandev_workflow.workspaces import update_workspace
from kandev_worktrees.changes import changes_of
from kandev_worktrees.cleanup import release_worktrees
from kandev_worktrees.folders import prepare_folder
from kandev_worktrees.lookups import first_worktree
from kandev_worktrees.merges import CannotMerge, merge_task
from kandev_worktrees.sandboxes.exchange import try_exchange
from kandev_worktrees.unmerged_work import WorkNotMerged
from tests.support.machine import program
from tests.support.repositories import Checkout
from tests.support.sandboxes import as_agent

LOCAL = ("-c", "protocol.file.allow=always")
COMMIT = "git add .; git -c user.name=Tester -c user.email=tester@example.org commit -m New"


def shown(task):
    with changes_of(task) as changes:
        return {file.path: changes.patch(file, 3).split("\n") for file in changes.files}


def named_by_archive(task):
    with pytest.raises(WorkNotMerged) as caught:
        archive_task(task.pk)
    [work] = caught.value.details["work"]
    return work["files"] + work["commits"]


def sh(checkout, script):
    subprocess.run(["sh", "-ec", script], cwd=checkout.folder, check=True, capture_output=True)


# Each is run in the workspace's folder, and may replace it.
REPLACE = 'here="$PWD"; cd ..; mv "$here" origin; '
SET_UPS = {
    "a branch named kandev": "git branch kandev; git tag main",
    "hooks that fail or linger": """
        printf '#!/bin/sh\nexit 1' > .git/hooks/post-merge
        printf '#!/bin/sh\n(for _ in $(seq 9000); do [ -e b.bin ] && exit; sleep .1; done) &\nexit 1' \
            > .git/hooks/post-checkout
        chmod +x .git/hooks/*""",
    "opinions": """
        for setting in merge.ff=false diff.noprefix=true diff.external=false color.ui=always core.splitIndex=true \
            status.showUntrackedFiles=no core.untrackedCache=true branch.main.mergeOptions=--no-ff index.version=4
        do git config "${setting%%=*}" "${setting#*=}"; done""",
    "every file assumed unchanged": "git config core.ignoreStat true",
    "windows line ends": "git config core.autocrlf true; git config core.safecrlf true",
    "a sparse checkout": """mkdir far; echo far > far/away; git add .; git commit -m Far
        git sparse-checkout set --sparse-index src""",
    "a shallow and partial clone": REPLACE
    + """git -C origin config uploadpack.allowFilter true; git -C origin commit --allow-empty -m Second
        git clone --depth=1 --filter=blob:none "file://$PWD/origin" "$here" """,
    "a separate git folder": REPLACE + 'git clone --separate-git-dir=apart origin "$here"',
    "a worktree of a bare repository": REPLACE + 'git clone --bare origin bare; git -C bare worktree add "$here" main',
    "sha-256": f"rm -rf .git; git init -b main --object-format=sha256; {COMMIT}",
    "git-lfs": "git lfs install --local; git lfs track '*.bin'; echo large > a.bin; git add .; git commit -m Large",
}  # fmt: skip


@pytest.mark.parametrize("set_up", SET_UPS)
def test_a_task_starts_shows_its_work_merges_and_leaves_nothing(board, repository, set_up):
    program("git-lfs", "git-lfs")
    sh(repository, SET_UPS[set_up])
    task, branches = board.task(), repository.branches()
    checkout = board.checkout(task)
    assert shown(task) == {}

    files = {"app.py": "changed\n", "src/new\n'é'.txt": "new\n", "far/new.txt": "new\n", "b.bin": "also large\n"}
    checkout.write(files)
    (checkout.folder / "notes.txt").unlink()
    assert set(shown(task)) == {*files, "notes.txt"}
    assert "+changed" in shown(task)["app.py"]
    merge_task(task, board.user)
    assert (repository.read("app.py"), repository.read("b.bin")) == ("changed\n", "also large\n")
    assert repository.git("show", "refs/heads/main:far/new.txt") == "new"
    assert (repository.git("status", "--short", "-uall"), shown(task)) == ("", {})
    if "sparse" in set_up:
        assert (repository.git("show", "main:far/away"), (checkout.folder / "far/away").exists()) == ("far", False)

    archive_task(task.pk)
    release_worktrees()
    assert (checkout.folder.exists(), repository.branches()) == (False, branches)


@pytest.mark.parametrize("sandbox", [True, False])
def test_git_crypt_files_are_readable_and_never_committed_in_plain_text(board, repository, sandbox):
    update_workspace(board.workspace, sandbox=sandbox)
    program("git-crypt", "git-crypt")
    repository.git("crypt", "init")
    repository.commit("Secrets", {".gitattributes": "*.key filter=git-crypt diff=git-crypt\n", "a.key": "first"})
    repository.hook("post-checkout", 'echo "$3" > .env')
    task = board.task()
    checkout = board.checkout(task)
    assert (checkout.read("a.key"), checkout.read(".env"), shown(task)) == ("first", "1\n", {})
    checkout.write({"b.key": "second"})
    merge_task(task, board.user)
    assert (repository.read("b.key"), repository.git("grep", "second", "main", check=False)) == ("second", "")

    repository.git("crypt", "lock")
    checkout.write({"c.key": "third"})
    with pytest.raises(Conflict, match=r"(?s)unlocked.*\.key" if sandbox else r"\.key would be committed unencrypted"):
        merge_task(task, board.user)
    assert "GITCRYPT" in str((board.checkout(board.task()).folder / "a.key").read_bytes())


@pytest.fixture
def library(repository, tmp_path):
    """The origin of the submodule `lib`, which has a submodule `deep`."""
    deep, library = (Checkout.create(tmp_path / name, {f"{name}.py": "one\n"}) for name in ("deep", "lib"))
    for outer, inner in [(library, deep), (repository, library)]:
        outer.git(*LOCAL, "submodule", "add", str(inner.folder))
        outer.git("commit", "--message", "Add a submodule")
    repository.git(*LOCAL, "submodule", "update", "--init", "--recursive")
    return library


def test_submodules_are_checked_out_and_what_is_in_them_counts(board, repository, library):
    repository.git("config", "submodule.lib.ignore", "all")
    task = board.task()
    checkout = board.checkout(task)
    inner = Checkout(checkout.folder / "lib")
    assert (checkout.read("lib/deep/deep.py"), shown(task)) == ("one\n", {})

    checkout.write({"lib/new": "work\n", "lib/deep/deep.py": "two\n"})
    assert {path: lines[-1] for path, lines in shown(task).items()} == {"lib/new": "+work", "lib/deep/deep.py": "+two"}
    assert named_by_archive(task) == ["lib/new", "lib/deep/deep.py"]
    with pytest.raises(CannotMerge, match="lib is a git repository"):
        merge_task(task, board.user)

    sh(
        inner,
        f"git -C deep restore .; git switch -c work; {COMMIT}",
    )
    assert set(shown(task)) == {"lib", "lib/new"}
    inner.git("switch", "--detach", "HEAD^")
    assert [commit[:5] + commit[-3:] for commit in named_by_archive(task)] == ["lib/ New"]
    sh(inner, "git switch work; git push origin work")
    merge_task(task, board.user)
    assert repository.git("rev-parse", "main:lib") == library.git("rev-parse", "work")

    archive_task(task.pk)
    release_worktrees()
    assert (checkout.folder.exists(), repository.read("lib/deep/deep.py")) == (False, "one\n")


@pytest.mark.parametrize("sandbox", [True, False])
def test_the_merge_line_tests_and_keeps_the_submodules_that_the_base_has_moved(board, repository, library, sandbox):
    board.use_template()
    update_workspace(board.workspace, sandbox=sandbox)
    board.move(task := board.task(), "Implement")
    board.work(task, "echo work > notes.txt"), board.work(task)
    sh(repository, f"cd lib/deep; echo two > deep.py; {COMMIT}; git push origin HEAD:refs/heads/two")
    sh(repository, f"cd lib; {COMMIT}; git push origin HEAD:refs/heads/two; cd ..; {COMMIT}")
    if not sandbox:
        # Then only the remotes have the commits.
        repository.git("submodule", "deinit", "--all", "--force")
    approve(task, board.user), advance_lines()
    board.work(task, "grep two lib/deep/deep.py"), advance_lines()
    assert (board.where(task), repository.git("show", "--name-only", "--format=", "main")) == ("Done", "notes.txt")


@pytest.mark.parametrize("sandbox", [True, False])
def test_a_submodule_that_the_agents_own_merge_left_behind_does_not_land(board, repository, library, sandbox):
    update_workspace(board.workspace, sandbox=sandbox)
    checkout = board.checkout(task := board.task())
    sh(repository, f"cd lib; echo two > lib.py; {COMMIT}; git push origin HEAD:refs/heads/two; cd ..; {COMMIT}")
    updated = repository.git("rev-parse", "main:lib")
    try_exchange(first_worktree(task))
    for script in ("git merge main", f"echo work > notes.txt; {COMMIT}"):
        as_agent(task, script)
        with pytest.raises(CannotMerge, match="main has updated or removed the submodule lib"):
            merge_task(task, board.user)
    sh(checkout, f"git -C lib fetch {library.folder} two:refs/remotes/origin/two; git -C lib checkout {updated}")
    merge_task(task, board.user)
    assert (repository.git("rev-parse", "main:lib"), repository.read("notes.txt")) == (updated, "work\n")


@pytest.mark.parametrize("sandbox", [True, False])
def test_the_merge_line_does_not_bring_back_a_submodule_that_the_base_has_removed(board, repository, library, sandbox):
    board.use_template()
    update_workspace(board.workspace, sandbox=sandbox)
    board.move(task := board.task(), "Implement")
    board.work(task, "echo work > notes.txt"), board.work(task)
    sh(repository, f"git rm lib; {COMMIT}")
    approve(task, board.user), advance_lines()
    with pytest.raises(CannotMerge, match="main has updated or removed the submodule lib"):
        approve(task, board.user)
    shutil.rmtree(board.checkout(task).folder / "lib")
    board.move(task, "Test"), board.work(task), approve(task, board.user), advance_lines()
    assert (board.where(task), repository.git("show", "--name-only", "--format=", "main")) == ("Done", "notes.txt")


@pytest.mark.parametrize("squash", [True, False])
def test_a_task_may_take_back_its_own_update_of_a_submodule(board, repository, library, squash):
    checkout, first = board.checkout(task := board.task()), repository.git("rev-parse", "main:lib")
    sh(checkout, f"cd lib; echo two > lib.py; {COMMIT}; git push origin HEAD:refs/heads/two")
    merge_task(task, board.user, squash=squash)
    sh(checkout, f"git -C lib checkout {first}")
    merge_task(task, board.user)
    assert repository.git("rev-parse", "main:lib") == first


@pytest.fixture
def served(tmp_path):
    """The address at which the test's folder can be fetched from."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("sandbox", [True, False])
def test_a_submodule_that_the_user_lacks_is_fetched_or_named(board, repository, library, served, tmp_path, sandbox):
    update_workspace(board.workspace, sandbox=sandbox)
    sh(library, f"git config -f .gitmodules submodule.deep.url {served}/deep/.git; {COMMIT}; git update-server-info")
    Checkout(tmp_path / "deep").git("update-server-info")
    repository.git("remote", "add", "origin", f"{served}/app")
    sh(repository, f"git -C lib pull -q; git config -f .gitmodules submodule.lib.url ../lib/.git; {COMMIT}")
    repository.git("submodule", "deinit", "--all", "--force")
    settings = repository.read(".git/config")
    assert board.checkout(board.task()).read("lib/deep/deep.py") == "one\n"
    assert repository.read(".git/config") == settings

    shutil.rmtree(library.folder)
    task = board.task()
    # The first says that the made-up origin could not be fetched.
    [_stale_base, notice] = prepare_folder(task.pk).notices
    assert (notice.startswith("The submodule lib could not be checked out."), "not found" in notice) == (True, True)
    board.checkout(task).write({"lib/.env": "ignored"})
    assert shown(task) == {}
    board.checkout(task).write({"lib/new": "work\n"})
    assert (list(shown(task)), named_by_archive(task)) == (["lib/new"], ["lib/new"])
    with pytest.raises(CannotMerge, match="lib is a submodule that is not checked out"):
        merge_task(task, board.user)


def test_a_new_repository_shows_its_files_and_says_how_to_merge_them(board, repository, client):
    task = board.task()
    checkout = board.checkout(task)
    sh(checkout, "git init app; echo x > app/main.py")
    assert shown(task)["app/main.py"][-3:] == ["+++ b/app/main.py", "@@ -0,0 +1 @@", "+x"]
    client.force_login(board.user)
    assert "remove its .git" in client.get(f"/tasks/{task.pk}/changes/files").text
    with pytest.raises(CannotMerge, match="app is a git repository"):
        merge_task(task, board.user)
    shutil.rmtree(checkout.folder / "app/.git")
    merge_task(task, board.user)
    assert repository.read("app/main.py") == "x\n"


def test_the_page_says_why_a_task_on_no_branch_cannot_merge(board, repository, client):
    repository.git("switch", "--detach")
    task = board.task()
    board.checkout(task).write({"new.txt": ""})
    client.force_login(board.user)
    assert "was on no branch" in client.get(f"/tasks/{task.pk}/changes/files").text


def test_the_pages_name_ignored_files_before_they_go(board, repository, client):
    # In a sandbox, what the agent tells its git to overlook is a change like any other.
    update_workspace(board.workspace, sandbox=False)
    task = board.task()
    checkout = board.checkout(task)
    as_agent(task, "git update-index --skip-worktree notes.txt")
    checkout.write({".env": "made by the agent", "notes.txt": "kept out of commits"})
    client.force_login(board.user)
    assert ".env" in client.get(f"/tasks/{task.pk}/changes/files").text
    asked = client.post(f"/tasks/{task.pk}/archive")
    assert asked.context["works"][0]["ignored"] == ["notes.txt", ".env"]
    assert ("deleted with the worktree" in asked.text, board.fresh(task).archived_at) == (True, None)
    client.post(f"/tasks/{task.pk}/archive", {"confirm": asked.context["confirm"]})
    release_worktrees()
    assert not checkout.folder.exists()


def test_looking_at_changes_writes_nothing_to_the_repository(board, repository):
    update_workspace(board.workspace, use_worktrees=False)
    task = board.task()
    board.checkout(task).write({"secret.txt": "not yet ignored"})
    before = sorted(os.walk(repository.folder / ".git"))
    assert list(shown(task)) == ["secret.txt"]
    assert sorted(os.walk(repository.folder / ".git")) == before


def test_a_git_that_fails_without_a_word_is_named(board, repository, tmp_path, monkeypatch):
    Checkout(tmp_path).write({"bin/git": "#!/bin/sh\nexit 7"})
    (tmp_path / "bin/git").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with pytest.raises(GitFailed, match="“git rev-parse” failed with exit code 7"):
        prepare_folder(board.task().pk)
