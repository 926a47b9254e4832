"""What leaves a task has passed the user's hooks and bears their signature, with the sandbox and without it."""

import subprocess

import pytest

from kandev_workflow.workspaces import update_workspace
from kandev_worktrees.checkpoints.records import checkpoints_of
from kandev_worktrees.checkpoints.restore import restore_checkpoint
from kandev_worktrees.models import Worktree
from tests.support.machine import program
from tests.support.repositories import Checkout
from tests.support.sandboxes import as_agent

SCANNER = 'if git diff --cached | grep -q "^+KEY"; then echo "found a key"; exit 1; fi'


@pytest.fixture(params=["sandbox", "no sandbox"])
def task(request, board, repository):
    update_workspace(board.workspace, sandbox=request.param == "sandbox")
    return board.task()


@pytest.fixture
def post(api, board, task):
    return lambda route, **body: api(board.user).post(f"/api/tasks/{task.pk}/{route}", body)


@pytest.fixture
def origin(repository, tmp_path):
    repository.git("clone", "--bare", ".", str(tmp_path / "origin"))
    repository.git("remote", "add", "origin", str(tmp_path / "origin"))
    repository.git("fetch", "origin")
    return Checkout(tmp_path / "origin")


@pytest.mark.parametrize("kept", ["in .git", "in a folder of the user's", "in an ignored folder"])
def test_a_scanner_stops_the_agents_commit_merge_and_push(task, post, repository, origin, tmp_path, kept):
    as_agent(task, "true")
    # As a link to a script, and installed after the task began.
    repository.hook("scan", SCANNER)
    (folder := repository.folder / ".git/hooks" if kept == "in .git" else tmp_path / "hooks").mkdir(exist_ok=True)
    if kept == "in an ignored folder":
        (folder := repository.folder / ".husky").mkdir()
    (folder / "pre-commit").symlink_to(repository.folder / ".git/hooks/scan")
    if kept != "in .git":
        repository.git("config", "core.hooksPath", ".husky" if kept == "in an ignored folder" else str(folder))
    if kept != "in an ignored folder":
        assert as_agent(task, "echo KEY > keys; git add keys; ! git commit -qm Keys 2>&1") == "found a key"
    as_agent(task, "echo KEY > keys; git reset -q")
    for route in ("merge", "push"):
        refusal = post(route)
        assert (refusal.status_code, refusal.data["code"], refusal.data["output"]) == (
            409,
            "hook_refused",
            "found a key",
        )
    assert (repository.git("log", "--all", "--format=%s"), origin.branches()) == ("Begin", ["main"])
    as_agent(task, "echo harmless > keys")
    assert post("merge").status_code == 200


def test_a_tracked_link_brings_no_other_folder_in_as_hooks(confined, repository):
    repository.write({"config/.env": "secret", "config/pre-commit": "true"})
    (repository.folder / "config/pre-commit").chmod(0o755)
    (repository.folder / ".husky").symlink_to("config")
    repository.git("config", "core.hooksPath", ".husky")
    assert as_agent(confined.task(), "find ~/.. -name .env") == ""


def test_pre_push_sees_the_tasks_files_and_commits_and_only_what_the_task_may(task, post, repository, origin, tmp_path):
    as_agent(task, "echo KEY > keys; git add keys; git commit -qm Keys")
    script = f"touch {tmp_path}/outside 2>/dev/null; read ref ours _ theirs; cat keys; echo $1 $theirs"
    repository.hook("pre-push", f"{script}; ! git grep -q KEY $ours")
    assert post("push").data["output"] == f"KEY\norigin {'0' * 40}"
    assert (origin.branches(), (tmp_path / "outside").exists()) == (["main"], not Worktree.objects.get().sandboxed)
    as_agent(task, "echo harmless > keys; git commit -qa --amend --no-edit")
    pushed = post("push").data["commit"]
    as_agent(task, "echo KEY > keys")
    assert post("push").data["output"] == f"KEY\norigin {pushed}"


def test_git_lfs_own_hook_lets_a_push_through_with_its_large_files(task, post, repository, origin):
    program("git-lfs", "git-lfs")
    repository.git("lfs", "install", "--local")
    repository.commit("Large files", {".gitattributes": "*.bin filter=lfs -text\n"})
    as_agent(task, "echo large > a.bin")
    assert post("push").status_code == 200
    assert [path.read_text() for path in origin.folder.glob("lfs/objects/*/*/*")] == ["large\n"]


def test_a_stored_clone_whose_hooks_were_off_gets_them(confined, repository):
    as_agent(task := confined.task(), "git config core.hooksPath /dev/null")
    repository.hook("pre-commit", "echo refused; exit 1")
    assert as_agent(task, "! git commit -q --allow-empty -m Try 2>&1") == "refused"


def test_what_a_hook_changes_is_reviewed_before_it_is_merged(task, post, repository, api, board):
    def state():
        return api(board.user).get(f"/api/tasks/{task.pk}/changes").data["state"]

    repository.hook("pre-commit", "echo stamp >> app.py; git add app.py")
    repository.hook("commit-msg", 'printf "\\nChecked: yes\\n" >> "$1"')
    as_agent(task, "echo work > app.py")
    assert post("merge", state=state()).data["code"] == "changes_moved"
    assert post("merge", state=state(), squash=True, message="Work").status_code == 200
    assert (repository.read("app.py"), repository.git("log", "-1", "--format=%B")) == (
        "work\nstamp\n",
        "Work\n\nChecked: yes",
    )


def test_every_commit_that_leaves_is_signed_and_the_key_stays_outside(board, repository, origin, tmp_path, api):
    key = tmp_path / "key"
    subprocess.run([program("ssh-keygen", "openssh-client"), "-qt", "ed25519", "-N", "", "-f", key], check=True)
    (tmp_path / "signers").write_text(f"tester@example.org {key.with_suffix('.pub').read_text()}")
    signing = {"gpg.format": "ssh", "user.signingKey": key, "gpg.ssh.allowedSignersFile": tmp_path / "signers"}
    for name, value in (signing | {"commit.gpgSign": "true"}).items():
        repository.git("config", name, str(value))
    update_workspace(board.workspace, sandbox=True)
    line = board.session()
    task, route = board.fresh(line), f"/api/tasks/{line.identity.task_id}"
    line.add("work")
    watcher = board.begin(line)
    as_agent(
        task,
        f"""test ! -e {key}
        git commit -q --allow-empty -m One -m Body --author 'Zoë <z@example.org>' --date @1000000000
        git switch -qc side; touch a; git add a; git commit -qm Side; git switch -q -
        git merge -q --no-ff -m Join side""",
    )
    watcher.record(watcher.look(), ended=line.generation())
    watcher.close()
    line.finish()
    pushed = api(board.user).post(f"{route}/push").data["commit"]
    assert repository.git("log", "--topo-order", "--format=%G? %s", f"main..{pushed}").split("\n") == [
        "G Join",
        "G Side",
        "G One",
    ]
    assert repository.git("log", "-1", "--format=%an %at %b", f"{pushed}^") == "Zoë 1000000000 Body"
    assert not restore_checkpoint(task, str(checkpoints_of(task).first().pk)).branch_restored

    as_agent(task, "git commit -qam Undone; touch loose")
    api(board.user).post(f"{route}/merge")
    assert repository.git("log", "--format=%G?", "origin/main..main").split() == ["G"] * 5
    assert repository.git("rev-parse", "main~2") == pushed
    assert as_agent(task, "git status --short; git rev-parse HEAD") == repository.git("rev-parse", "main")
